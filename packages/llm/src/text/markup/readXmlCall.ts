import type { CallContext } from "./CallContext.ts";
import type { Reading } from "./Cursor.ts";
import { escaped, readMembers } from "./looseJson.ts";
import { ParameterTypes } from "./ParameterTypes.ts";
import { readXmlValue } from "./readXmlValue.ts";
import { TAGS, XML } from "./tags.ts";

/** A value that could still be of another type after this many characters is written whole, at its end. */
const MOST_UNDECIDED = 32;

function* readParameter(context: CallContext, name: string, key: string, taken: Set<string>): Reading<boolean> {
  const { cursor, isDoubted, write } = context;
  const typesOf = (it: string): ParameterTypes => new ParameterTypes(context.parametersOf(name), it);
  const types = typesOf(key);
  let certain = "";
  let isStreamed = false;
  const text = yield* readXmlValue({
    cursor,
    isDoubted,
    isTaken: (it) => taken.has(it),
    isDeclared: (it) => typesOf(it).isDeclared,
    onText(more) {
      certain += more;
      if (isStreamed) return write(escaped(more));
      isStreamed = certain.length <= MOST_UNDECIDED && types.isString(certain);
      if (isStreamed) write(`"${escaped(certain)}`);
    },
  });
  if (text === undefined) return false;
  write(isStreamed ? `${escaped(text.slice(certain.length))}"` : types.json(text));
  return true;
}

/** Reads Qwen3.5's `<function=NAME>` with its parameters, or with the JSON object that Llama 3.1 puts there. */
export function* readXmlCall(context: CallContext): Reading<boolean> {
  const { cursor, begin, write } = context;
  const name = yield* cursor.takeNamed(XML.function);
  if (name === undefined || !context.accepts(name)) return false;
  yield* cursor.takeSpace();
  const hasJson = (yield* cursor.peek()) === "{";
  if (hasJson) {
    begin(name);
    if (!(yield* readMembers(cursor, write))) return false;
  }
  const taken = new Set<string>();
  while (!hasJson) {
    const key = yield* cursor.takeNamed(XML.parameter);
    if (key === undefined) break;
    if (!cursor.mayReread) return false;
    if (taken.size === 0) begin(name);
    write(`${taken.size === 0 ? "{" : ","}${JSON.stringify(key)}:`);
    if (!(yield* readParameter(context, name, key, taken.add(key)))) return false;
    yield* cursor.takeSpace();
  }
  yield* cursor.takeSpace();
  const isClosed = (yield* cursor.take(XML.endFunction)) || (yield* cursor.lookAhead(cursor.take(TAGS.endCall)));
  if (hasJson || taken.size > 0) return isClosed || (!(yield* cursor.peek()) && cursor.ending === "turn");
  if (!isClosed) return false;
  begin(name);
  write("{");
  return true;
}
