import type { JsonObject } from "@warpfuse/core/kit";
import type { Language, Languages } from "../automata/Languages.ts";
import { type Budget, LIMITS, refusal } from "../limits.ts";
import { remember } from "../remember.ts";
import { type Alternative, Alternatives } from "./Alternatives.ts";
import { notEnforced } from "./keywords.ts";
import { type MergeContext, mergeShapes } from "./mergeShapes.ts";
import { JSON_TYPES, type JsonType, type Schema, typeOf } from "./Schema.ts";
import { SchemaReader } from "./SchemaReader.ts";
import { neededSlots, type Shape, type Slot } from "./Shape.ts";

/** How far into two options of a `oneOf` a difference is sought. */
const DIFFERENCE_DEPTH = 16;

function keyOf(schemas: readonly Schema[]): string {
  return Int32Array.from(schemas, (it) => it.id)
    .sort()
    .join();
}

function typesOf(parts: readonly Schema[]): JsonType[] {
  return JSON_TYPES.filter((type) => parts.every((it) => it.own.types?.includes(type) ?? true));
}

/** A schema that has `properties` and no `type` allows any number too, but is meant for objects. */
function meantTypes(parts: readonly Schema[]): JsonType[] {
  if (parts.some(({ own }) => own.types ?? own.values)) return typesOf(parts);
  const hinted = JSON_TYPES.filter((type) => parts.some((it) => it.hints.has(type)));
  return hinted.length > 0 ? hinted : typesOf(parts);
}

/** What is known of the values that are written in a shape, beyond what their schemas say. */
function writtenAs(shape: Shape): JsonObject {
  if (shape.kind === "literal") return { type: typeOf(shape.value), const: shape.value };
  if (shape.kind === "multiples") return { type: "number" };
  if (shape.kind !== "object" || shape.extras().length > 0) return { type: shape.kind };
  return { type: "object", propertyNames: { enum: shape.properties.map((it) => it.name) } };
}

/** The usual reason why two options exclude each other, which is quick to see: a required property's constants. */
function haveClashingTags(parts: readonly Schema[]): boolean {
  const clashes = (name: string): boolean => {
    const constants = parts.map((it) => it.own.properties?.get(name)?.own.values).filter((it) => it?.size === 1);
    return new Set(constants.flatMap((it) => [...(it ?? [])])).size > 1;
  };
  return typesOf(parts).every((it) => it === "object") && parts.some((it) => it.own.required?.some(clashes));
}

function slotsIn(shape: Shape): Slot[] {
  if (shape.kind === "object") return [...shape.properties, ...shape.extras()].map((it) => it.value);
  return shape.kind === "array" ? [...shape.prefix, shape.rest] : [];
}

/** One schema as slots and their shapes, which may form cycles. Whatever it refuses, it refuses when it is made. */
export class SchemaGraph {
  readonly root: Slot;
  readonly #reader: SchemaReader;
  readonly #alternatives: Alternatives;
  readonly #context: MergeContext;
  readonly #slots = new Map<string, Slot>();
  readonly #merged = new Map<string, readonly Shape[]>();
  readonly #written = new Map<Slot, readonly Shape[]>();
  readonly #empty = new Map<Slot, boolean>();
  readonly #depths = new Map<Slot, number>();
  readonly #shapeDepths = new Map<Shape, number>();

  constructor(document: unknown, anyString: Language, languages: Languages, budget: Budget) {
    this.#reader = new SchemaReader(document, budget);
    this.#alternatives = new Alternatives(budget);
    this.#context = {
      budget,
      languages,
      anyString,
      slotOf: (schemas) => this.#slotOf(schemas),
      stringsOf: (schemas) => this.#stringsOf(schemas),
    };
    this.root = this.#slotOf([this.#reader.read(document)]);
    this.#measureDepths(this.#reach());
    if (this.depthOf(this.root) > LIMITS.valueDepth) throw refusal(this.#whyEmpty());
  }

