import type { Language, Strings } from "../automata/Languages.ts";
import type { SignedMultiples } from "../automata/Multiples.ts";
import type { Scalar, Schema } from "./Schema.ts";

/** A place for a value, which must obey all of these schemas. Its shapes are found when they are first needed. */
export interface Slot {
  readonly schemas: readonly Schema[];
}

export interface ArrayShape {
  readonly kind: "array";
  readonly prefix: readonly Slot[];
  readonly rest: Slot;
  readonly minItems: number;
  readonly maxItems: number;
  /** If no item may repeat: the place of the schema that says so. */
  readonly uniqueAt: string | undefined;
}

export interface Property {
  readonly name: string;
  readonly value: Slot;
  readonly isRequired: boolean;
}

/** Properties that have no name in the schema. */
export interface Extra {
  readonly keys: Strings;
  readonly value: Slot;
}

export interface ObjectShape {
  readonly kind: "object";
  readonly properties: readonly Property[];
  /** Found on demand, as they cost automata. */
  extras(): readonly Extra[];
  /** Whether it needs a property although none is required. */
  readonly needsOne: boolean;
  readonly maxProperties: number;
}

export type StringShape = { readonly kind: "string" } & Strings;

/** One way to write a value, with no choice of schemas left in it. */
export type Shape =
  | { readonly kind: "literal"; readonly value: Scalar }
  | { readonly kind: "number"; readonly language: Language }
  | ({ readonly kind: "multiples" } & SignedMultiples)
  | StringShape
  | ArrayShape
  | ObjectShape;

/** The values that every array or object of this shape holds. */
export function neededSlots(shape: Shape): Slot[] {
  if (shape.kind === "object") return shape.properties.filter((it) => it.isRequired).map((it) => it.value);
  return shape.kind === "array" ? [...shape.prefix, shape.rest].slice(0, shape.minItems) : [];
}
