import type { CallContext } from "./CallContext.ts";
import type { Reading } from "./Cursor.ts";
import { readJson, readMembers, strictJson } from "./looseJson.ts";
import { TAGS } from "./tags.ts";

const ARGUMENT_KEYS = ['"arguments"', '"parameters"'];
const KEYS = ['"name"', '"type"', '"id"', ...ARGUMENT_KEYS];

/** The arguments' object, which some models write inside a string. */
function objectIn(json: string): string | undefined {
  const inner = json.startsWith('"') ? strictJson(JSON.parse(json) || "{}") : json;
  if (inner === "null") return "{}";
  return inner?.startsWith("{") ? inner : undefined;
}

/** Reads the `{"name": …, "arguments": …}` of Qwen2 and Qwen3, or Llama 3's with `parameters`. */
export function* readJsonCall({ cursor, accepts, begin, write }: CallContext): Reading<boolean> {
  let name: string | undefined;
  let values: string | undefined;
  let isWritten = false;
  yield* cursor.take("{");
  do {
    yield* cursor.takeSpace();
    if (!/["']/.test(yield* cursor.peek())) break;
    const key = yield* readJson(cursor);
    yield* cursor.takeSpace();
    if (!key || !KEYS.includes(key) || !(yield* cursor.take(":"))) return false;
    yield* cursor.takeSpace();
    const isArguments = ARGUMENT_KEYS.includes(key);
    if (isArguments && (isWritten || values)) return false;
    if (isArguments && name !== undefined && (yield* cursor.peek()) === "{") {
      begin(name);
      isWritten = yield* readMembers(cursor, write);
      if (!isWritten) return false;
    } else {
      const json = yield* readJson(cursor);
      if (!json) return false;
      if (isArguments) values = json;
      if (key === '"name"') {
        if (name !== undefined || !json.startsWith('"') || !accepts(JSON.parse(json))) return false;
        name = JSON.parse(json);
      }
    }
    yield* cursor.takeSpace();
  } while (yield* cursor.take(","));

  // Models miscount the braces at the end.
  const isClosed = (yield* cursor.takeWhile(/}/)) !== "" || (yield* cursor.lookAhead(cursor.take(TAGS.endCall)));
  const hasEnded = isClosed || (isWritten && !(yield* cursor.peek()) && cursor.ending === "turn");
  const object = objectIn(values ?? "{}");
  if (!hasEnded || name === undefined || !object) return false;
  if (!isWritten) {
    begin(name);
    write(object.slice(0, -1));
  }
  return true;
}
