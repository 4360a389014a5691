import { expectInteger, isRecord, type JsonObject, listed, show, unexpected } from "@warpfuse/core/kit";
import { nextAbove } from "../automata/NumberRange.ts";
import { refusal } from "../limits.ts";
import { HINT_FORMATS, INTEGER_FORMATS, STRING_FORMATS, ZOD_HOSTNAME } from "./formats.ts";
import { type Conditions, JSON_TYPES, type JsonType, type Scalar, type Schema } from "./Schema.ts";

/** A keyword's place, and the means to read what is under it. */
export interface Site {
  /** The keyword and where it stands, for messages. */
  readonly name: string;
  /** All the keywords beside it. */
  readonly raw: JsonObject;
  readonly schema: Schema;
  readonly own: Conditions;
  child(raw: unknown, key?: string | number): Schema;
  follow(reference: string): void;
}

type Read = (value: unknown, site: Site) => void;

/** Keywords that say nothing of which values are valid. So do those that start with `x-`. */
export const ANNOTATIONS: ReadonlySet<string> = new Set([
  ...["$schema", "$id", "id", "$anchor", "$comment", "$defs", "definitions", "title", "description", "default"],
  ...["examples", "example", "deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType"],
  ...["contentSchema", "discriminator", "externalDocs", "xml", "markdownDescription", "enumNames", "enumDescriptions"],
  ...["errorMessage", "propertyOrdering"],
]);

export function notEnforced(name: string, hint = ""): Error {
  return refusal(`${name} cannot be enforced${hint && `: ${hint}`}`);
}

function expectType<T>(value: unknown, { name }: Site, expected: string, is: (it: unknown) => it is T): T {
  if (!is(value)) throw unexpected(name, expected, value);
  return value;
}

const isString = (value: unknown): value is string => typeof value === "string";
const isScalar = (value: unknown): value is Scalar => value === null || typeof value !== "object";
const asString = (value: unknown, site: Site): string => expectType(value, site, "a string", isString);
const asList = (value: unknown, site: Site): unknown[] => expectType(value, site, "a list", Array.isArray);
const asNumber = (value: unknown, site: Site): number =>
  expectType(value, site, "a number", (it) => typeof it === "number");
const asBoolean = (value: unknown, site: Site): boolean =>
  expectType(value, site, "true or false", (it) => typeof it === "boolean");
const asSchemas = (value: unknown, site: Site): Schema[] => asList(value, site).map((it, i) => site.child(it, i));

function asNamedSchemas(value: unknown, site: Site): Map<string, Schema> {
  const entries = Object.entries(expectType(value, site, "an object", isRecord));
  return new Map(entries.map(([key, it]) => [key, site.child(it, key)]));
}

function count(field: Extract<keyof Conditions, `min${string}` | `max${string}`>): Read {
  return (value, { name, own }) => {
    // Generators write "no limit" as the largest 64-bit integer.
    const given = expectInteger(name, typeof value === "number" ? Math.min(value, 2 ** 30) : value, 0);
    own[field] = Math.min(given, own[field] ?? Infinity);
  };
}

function subschema(field: "items" | "additionalProperties" | "propertyNames"): Read {
  return (value, site) => {
    site.own[field] = site.child(value);
  };
}

function namedSchemas(field: "properties" | "patternProperties"): Read {
  return (value, site) => {
    site.own[field] = asNamedSchemas(value, site);
  };
}

function atLeast(own: Conditions, bound: number): void {
  own.least = Math.max(own.least ?? -Infinity, bound);
}

function atMost(own: Conditions, bound: number): void {
  own.most = Math.min(own.most ?? Infinity, bound);
}

function divisibleBy(own: Conditions, divisor: number): void {
  own.divisors = [...(own.divisors ?? []), divisor];
}

/** Draft 4 has a flag beside the inclusive keyword, where later drafts have a bound. */
function exclusiveBound(value: unknown, site: Site, inclusive: unknown): number | undefined {
  if (typeof value !== "boolean") return asNumber(value, site);
  return value && typeof inclusive === "number" ? inclusive : undefined;
}

function readType(value: unknown, { name, raw, own }: Site): void {
  const known: readonly unknown[] = [...JSON_TYPES, "integer"];
  const given = [value, raw.nullable === true ? "null" : []].flat();
  if (!given.every((it) => known.includes(it))) throw unexpected(name, listed(known.map(show)), value);
  own.types = JSON_TYPES.filter((it) => given.includes(it) || (it === "number" && given.includes("integer")));
  if (given.includes("integer") && !given.includes("number")) divisibleBy(own, 1);
}

/** The schema that only this array or object obeys. */
function exactly(value: object): JsonObject {
  const entries = Object.entries(value).map(([key, it]) => [key, { const: it }] as const);
  if (Array.isArray(value)) {
    return { type: "array", prefixItems: entries.map(([, it]) => it), items: false, minItems: value.length };
  }
  const required = Object.keys(value);
  return { type: "object", properties: Object.fromEntries(entries), required, additionalProperties: false };
}

function readValues(values: readonly unknown[], site: Site): void {
  const scalars = values.filter(isScalar);
  // JSON.parse has rounded such a number, so other digits than the schema's might be written.
  if (scalars.some((it) => typeof it === "number" && Math.abs(it) > Number.MAX_SAFE_INTEGER))
    throw notEnforced(site.name, `a constant beyond ${Number.MAX_SAFE_INTEGER} loses digits; make it a string`);
  const before = site.own.values;
  if (scalars.length === values.length) {
    site.own.values = new Set(scalars.filter((it) => before?.has(it) ?? true));
    return;
  }
  const options = [{ enum: scalars }, ...values.filter((it) => !isScalar(it)).map((it) => exactly(it as object))];
  site.schema.choices.push({ options: options.map((it) => site.child(it)), isExclusive: false });
}

