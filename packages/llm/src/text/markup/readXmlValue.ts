// Qwen3.5 escapes nothing in a value, which may hold any tag, and it sometimes leaves a closing tag out. So where a
// value ends is decided by what follows a tag, and by the tags that the value has opened itself.
import type { Cursor, Reading } from "./Cursor.ts";
import { TAGS, XML } from "./tags.ts";

export interface ValueContext {
  readonly cursor: Cursor;
  readonly isDoubted: boolean;
  /** Whether the call has had this parameter, and whether its tool declares it. */
  isTaken(key: string): boolean;
  isDeclared(key: string): boolean;
  /** Takes the beginning of the value, as far as it is certain. */
  onText(text: string): void;
}

/** How well the value's end is marked, the best first. */
const CLOSED = 0;
const CLOSED_BEFORE_PROSE = 1;
const UNCLOSED_BEFORE_PARAMETER = 2;
const UNCLOSED_AT_END = 3;

/** A place where the value could end. */
interface Candidate {
  readonly end: number;
  /** Where the call goes on. */
  readonly next: number;
  /** How many parameters the value has opened and not closed. */
  readonly depth: number;
  /** Likewise of functions. */
  readonly functions: number;
  readonly rank: number;
}

/** Balance counts most, then how well the end is marked, and then how little is left open. */
const isBetter = (a: Candidate, b: Candidate): boolean =>
  (Math.sign(a.depth) - Math.sign(b.depth) || a.rank - b.rank || a.functions - b.functions || a.depth - b.depth) < 0;

/** Passes the `</function>` and `</tool_call>` that come next, and says whether there was either. */
function* takeClosingTags(cursor: Cursor): Reading<boolean> {
  const endsFunction = yield* cursor.take(XML.endFunction);
  yield* cursor.takeSpace();
  return (yield* cursor.take(TAGS.endCall)) || endsFunction;
}

function* readSequel({ cursor, isTaken }: ValueContext): Reading<"markup" | "prose" | undefined> {
  yield* cursor.takeSpace();
  const key = yield* cursor.takeNamed(XML.parameter);
  if (key !== undefined) return isTaken(key) ? undefined : "markup";
  const isClosed = yield* takeClosingTags(cursor);
  yield* cursor.takeSpace();
  if (!(yield* cursor.peek())) return isClosed || cursor.ending === "turn" ? "markup" : undefined;
  if (!isClosed) return undefined;
  const hasOpener = yield* cursor.take(TAGS.call);
  yield* cursor.takeSpace();
  return (yield* cursor.takeNamed(XML.function)) || (hasOpener && (yield* cursor.take("{"))) ? "markup" : "prose";
}

/**
 * Reads from after `<parameter=KEY>`; undefined if the value never ends. A `</parameter>` that balances, with more of
 * the markup after it, ends the value at once. Any lesser end is taken only when the output has shown no better.
 */
export function* readXmlValue(context: ValueContext): Reading<string | undefined> {
  const { cursor, isDoubted } = context;
  yield* cursor.take("\n");
  const start = cursor.position;
  let best: Candidate | undefined;
  let depth = 0;
  let functions = 0;
  let followsClosingTag = false;
  const offer = (end: number, next: number, rank: number): void => {
    const candidate = { end, next, depth, rank, functions };
    if (!best || isBetter(candidate, best)) best = candidate;
  };

  while (yield* cursor.peek()) {
    const end = cursor.position;
    const hasBreak = yield* cursor.take("\n");
    const tagStart = cursor.position;
    const mayBeUnclosed = depth === 0 && functions === 0 && !followsClosingTag;
    if ((yield* cursor.peek()) !== "<") {
      if (!hasBreak && /\S/.test(yield* cursor.next())) followsClosingTag = false;
    } else if (yield* cursor.take(XML.endParameter)) {
      const sequel = yield* cursor.lookAhead(readSequel(context));
      if (depth === 0 && (sequel === "markup" || (sequel && isDoubted))) return cursor.slice(start, end);
      // Had the call ended earlier, this tag would stand outside every function.
      const hadEnded = best?.rank === CLOSED_BEFORE_PROSE || best?.rank === UNCLOSED_AT_END;
      if (sequel === "markup" && hadEnded && functions === 0) best = undefined;
      if (sequel === "markup") offer(end, cursor.position, CLOSED);
      else if (sequel && depth === 0) offer(end, cursor.position, CLOSED_BEFORE_PROSE);
      depth = Math.max(depth - 1, 0);
      followsClosingTag = true;
    } else if (yield* cursor.lookAhead(takeClosingTags(cursor))) {
      if (mayBeUnclosed && (yield* cursor.lookAhead(readSequel(context))) === "markup")
        offer(end, tagStart, UNCLOSED_AT_END);
      if (yield* cursor.take(XML.endFunction)) functions = Math.max(functions - 1, 0);
      else yield* cursor.take(TAGS.endCall);
    } else {
      const key = yield* cursor.takeNamed(XML.parameter);
      if (key !== undefined) {
        const isNext = (hasBreak || end === start) && context.isDeclared(key) && !context.isTaken(key);
        if (mayBeUnclosed && isNext) offer(end, tagStart, UNCLOSED_BEFORE_PARAMETER);
        depth++;
      } else if (yield* cursor.takeNamed(XML.function)) functions++;
      else yield* cursor.next();
      followsClosingTag = false;
    }
    if (!best) context.onText(cursor.slice(end));
  }

  // In output that was cut off, the tag that would have balanced may have been still to come.
  const wasCut = cursor.ending === "cut";
  if (!best || (best.depth > 0 && (wasCut || isDoubted)) || (best.rank > CLOSED_BEFORE_PROSE && wasCut))
    return undefined;
  cursor.rewind(best.next);
  return cursor.slice(start, best.end);
}
