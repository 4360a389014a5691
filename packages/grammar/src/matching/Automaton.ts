import { hasMultiple, startsMultiple } from "../automata/Multiples.ts";
import { LIMITS } from "../limits.ts";
import { Op, type Program } from "../program/Program.ts";
import { remember } from "../remember.ts";
import type { Allowance } from "./Allowance.ts";
import type { Frame, State, TextThread, Thread, Waiting } from "./State.ts";
import { TextReader } from "./TextReader.ts";

/** The work of running one instruction, in the allowance's units. */
const INSTRUCTION_WORK = 40;
/** About what V8 takes for a remembered object, and for each thread or edge in it. */
const OBJECT_BYTES = 400;
const THREAD_BYTES = 120;

const ROOT: Frame = { id: 0, callers: [], depth: 0 };
const NO_TEXTS: readonly TextThread[] = [];

function keyOf({ address, count, frame }: Thread): string {
  return `${address},${count},${frame.id}`;
}

/** Runs a program as a deterministic automaton, whose states are made when they are first reached. */
export class Automaton {
  readonly #program: Program;
  readonly #onGrowth: (bytes: number) => void;
  readonly #readers = new Map<number, TextReader>();
  readonly #frames = new Map<string, Frame>();
  readonly #waiting = new Map<string, Waiting>();
  readonly #afterReturn = new Map<Frame, State>();
  #frameCount = 0;

  constructor(program: Program, onGrowth: (bytes: number) => void) {
    this.#program = program;
    this.#onGrowth = onGrowth;
  }

