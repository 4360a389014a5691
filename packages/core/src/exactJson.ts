// JSON whose integers keep their digits, which JSON.parse rounds to doubles.
import { isRecord } from "./expectations.ts";

/** How `parseExactJson` builds the values that JavaScript cannot always hold as they were written. */
export interface JsonBuilder {
  /** The entries are in the text's order. */
  object(entries: [string, unknown][]): unknown;
  number(text: string): unknown;
}

/** Node 20 cannot write a number's own digits, so there they are a string. */
const { rawJSON = String } = JSON as { rawJSON?: (text: string) => unknown };

const holdsBigint = (value: unknown): boolean =>
  typeof value === "bigint" || (Array.isArray(value) && value.some(holdsBigint));

function writable(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(writable);
  return typeof value === "bigint" ? rawJSON(String(value)) : value;
}

/** The hidden `toJSON` of an object with a bigint, at which `JSON.stringify` would throw. */
function toJSON(this: object): object {
  return Object.fromEntries(Object.entries(this).map(([key, it]) => [key, writable(it)]));
}

const PLAIN: JsonBuilder = {
  object(entries) {
    const object = Object.fromEntries(entries);
    const needsHelp = entries.some(([, it]) => holdsBigint(it)) && !("toJSON" in object);
    return needsHelp ? Object.defineProperty(object, "toJSON", { value: toJSON }) : object;
  },
  number: (text) => (/^-?\d+$/.test(text) && !Number.isSafeInteger(Number(text)) ? BigInt(text) : Number(text)),
};

// A string ends at the first quote after an even run of backslashes. A group for each escape would overflow the stack.
const STRING = /".*?(?<!\\)(?:\\\\)*"/.source;
const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/.source;
const STRING_OR_NUMBER = new RegExp(`${STRING}|${NUMBER}`, "gs");
const STRING_OR_BRACKET = new RegExp(`${STRING}|[[\\]{}]`, "gs");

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

const sources = new WeakMap<object, string>();

interface OpenValue {
  readonly value: unknown;
  readonly start: number;
  readonly isKept: boolean;
  /** In an array: how many of its arrays and objects have been passed. */
  passed: number;
}

/**
 * Notes the text of each object in `root` that stands under one of `keys`, for `stringifyExactJson` to give back.
 * `root` is `JSON.parse(text)`, and must not change afterwards. This costs far less than `parseExactJson`.
 */
export function keepJsonSources(text: string, root: unknown, keys: readonly string[]): void {
  if (!keys.some((key) => text.includes(`"${key}"`))) return;
  const open: OpenValue[] = [{ value: [root], start: 0, isKept: false, passed: 0 }];
  // A text that repeats a key leads to one array many times.
  const nested = new Map<unknown, unknown[]>();
  function nextChild(parent: OpenValue): unknown {
    const { value } = parent;
    if (!Array.isArray(value)) return undefined;
    if (!nested.has(value))
      nested.set(
        value,
        value.filter((it) => typeof it === "object" && it !== null),
      );
    return nested.get(value)?.[parent.passed++];
  }
  let lastString = "";
  for (const { 0: token, index } of text.matchAll(STRING_OR_BRACKET)) {
    const parent = open[open.length - 1];
    if (token[0] === '"') lastString = token;
    else if (token === "{" || token === "[") {
      const key: string | undefined = isRecord(parent.value) && lastString ? JSON.parse(lastString) : undefined;
      const value = key === undefined ? nextChild(parent) : (parent.value as Record<string, unknown>)[key];
      const isOwn = key !== undefined && Object.hasOwn(parent.value as object, key);
      open.push({ value, start: index, isKept: isOwn && keys.includes(key), passed: 0 });
    } else {
      open.pop();
      if (parent.isKept && isRecord(parent.value)) sources.set(parent.value, text.slice(parent.start, index + 1));
    }
  }
}

/** As `JSON.stringify`, but a bigint is written as a number, and an object whose source was kept as that. */
export function stringifyExactJson(value: unknown): string {
  if (typeof value === "bigint") return String(value);
  if (Array.isArray(value)) return `[${value.map(stringifyExactJson).join(",")}]`;
  if (!isRecord(value) || (typeof value.toJSON === "function" && value.toJSON !== toJSON))
    return JSON.stringify(value) ?? "null";
  const source = sources.get(value);
  if (source) return source;
  const entries = Object.entries(value).filter(([, it]) => it !== undefined && typeof it !== "function");
  return `{${entries.map(([key, it]) => `${JSON.stringify(key)}:${stringifyExactJson(it)}`).join(",")}}`;
}
