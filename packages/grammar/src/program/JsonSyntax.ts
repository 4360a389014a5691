import type { Strings } from "../automata/Languages.ts";
import type { SignedMultiples } from "../automata/Multiples.ts";
import { LIMITS } from "../limits.ts";
import { remember } from "../remember.ts";
import { notEnforced } from "../schema/keywords.ts";
import type { SchemaGraph } from "../schema/SchemaGraph.ts";
import type { ArrayShape, ObjectShape, Shape, Slot } from "../schema/Shape.ts";
import type { Address, Assembler } from "./Assembler.ts";
import { CLOSERS } from "./Program.ts";
import { type MemberSyntax, writeMembers } from "./writeMembers.ts";

const MOST_INDENT = 40;
const NUMBER_CHARACTERS = "+-.0123456789eE";

/** A rule for the white space of one gap: a space, or a line break and an indent. */
export function writeSpaceRule(code: Assembler): Address {
  let indent = code.return;
  for (let i = 0; i < MOST_INDENT; i++) indent = code.fork([code.return, code.oneOf(" \t", indent)]);
  return code.fork([code.literal(" ", code.return), code.literal("\n", indent)]);
}

/** Writes the code that reads the values of one schema as JSON. */
export class JsonSyntax {
  readonly #code: Assembler;
  readonly #graph: SchemaGraph;
  readonly #spaceRule: Address;
  readonly #containerRules = new Map<ArrayShape | ObjectShape, Address>();
  readonly #literalRules = new Map<string, Address>();
  /** Rules that are called and not yet written. Writing them in turn keeps a long chain of schemas off the stack. */
  readonly #unwritten: (() => void)[] = [];

  constructor(code: Assembler, graph: SchemaGraph, spaceRule: Address) {
    this.#code = code;
    this.#graph = graph;
    this.#spaceRule = spaceRule;
  }

  /** Reads a value of one of these shapes. */
  value(shapes: readonly Shape[], next: Address): Address {
    const start = this.#value(shapes, next);
    while (this.#unwritten.length > 0) this.#unwritten.pop()?.();
    return start;
  }

  /** Reads white space, or nothing. */
  gap(next: Address): Address {
    return this.#code.fork([next, this.#code.call(this.#spaceRule, next)]);
  }

  colon(next: Address): Address {
    return this.#code.literal(":", this.#code.fork([next, this.#code.literal(" ", next)]));
  }

  #value(shapes: readonly Shape[], next: Address): Address {
    const code = this.#code;
    const literals = shapes.flatMap((it) => (it.kind === "literal" ? JSON.stringify(it.value) : []));
    const options = shapes.map((shape) => {
      if (shape.kind === "literal") return undefined;
      if (shape.kind === "string") return this.#string('"', shape, next);
      if (shape.kind === "multiples") return this.#multiple(shape, next);
      if (shape.kind === "number") return code.call(code.spelling(shape.language, NUMBER_CHARACTERS), next);
      return code.fits(this.#graph.depthOfShape(shape), code.call(this.#containerRule(shape), next, 1));
    });
    if (literals.length > 0) {
      const rule = remember(this.#literalRules, literals.join(), () => code.literals(literals, code.return));
      options.push(code.call(rule, next));
    }
    return code.fork(options);
  }

  #slot(slot: Slot, next: Address): Address {
    return this.#value(this.#graph.shapesOf(slot), next);
  }

  #string(opener: string, { language, minLength, maxLength }: Strings, next: Address): Address {
    const lexeme = { language, minLength, maxLength, encoding: "json", closer: CLOSERS.quote, mayEnd: false } as const;
    return this.#code.call(this.#code.text(opener, lexeme), next);
  }

  #multiple({ positive, negative, hasZero }: SignedMultiples, next: Address): Address {
    const code = this.#code;
    return code.fork([
      positive && code.call(code.multiple(positive), next),
      negative && code.literal("-", code.call(code.multiple(negative), next)),
      hasZero ? code.literal("0", next) : undefined,
    ]);
  }

  #containerRule(shape: ArrayShape | ObjectShape): Address {
    return remember(this.#containerRules, shape, () => {
      const rule = this.#code.label();
      const write = (): Address => {
        if (shape.kind === "object") return this.#object(shape);
        return shape.uniqueAt === undefined ? this.#array(shape) : this.#set(shape);
      };
      this.#unwritten.push(() => this.#code.bind(rule, write()));
      return rule;
    });
  }

  #array({ prefix, rest, minItems, maxItems }: ArrayShape): Address {
    const code = this.#code;
    const close = this.gap(code.literal("]", code.return));
    const cap = maxItems === Infinity ? minItems : maxItems;
    const mayClose = code.count({ least: minItems }, close);
    /** Reads the item at `index` or a later one, if there is room for it. */
    const item = (slot: Slot, index: number, next: Address): Address | undefined => {
      const depth = this.#graph.depthOf(slot);
      if (depth >= LIMITS.valueDepth || index >= maxItems) return undefined;
      const value = this.gap(this.#slot(slot, next));
      return code.fits(depth, code.count({ most: maxItems - 1, cap }, index > 0 ? code.literal(",", value) : value));
    };
    let next = code.loop((again) => code.fork([mayClose, item(rest, Math.max(prefix.length, 1), again)]));
    for (const [index, slot] of [...(prefix.length > 0 ? prefix : [rest]).entries()].reverse()) {
      next = code.fork([mayClose, item(slot, index, next)]);
    }
    return code.literal("[", next);
  }

  /** An array in which no item repeats. It has a state for each set of items that has been written. */
  #set({ prefix, rest, minItems, maxItems, uniqueAt }: ArrayShape): Address {
    const code = this.#code;
    const shapes = this.#graph.shapesOf(rest);
    const items = [...new Set(shapes.map((it) => (it.kind === "literal" ? JSON.stringify(it.value) : "")))];
    const name = `"uniqueItems" at ${uniqueAt}`;
    if (prefix.length > 0 || items.includes("") || items.length > LIMITS.setItems) {
      throw notEnforced(name, `its items need an "enum" of at most ${LIMITS.setItems} values; or ask for a list`);
    }
    if (items.length < minItems) throw notEnforced(name, `there are fewer than ${minItems} different items`);
    const close = this.gap(code.literal("]", code.return));
    const states = new Map<number, Address>();
    const after = (written: number, count: number): Address =>
      remember(states, written, () => {
        if (count === Math.min(maxItems, items.length)) return close;
        const options = items.map((it, i) =>
          written & (1 << i) ? undefined : code.literal(it, after(written | (1 << i), count + 1)),
        );
        const item = this.gap(code.fork(options));
        return code.fork([count >= minItems ? close : undefined, count > 0 ? code.literal(",", item) : item]);
      });
    return code.literal("[", after(0, 0));
  }

  #object(shape: ObjectShape): Address {
    const code = this.#code;
    // The keys' opening quote is read before they part, which keeps the states of white space small.
    const beforeKey = (next: Address): Address => this.gap(code.literal('"', next));
    const syntax: MemberSyntax = {
      named: ({ name, value }, next) =>
        code.literal(JSON.stringify(name).slice(1), this.colon(this.#slot(value, next))),
      extra: ({ keys, value }, next) => this.#string("", keys, this.colon(this.#slot(value, next))),
      first: beforeKey,
      separator: (next) => code.literal(",", beforeKey(next)),
      close: this.gap(code.literal("}", code.return)),
      repeatsExtras: true,
    };
    return code.literal("{", writeMembers(code, this.#graph, shape, syntax));
  }
}
