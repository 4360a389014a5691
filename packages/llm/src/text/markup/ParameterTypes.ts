import { isRecord } from "@warpfuse/core/kit";
import { strictJson } from "./looseJson.ts";

type Schema = Record<string, unknown>;

/** Schemas that were written by hand often have Python's names. */
const SYNONYMS: ReadonlyMap<unknown, string> = new Map(
  Object.entries({ str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object" }),
);

function typeOf(value: unknown): string {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  return Number.isInteger(value) ? "integer" : typeof value;
}

function resolve(reference: unknown, root: unknown): unknown {
  if (typeof reference !== "string") return undefined;
  const keys = reference.split("/").slice(1);
  const childOf = (node: unknown, key: string): unknown =>
    typeof node === "object" ? (node as Schema | null)?.[key.replaceAll("~1", "/").replaceAll("~0", "~")] : undefined;
  return keys.reduce(childOf, root);
}

/** `schemas`, and all that they refer to or branch into. */
function branchesOf(schemas: readonly unknown[], root: unknown): Schema[] {
  const reached = new Set(schemas);
  for (const it of reached) {
    if (!isRecord(it)) continue;
    const dependent = isRecord(it.dependentSchemas) ? Object.values(it.dependentSchemas) : [];
    for (const next of [resolve(it.$ref, root), it.anyOf, it.oneOf, it.allOf, it.then, it.else, dependent].flat()) {
      reached.add(next);
    }
  }
  return [...reached].filter(isRecord);
}

function literalsOf(schema: Schema): unknown[] {
  if (Array.isArray(schema.enum)) return schema.enum;
  return "const" in schema ? [schema.const] : [];
}

function typesOf(schema: Schema): unknown[] {
  const literals = literalsOf(schema);
  const implied = [schema.properties && "object", schema.items && "array"].filter(Boolean);
  const types = literals.length > 0 ? literals.map(typeOf) : [schema.type ?? implied].flat();
  return [...types.map((it) => SYNONYMS.get(it) ?? it), ...(schema.nullable ? ["null"] : [])];
}

/** What a tool's schema says of one parameter, whose value Qwen3.5 writes as plain text. */
export class ParameterTypes {
  readonly isDeclared: boolean;
  readonly #types: ReadonlySet<unknown>;
  readonly #literals: ReadonlySet<unknown>;

  constructor(parameters: unknown, key: string) {
    const objects = branchesOf([parameters], parameters);
    const declared = objects.flatMap(({ properties }) =>
      isRecord(properties) && Object.hasOwn(properties, key) ? [properties[key]] : [],
    );
    const others = objects.flatMap((it) => [it.additionalProperties, ...Object.values(it.patternProperties ?? {})]);
    this.isDeclared = declared.length > 0;
    const branches = branchesOf(this.isDeclared ? declared : others, parameters);
    this.#types = new Set(branches.flatMap(typesOf));
    this.#literals = new Set(branches.flatMap(literalsOf));
  }

  /** Whether a value that begins so is a string, however it goes on. */
  isString(beginning: string): boolean {
    const start = beginning.trim().toLowerCase();
    const could = (type: string, ...words: string[]): boolean =>
      this.#types.has(type) && words.some((it) => it.startsWith(start));
    const hasNumbers = this.#types.has("number") || this.#types.has("integer");
    return !(
      could("null", "null", "none") ||
      could("boolean", "true", "false") ||
      (hasNumbers && /^[-+.\de]*$/.test(start)) ||
      (this.#types.has("array") && /^(\[|$)/.test(start)) ||
      (this.#types.has("object") && /^(\{|$)/.test(start))
    );
  }

  /** Text that is not of a declared type stays a string. */
  json(text: string): string {
    const json = this.#literals.has(text) ? undefined : strictJson(text);
    const type = json && typeOf(JSON.parse(json));
    const isAllowed = this.#types.has(type) || (type === "integer" && this.#types.has("number"));
    return json && isAllowed && type !== "string" ? json : JSON.stringify(text);
  }
}
