import { show } from "@warpfuse/core/kit";
import { DEAD, type Dfa, step } from "../automata/Dfa.ts";
import type { Multiples } from "../automata/Multiples.ts";
import { type Budget, refusal } from "../limits.ts";
import { remember } from "../remember.ts";
import { type Lexeme, Op, type Program } from "./Program.ts";

export type Address = number;

interface Counting {
  readonly least?: number;
  readonly most?: number;
  readonly cap?: number;
}

/** Counts stop here, as no reply is that long. */
const MOST_COUNT = 2 ** 30;

/** Writes a program back to front: each method takes where to go on, and gives the address of what it wrote. */
export class Assembler {
  readonly return: Address = 0;
  readonly end: Address = 1;
  readonly #code: number[] = [Op.return, Op.end];
  readonly #lexemes: Lexeme[] = [];
  readonly #multiples: Multiples[] = [];
  readonly #texts = new Map<string, Address>();
  readonly #spellings = new Map<string, Address>();
  readonly #missingBytes: ReadonlySet<number>;
  readonly #budget: Budget;

  constructor(missingBytes: readonly number[], budget: Budget) {
    this.#missingBytes = new Set(missingBytes);
    this.#budget = budget;
  }

  finish(start: Address): Program {
    return { code: Int32Array.from(this.#code), start, lexemes: this.#lexemes, multiples: this.#multiples };
  }

  /** An address for code that is written later. */
  label(): Address {
    return this.#write([Op.fork, 1, -1]);
  }

  bind(label: Address, target: Address): Address {
    this.#code[label + 2] = target;
    return label;
  }

  /** Code that may go back to its own start. */
  loop(body: (start: Address) => Address): Address {
    const start = this.label();
    return this.bind(start, body(start));
  }

  fork(options: readonly (Address | undefined)[]): Address {
    const given = options.filter((it) => it !== undefined);
    return given.length === 1 ? given[0] : this.#write([Op.fork, given.length, ...given]);
  }

  /** Reads one of these ASCII characters. */
  oneOf(characters: string, next: Address): Address {
    return this.#read([...Buffer.from(characters)].map((byte) => [byte, next]));
  }

  literal(text: string, next: Address): Address {
    return this.#tail(this.#bytesOf(text), next);
  }

  /** Reads any of these texts, with one thread for those that start alike. */
  literals(texts: readonly string[], next: Address): Address {
    const spellings = [...new Set(texts)].map((it) => this.#bytesOf(it));
    const branches = [{ label: this.label(), spellings, depth: 0 }];
    for (const { label, spellings, depth } of branches) {
      if (spellings.length === 1) {
        this.bind(label, this.#tail(spellings[0].subarray(depth), next));
        continue;
      }
      this.#budget.spend(spellings.length);
      const groups = new Map<number, Uint8Array[]>();
      for (const it of spellings) if (it.length > depth) remember(groups, it[depth], () => []).push(it);
      const edges = [...groups].map(([byte, group]) => {
        branches.push({ label: this.label(), spellings: group, depth: depth + 1 });
        return [byte, branches[branches.length - 1].label] as const;
      });
      const mayStop = spellings.some((it) => it.length === depth);
      this.bind(label, this.fork([edges.length > 0 ? this.#read(edges) : undefined, mayStop ? next : undefined]));
    }
    return branches[0].label;
  }

  /** A rule that reads a string of an automaton over these ASCII characters. */
  spelling(dfa: Dfa & { readonly id: string }, characters: string): Address {
    return remember(this.#spellings, dfa.id, () => {
      const labels = Array.from(dfa.distance, () => this.label());
      const bytes = [...Buffer.from(characters)];
      for (const [state, label] of labels.entries()) {
        const live = bytes.filter((byte) => step(dfa, state, byte) !== DEAD);
        const read = live.length > 0 ? this.#read(live.map((it) => [it, labels[step(dfa, state, it)]])) : undefined;
        this.bind(label, this.fork([read, dfa.distance[state] === 0 ? this.return : undefined]));
      }
      return labels[0];
    });
  }

  /** A rule that reads the digits of one of these multiples. */
  multiple(multiples: Multiples): Address {
    const index = this.#multiples.push(multiples) - 1;
    return this.loop((again) => {
      const digits = [..."0123456789"].map((it, digit) =>
        this.#write([Op.digit, index, digit, this.literal(it, again)]),
      );
      return this.fork([...digits, this.#write([Op.isMultiple, index, this.return])]);
    });
  }

  /** A rule that reads `opener` and then a lexeme. */
  text(opener: string, lexeme: Lexeme): Address {
    const id = [lexeme.language.id, lexeme.minLength, lexeme.maxLength, lexeme.encoding, lexeme.closer].join();
    return remember(this.#texts, `${opener}${id}${lexeme.mayEnd}`, () => {
      this.#budget.spend(lexeme.language.next.length / 10);
      return this.literal(opener, this.#write([Op.text, this.#lexemes.push(lexeme) - 1]));
    });
  }

  call(rule: Address, next: Address, nesting = 0): Address {
    return this.#write([Op.call, rule, nesting, next]);
  }

  /** Without a `cap`, it only checks the counter. */
  count({ least = 0, most = Infinity, cap = 0 }: Counting, next: Address): Address {
    if (least === 0 && most === Infinity && cap === 0) return next;
    return this.#write([Op.count, least, Math.min(most, MOST_COUNT), cap, next]);
  }

  fits(depth: number, next: Address): Address {
    return depth === 0 ? next : this.#write([Op.fits, depth, next]);
  }

  #tail(bytes: Uint8Array, next: Address): Address {
    return bytes.reduceRight((rest, byte) => this.#read([[byte, rest]]), next);
  }

  #bytesOf(text: string): Uint8Array {
    const bytes = Buffer.from(text);
    if (bytes.some((it) => this.#missingBytes.has(it))) throw refusal(`the vocabulary cannot spell ${show(text)}`);
    return bytes;
  }

  #read(edges: readonly (readonly [byte: number, next: Address])[]): Address {
    const instruction: number[] = [Op.read, edges.length];
    for (const [byte, next] of edges) instruction.push(byte, next);
    return this.#write(instruction);
  }

  #write(instruction: readonly number[]): Address {
    this.#budget.spend(2 + instruction.length);
    const address = this.#code.length;
    for (const word of instruction) this.#code.push(word);
    return address;
  }
}