  /** States that are in use stay valid. */
  forget(): void {
    for (const it of this.#waiting.values()) {
      it.edges = undefined;
      it.tokens = undefined;
    }
    for (const map of [this.#frames, this.#waiting, this.#afterReturn]) map.clear();
  }

  start(allowance: Allowance): State {
    return this.#run([{ address: this.#program.start, count: 0, frame: ROOT }], allowance);
  }

  /** The state after a byte, unless it is refused. */
  step({ waiting, texts }: State, byte: number, allowance: Allowance): State | undefined {
    let next = waiting && this.#stepWaiting(waiting, byte, allowance);
    if (texts.length === 0) return next;
    allowance.spend(4 * texts.length);
    const going: TextThread[] = [];
    for (const { reader, frame, state, length, partial } of texts) {
      if (reader.read(state, length, partial, byte)) {
        going.push({ reader, frame, state: reader.state, length: reader.length, partial: reader.partial });
      }
      if (reader.closes(state, length, partial, byte))
        next = this.#merge(next, this.afterReturn(frame, allowance), allowance);
    }
    return going.length > 0 ? this.#merge(next, { waiting: undefined, texts: going }, allowance) : next;
  }

  afterReturn(frame: Frame, allowance: Allowance): State {
    return remember(this.#afterReturn, frame, () => this.#run(frame.callers, allowance));
  }

  #stepWaiting(waiting: Waiting, byte: number, allowance: Allowance): State | undefined {
    waiting.edges ??= this.#edgesOf(waiting);
    const known = waiting.edges.get(byte);
    if (!Array.isArray(known)) return known;
    const state = this.#run(known, allowance);
    waiting.edges.set(byte, state);
    return state;
  }

  #edgesOf({ threads }: Waiting): Map<number, Thread[]> {
    const { code } = this.#program;
    const edges = new Map<number, Thread[]>();
    for (const { address, count, frame } of threads) {
      if (code[address] !== Op.read) continue;
      for (let at = address + 2; at < address + 2 + 2 * code[address + 1]; at += 2) {
        remember(edges, code[at], () => []).push({ address: code[at + 1], count, frame });
      }
    }
    this.#onGrowth(OBJECT_BYTES + THREAD_BYTES * (edges.size + threads.length));
    return edges;
  }

  #merge(a: State | undefined, b: State, allowance: Allowance): State {
    if (!a) return b;
    const texts = a.texts.length === 0 ? b.texts : [...a.texts, ...b.texts];
    if (!a.waiting || !b.waiting || a.waiting === b.waiting) return { waiting: a.waiting ?? b.waiting, texts };
    return { waiting: this.#run([...a.waiting.threads, ...b.waiting.threads], allowance).waiting, texts };
  }

  /** Runs threads until each waits for input. */
  #run(threads: readonly Thread[], allowance: Allowance): State {
    const { code, lexemes, multiples } = this.#program;
    const running = [...threads];
    const seen = new Set<string>();
    const waiting = new Map<string, Thread>();
    const texts: TextThread[] = [];
    const calls = new Map<string, { rule: number; depth: number; callers: Thread[] }>();
    while (running.length > 0) {
      const thread = running.pop() as Thread;
      const { address, count, frame } = thread;
      const key = keyOf(thread);
      allowance.spend(INSTRUCTION_WORK);
      switch (seen.has(key) ? undefined : code[address]) {
        case Op.read:
        case Op.end:
          waiting.set(key, thread);
          break;
        case Op.fork:
          for (let i = 0; i < code[address + 1]; i++) running.push({ address: code[address + 2 + i], count, frame });
          break;
        case Op.call: {
          const rule = code[address + 1];
          const depth = frame.depth + code[address + 2];
          const { callers } = remember(calls, `${rule},${depth}`, () => ({ rule, depth, callers: [] }));
          callers.push({ address: code[address + 3], count, frame });
          break;
        }
        case Op.return:
          for (const caller of frame.callers) running.push(caller);
          break;
        case Op.text: {
          const reader = remember(this.#readers, address, () => new TextReader(lexemes[code[address + 1]]));
          texts.push({ reader, frame, state: 0, length: 0, partial: 0 });
          break;
        }
        case Op.count:
          if (count < code[address + 1] || count > code[address + 2]) break;
          running.push({ address: code[address + 4], count: count < code[address + 3] ? count + 1 : count, frame });
          break;
        case Op.digit: {
          const prefix = 10 * count + code[address + 2];
          if (!startsMultiple(multiples[code[address + 1]], prefix)) break;
          running.push({ address: code[address + 3], count: prefix, frame });
          break;
        }
        case Op.isMultiple:
          if (!hasMultiple(multiples[code[address + 1]], count, count)) break;
          running.push({ address: code[address + 2], count, frame });
          break;
        case Op.fits:
          if (frame.depth + code[address + 1] > LIMITS.valueDepth) break;
          running.push({ address: code[address + 2], count, frame });
      }
      seen.add(key);
      if (running.length > 0) continue;
      // Rules begin last, when all of their callers are known.
      for (const it of calls.values())
        running.push({ address: it.rule, count: 0, frame: this.#frame(it.callers, it.depth) });
      calls.clear();
    }
    this.#onGrowth(THREAD_BYTES * (1 + texts.length));
    return {
      waiting: waiting.size > 0 ? this.#intern(waiting) : undefined,
      texts: texts.length > 0 ? texts : NO_TEXTS,
    };
  }

  #frame(callers: readonly Thread[], depth: number): Frame {
    return remember(this.#frames, `${depth} ${callers.map(keyOf).sort().join(" ")}`, () => {
      this.#onGrowth(OBJECT_BYTES + THREAD_BYTES * callers.length);
      return { id: ++this.#frameCount, callers, depth };
    });
  }

  #intern(byKey: ReadonlyMap<string, Thread>): Waiting {
    return remember(this.#waiting, [...byKey.keys()].sort().join(" "), () => {
      const threads = [...byKey.values()];
      const canEnd = threads.some((it) => this.#program.code[it.address] === Op.end);
      this.#onGrowth(OBJECT_BYTES + THREAD_BYTES * threads.length);
      return { threads, canEnd, edges: undefined, tokens: undefined };
    });
  }
}
