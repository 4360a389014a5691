export const JSON_TYPES = ["null", "boolean", "number", "string", "array", "object"] as const;
export type JsonType = (typeof JSON_TYPES)[number];
export type Scalar = null | boolean | number | string;

export function typeOf(value: Scalar): JsonType {
  return value === null ? "null" : (typeof value as JsonType);
}

/** What a schema says by itself, in one spelling. Each field is a condition on the values of one type, or on all. */
export interface Conditions {
  types?: readonly JsonType[];
  values?: ReadonlySet<Scalar>;
  least?: number;
  most?: number;
  divisors?: readonly number[];
  patterns?: readonly string[];
  minLength?: number;
  maxLength?: number;
  prefixItems?: readonly Schema[];
  items?: Schema;
  minItems?: number;
  maxItems?: number;
  uniqueItems?: boolean;
  properties?: ReadonlyMap<string, Schema>;
  patternProperties?: ReadonlyMap<string, Schema>;
  additionalProperties?: Schema;
  propertyNames?: Schema;
  required?: readonly string[];
  minProperties?: number;
  maxProperties?: number;
}

export interface Choice {
  readonly options: readonly Schema[];
  /** `oneOf`: a value may obey only one. */
  readonly isExclusive: boolean;
}

/** A JSON Schema whose keywords are checked and whose references are followed. */
export interface Schema {
  readonly id: number;
  /** Where it stands, as a JSON pointer. */
  readonly path: string;
  readonly own: Conditions;
  /** The types that its keywords speak of. */
  readonly hints: Set<JsonType>;
  /** `allOf` and `$ref`. */
  readonly all: Schema[];
  readonly choices: Choice[];
}