function readOneOf(value: unknown, site: Site): void {
  const options = asSchemas(value, site);
  const constants = options.flatMap((it) => [...(it.own.values ?? [])]);
  const areDistinct = options.every((it) => it.own.values) && new Set(constants).size === constants.length;
  site.schema.choices.push({ options, isExclusive: !areDistinct });
  // pydantic leaves a tag that has a default out of `required`, yet cannot read a value without it.
  const tag = isRecord(site.raw.discriminator) ? site.raw.discriminator.propertyName : undefined;
  if (isString(tag)) site.own.required = [...(site.own.required ?? []), tag];
}

function readFormat(value: unknown, site: Site): void {
  const { own, raw } = site;
  const name = asString(value, site);
  const format = STRING_FORMATS.get(name);
  const bits = INTEGER_FORMATS.get(name);
  if (format) {
    site.schema.hints.add("string");
    own.patterns = [...(own.patterns ?? []), format.pattern];
    if (format.maxLength) own.maxLength = Math.min(own.maxLength ?? Infinity, format.maxLength);
  } else if (bits) {
    divisibleBy(own, 1);
    atLeast(own, -(2 ** (bits - 1)));
    atMost(own, 2 ** (bits - 1) - 1);
  } else if (!HINT_FORMATS.has(name) && ![raw, raw.allOf].flat().some((it) => isRecord(it) && "pattern" in it)) {
    // With a pattern, the format is only that pattern's name, as in zod's "cuid" and "starts_with".
    throw notEnforced(site.name, `${show(name)} is not a known format; give a "pattern" beside it`);
  }
}

const GENERAL: Record<string, Read> = {
  type: readType,
  nullable: asBoolean,
  format: readFormat,
  enum: (value, site) => readValues(asList(value, site), site),
  const: (value, site) => readValues([value], site),
  $ref: (value, site) => site.follow(asString(value, site)),
  allOf: (value, site) => site.schema.all.push(...asSchemas(value, site)),
  anyOf: (value, site) => site.schema.choices.push({ options: asSchemas(value, site), isExclusive: false }),
  oneOf: readOneOf,
  not(value, site) {
    // zod spells `never` so.
    if (value !== true && JSON.stringify(value) !== "{}") throw notEnforced(site.name);
    site.schema.all.push(site.child(false));
  },
};

const OF_NUMBERS: Record<string, Read> = {
  minimum: (value, site) => atLeast(site.own, asNumber(value, site)),
  maximum: (value, site) => atMost(site.own, asNumber(value, site)),
  exclusiveMinimum(value, site) {
    const bound = exclusiveBound(value, site, site.raw.minimum);
    if (bound !== undefined) atLeast(site.own, nextAbove(bound));
  },
  exclusiveMaximum(value, site) {
    const bound = exclusiveBound(value, site, site.raw.maximum);
    if (bound !== undefined) atMost(site.own, -nextAbove(-bound));
  },
  multipleOf(value, site) {
    if (asNumber(value, site) <= 0) throw unexpected(site.name, "above 0", value);
    divisibleBy(site.own, value as number);
  },
};

const OF_STRINGS: Record<string, Read> = {
  minLength: count("minLength"),
  maxLength: count("maxLength"),
  pattern(value, site) {
    if (value === ZOD_HOSTNAME && site.raw.format === "hostname") return;
    site.own.patterns = [...(site.own.patterns ?? []), asString(value, site)];
  },
};

function readPrefixItems(value: unknown, site: Site): void {
  if (site.own.prefixItems) throw refusal(`${site.name}: a tuple is given by "prefixItems" or by "items", not by both`);
  site.own.prefixItems = asSchemas(value, site);
}

const OF_ARRAYS: Record<string, Read> = {
  minItems: count("minItems"),
  maxItems: count("maxItems"),
  prefixItems: readPrefixItems,
  // Up to draft 7, a tuple is a list in `items`, and `additionalItems` counts only beside one.
  items: (value, site) => (Array.isArray(value) ? readPrefixItems : subschema("items"))(value, site),
  additionalItems(value, site) {
    if (Array.isArray(site.raw.items)) subschema("items")(value, site);
  },
  uniqueItems(value, site) {
    site.own.uniqueItems = asBoolean(value, site);
  },
};

const OF_OBJECTS: Record<string, Read> = {
  minProperties: count("minProperties"),
  maxProperties: count("maxProperties"),
  properties: namedSchemas("properties"),
  patternProperties: namedSchemas("patternProperties"),
  additionalProperties: subschema("additionalProperties"),
  propertyNames: subschema("propertyNames"),
  required(value, site) {
    if (!Array.isArray(value) || !value.every(isString)) throw unexpected(site.name, "a list of names", value);
    site.own.required = [...(site.own.required ?? []), ...value];
  },
};

const GROUPS: readonly (readonly [Record<string, Read>, JsonType?])[] = [
  [GENERAL],
  [OF_NUMBERS, "number"],
  [OF_STRINGS, "string"],
  [OF_ARRAYS, "array"],
  [OF_OBJECTS, "object"],
];

/** The keywords that are enforced, each with the type that it speaks of. */
export const KEYWORDS: ReadonlyMap<string, { readonly read: Read; readonly type: JsonType | undefined }> = new Map(
  GROUPS.flatMap(([group, type]) => Object.entries(group).map(([keyword, read]) => [keyword, { read, type }] as const)),
);
