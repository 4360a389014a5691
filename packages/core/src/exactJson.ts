// JSON whose integers keep their digits, which JSON.parse rounds to doubles.
import { isRecord } from "./expectations.ts";

/** How `parseExactJson` builds the values that JavaScript cannot always hold as they were written. */
export interface JsonBuilder {
  /** The entries are in the text's order. */
  object(entries: [string, unknown][]): unknown;
  number(text: string): unknown;
}

const PLAIN: JsonBuilder = {
  object: Object.fromEntries,
  number: (text) => (/^-?\d+$/.test(text) && !Number.isSafeInteger(Number(text)) ? BigInt(text) : Number(text)),
};

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/g;

/** As `JSON.parse`, but by default an integer that no double holds is a bigint. */
export function parseExactJson(text: string, builder = PLAIN): unknown {
  JSON.parse(text);
  // Each becomes a string whose first letter tells its kind. So no number is rounded, and no key moves as an index.
  const marked = text.replace(STRING_OR_NUMBER, (it) => (it[0] === '"' ? `"s${it.slice(1)}` : `"n${it}"`));
  return JSON.parse(marked, (_, value: unknown) => {
    if (typeof value === "string") return value[0] === "s" ? value.slice(1) : builder.number(value.slice(1));
    return isRecord(value) ? builder.object(Object.entries(value).map(([key, it]) => [key.slice(1), it])) : value;
  });
}

/** As `JSON.stringify`, but a bigint is written as a number. */
export function stringifyExactJson(value: unknown): string {
  if (typeof value === "bigint") return String(value);
  if (Array.isArray(value)) return `[${value.map(stringifyExactJson).join(",")}]`;
  if (!isRecord(value) || typeof value.toJSON === "function") return JSON.stringify(value) ?? "null";
  const entries = Object.entries(value).filter(([, it]) => it !== undefined && typeof it !== "function");
  return `{${entries.map(([key, it]) => `${JSON.stringify(key)}:${stringifyExactJson(it)}`).join(",")}}`;
}
