// Reads JSON as models write it, and writes it again as strict JSON with the same digits and order of keys. The slips
// are Python's words and quotes, a comma before a closing bracket, and a line break or lone backslash in a string.
import { Cursor, type Reading } from "./Cursor.ts";

export type Write = (json: string) => void;

/** Leaves room for the messages around a call within a request's 64 levels, so that it can be sent back. */
const MOST_NESTING = 56;

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i;
const WORDS: ReadonlyMap<string, string> = new Map([
  ["true", "true"],
  ["false", "false"],
  ["null", "null"],
  ["none", "null"],
]);

/** `text` as it stands between the quotes of a JSON string. */
export const escaped = (text: string): string => JSON.stringify(text).slice(1, -1);

function* readEscape(cursor: Cursor): Reading<string> {
  if (yield* cursor.take("'")) return "'";
  if (/["\\/bfnrt]/.test(yield* cursor.peek())) return `\\${yield* cursor.next()}`;
  if (!(yield* cursor.take("u"))) return "\\\\";
  const digits = yield* cursor.takeWhile(/[\da-f]/i, 4);
  return `${digits.length === 4 ? "\\" : "\\\\"}u${digits}`;
}

function* readString(cursor: Cursor, write: Write): Reading<boolean> {
  const quote = yield* cursor.takeWhile(/["']/, 1);
  if (!quote) return false;
  write('"');
  for (let character = yield* cursor.next(); character !== quote; character = yield* cursor.next()) {
    if (!character) return false;
    write(character === "\\" ? yield* readEscape(cursor) : escaped(character));
  }
  write('"');
  return true;
}

/** Reads an array or an object, and writes all but its closing bracket. */
export function* readMembers(cursor: Cursor, write: Write, depth = 0): Reading<boolean> {
  const opening = yield* cursor.next();
  const closing = opening === "{" ? "}" : "]";
  write(opening);
  for (let isFirst = true; ; isFirst = false) {
    yield* cursor.takeSpace();
    const hasComma = !isFirst && (yield* cursor.take(","));
    yield* cursor.takeSpace();
    if (yield* cursor.take(closing)) return true;
    if (!isFirst && !hasComma) return false;
    if (hasComma) write(",");
    if (opening === "{") {
      if (!(yield* readString(cursor, write))) return false;
      yield* cursor.takeSpace();
      if (!(yield* cursor.take(":"))) return false;
      write(":");
    }
    if (!(yield* readValue(cursor, write, depth + 1))) return false;
  }
}

function* readValue(cursor: Cursor, write: Write, depth: number): Reading<boolean> {
  yield* cursor.takeSpace();
  const first = yield* cursor.peek();
  if (first === '"' || first === "'") return yield* readString(cursor, write);
  if (first === "{" || first === "[") {
    if (depth >= MOST_NESTING || !(yield* readMembers(cursor, write, depth))) return false;
    write(first === "{" ? "}" : "]");
    return true;
  }
  const word = yield* cursor.takeWhile(/[\w.+-]/);
  const json = NUMBER.test(word) && Number.isFinite(Number(word)) ? word : WORDS.get(word.toLowerCase());
  if (json) write(json);
  return json !== undefined;
}

/** The JSON of the value that comes next; undefined if it is malformed. */
export function* readJson(cursor: Cursor): Reading<string | undefined> {
  const parts: string[] = [];
  return (yield* readValue(cursor, (part) => parts.push(part), 0)) ? parts.join("") : undefined;
}

/** Likewise of a whole text. */
export function strictJson(text: string): string | undefined {
  const cursor = new Cursor();
  cursor.append(text.trim());
  cursor.ending = "turn";
  const { value } = readJson(cursor).next();
  return value && cursor.position === cursor.length ? value : undefined;
}
