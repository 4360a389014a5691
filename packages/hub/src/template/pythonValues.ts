// Values as a template sees them in Python, and the text that Python makes of them.
import { parseExactJson } from "@warpfuse/core/kit";

/** Python tells 1.0 from 1. */
export class Float {
  readonly value: number;

  constructor(value: number) {
    this.value = value;
  }
}

/** An integer is a number or a bigint, and a dict is a map, which keeps its keys' order. */
export type PythonValue = null | boolean | string | number | bigint | Float | PythonValue[] | Map<string, PythonValue>;

/** `json.loads` */
export function loads(json: string): PythonValue {
  return parseExactJson(json, {
    object: (entries) => new Map(entries),
    number(text) {
      if (/[.e]/i.test(text)) return new Float(Number(text));
      return Number.isSafeInteger(Number(text)) ? Number(text) : BigInt(text);
    },
  }) as PythonValue;
}

function floatText(value: number): string {
  if (!Number.isFinite(value)) return String(value);
  if (Object.is(value, -0)) return "-0.0";
  const size = Math.abs(value);
  if (size >= 1e16 || (size > 0 && size < 1e-4)) return value.toExponential().replace(/(?<=e[+-])\d$/, "0$&");
  return Number.isInteger(value) ? `${value}.0` : String(value);
}

function escapeInRepr(character: string): string {
  if ("\\\n\r\t".includes(character)) return JSON.stringify(character).slice(1, -1);
  const hex = (character.codePointAt(0) as number).toString(16);
  if (hex.length <= 2) return `\\x${hex.padStart(2, "0")}`;
  return hex.length <= 4 ? `\\u${hex.padStart(4, "0")}` : `\\U${hex.padStart(8, "0")}`;
}

function repr(value: PythonValue): string {
  if (typeof value !== "string") return str(value);
  // The marks that hide control tokens must reach the tokenizer as they are.
  const text = value.replace(/\\|(?![ \uFDD0-\uFDD2])[\p{C}\p{Z}]/gu, escapeInRepr);
  return text.includes("'") && !text.includes('"') ? `"${text}"` : `'${text.replaceAll("'", "\\'")}'`;
}

export function str(value: PythonValue): string {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (value instanceof Float) return floatText(value.value);
  if (Array.isArray(value)) return `[${value.map(repr).join(", ")}]`;
  if (value instanceof Map) return `{${[...value].map((entry) => entry.map(repr).join(": ")).join(", ")}}`;
  return String(value);
}

/** `json.dumps`, with the options that transformers' `tojson` takes. */
export function dumps(root: PythonValue, options: ReadonlyMap<string, PythonValue>): string {
  const given = options.get("indent") ?? undefined;
  const indent = typeof given === "number" ? " ".repeat(given) : (given as string | undefined);
  const [comma, colon] = (options.get("separators") ?? [indent === undefined ? ", " : ",", ": "]) as string[];
  function write(value: PythonValue, depth: number): string {
    if (value === null || typeof value === "string" || typeof value === "boolean") return JSON.stringify(value);
    if (!Array.isArray(value) && !(value instanceof Map)) return str(value);
    const lineAt = (level: number): string => (indent === undefined ? "" : `\n${indent.repeat(level)}`);
    const enclose = (items: string[]): string =>
      items.length === 0 ? "" : lineAt(depth + 1) + items.join(comma + lineAt(depth + 1)) + lineAt(depth);
    if (Array.isArray(value)) return `[${enclose(value.map((it) => write(it, depth + 1)))}]`;
    const entries = options.get("sort_keys") ? [...value].sort(([a], [b]) => (a < b ? -1 : 1)) : [...value];
    return `{${enclose(entries.map(([key, it]) => JSON.stringify(key) + colon + write(it, depth + 1)))}}`;
  }
  const json = write(root, 0);
  if (!options.get("ensure_ascii")) return json;
  return json.replace(
    /(?![\uFDD0-\uFDD2])[\x7f-\uffff]/g,
    (it) => `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Python's white space has the separators from U+001C to U+001F and U+0085, and lacks U+FEFF. */
const SPACE = "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000".concat(
  ...Array.from({ length: 11 }, (_, i) => String.fromCharCode(0x2000 + i)),
);

export function strip(text: string, method: string, characters = SPACE): string {
  let start = 0;
  let end = text.length;
  while (method !== "rstrip" && start < end && characters.includes(text[start])) start++;
  while (method !== "lstrip" && start < end && characters.includes(text[end - 1])) end--;
  return text.slice(start, end);
}