  /** The shapes in which a value is written. Each can be finished. */
  shapesOf(slot: Slot): Shape[] {
    return (this.#written.get(slot) ?? []).filter((it) => this.depthOfShape(it) <= LIMITS.valueDepth);
  }

  /** How deep the arrays and objects of the flattest value nest. Infinite if there is no value. */
  depthOf(slot: Slot): number {
    return this.#depths.get(slot) ?? Infinity;
  }

  depthOfShape(shape: Shape): number {
    return remember(this.#shapeDepths, shape, () => this.#measure(shape));
  }

  #slotOf(given: readonly Schema[]): Slot {
    this.#context.budget.spend(10 + 2 * given.length);
    const saysSomething = (it: Schema): boolean => Object.keys(it.own).length + it.all.length + it.choices.length > 0;
    const schemas = [...new Set(given)].filter(saysSomething);
    return remember(this.#slots, keyOf(schemas), () => ({ schemas }));
  }

  #merge(parts: readonly Schema[], type: JsonType): readonly Shape[] {
    const shapes = remember(this.#merged, type + keyOf(parts), () => mergeShapes(parts, type, this.#context));
    this.#context.budget.spend(30 + 5 * parts.length + shapes.length);
    return shapes;
  }

  #stringsOf(schemas: readonly Schema[]): Shape[] {
    const alternatives = this.#alternatives.ofAll(schemas).filter((it) => typesOf(it.parts).includes("string"));
    return alternatives.flatMap((it) => this.#shapesToWrite(it, "string"));
  }

  #shapesToWrite({ parts, taken }: Alternative, type: JsonType): readonly Shape[] {
    const shapes = this.#merge(parts, type);
    for (const shape of taken.length > 0 ? shapes : []) {
      const written = [...parts, this.#reader.read(writtenAs(shape))];
      for (const { owner, choice, index } of taken) {
        const rival = choice.options.findIndex((it, i) => i !== index && !this.#excludes(written, it));
        if (rival < 0) continue;
        const hint = `a value could obey both option ${index} and option ${rival}; use "anyOf", or a required constant`;
        throw notEnforced(`"oneOf" at ${owner.path}`, hint);
      }
    }
    return shapes;
  }

  #excludes(parts: readonly Schema[], rival: Schema): boolean {
    return this.#alternatives.ofAll([rival]).every((it) => {
      const both = [...new Set([...parts, ...it.parts])];
      this.#context.budget.spend(both.reduce((sum, { own }) => sum + both.length * (own.required?.length ?? 0), 0));
      return haveClashingTags(both) || this.#contradict(both, 0);
    });
  }

  /** True only if it is sure that no value obeys them all. */
  #contradict(parts: readonly Schema[], depth: number): boolean {
    const isEmpty = (slot: Slot): boolean =>
      depth < DIFFERENCE_DEPTH &&
      remember(this.#empty, slot, () =>
        this.#alternatives.ofAll(slot.schemas).every((it) => this.#contradict(it.parts, depth + 1)),
      );
    return typesOf(parts).every((type) => this.#merge(parts, type).every((it) => neededSlots(it).some(isEmpty)));
  }

  /** Finds the shapes of every slot that can be reached. */
  #reach(): Slot[] {
    const slots = new Set([this.root]);
    const seen = new Set<Shape>();
    for (const slot of slots) {
      const shapes = this.#alternatives
        .ofAll(slot.schemas)
        .flatMap((it) => meantTypes(it.parts).flatMap((type) => this.#shapesToWrite(it, type)));
      this.#written.set(slot, [...new Set(shapes)]);
      for (const shape of shapes) {
        if (!seen.has(shape)) for (const inner of slotsIn(shape)) slots.add(inner);
        seen.add(shape);
      }
    }
    return [...slots];
  }

  #measure(shape: Shape): number {
    if (shape.kind !== "array" && shape.kind !== "object") return 0;
    this.#context.budget.spend(5 + (shape.kind === "array" ? shape.prefix : shape.properties).length);
    if (shape.kind === "object" && shape.needsOne) {
      return 1 + slotsIn(shape).reduce((least, it) => Math.min(least, this.depthOf(it)), Infinity);
    }
    return 1 + neededSlots(shape).reduce((most, it) => Math.max(most, this.depthOf(it)), 0);
  }

  /** Depths start out infinite and fall until none changes, so a recursion with no way out stays infinite. */
  #measureDepths(slots: readonly Slot[]): void {
    for (let hasChanged = true; hasChanged; ) {
      hasChanged = false;
      for (const slot of slots.toReversed()) {
        const shapes = this.#written.get(slot) ?? [];
        this.#context.budget.spend(1 + shapes.length / 10);
        const depth = shapes.reduce((least, it) => Math.min(least, this.#measure(it)), Infinity);
        hasChanged ||= depth < this.depthOf(slot);
        this.#depths.set(slot, depth);
      }
    }
  }

  #whyEmpty(): string {
    if (this.depthOf(this.root) < Infinity) return `its values nest deeper than the limit of ${LIMITS.valueDepth}`;
    const chain = new Set([this.root]);
    for (const slot of chain) {
      const cause = (this.#written.get(slot) ?? []).flatMap(neededSlots).find((it) => this.depthOf(it) === Infinity);
      if (cause) chain.add(cause);
    }
    return `no value can be written that obeys ${[...chain].at(-1)?.schemas[0].path}`;
  }
}
