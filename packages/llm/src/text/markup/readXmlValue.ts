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

/** What follows a value: the end of the output, another parameter or call, or prose after its call. */
type Sequel = "end" | "markup" | "prose" | undefined;

const isMarkup = (sequel: Sequel): boolean => sequel === "end" || sequel === "markup";

function* readSequel({ cursor, isTaken }: ValueContext): Reading<Sequel> {
  yield* cursor.takeSpace();
  const key = yield* cursor.takeNamed(XML.parameter);
  if (key !== undefined) return isTaken(key) ? undefined : "markup";
  const isClosed = yield* takeClosingTags(cursor);
  yield* cursor.takeSpace();
  if (!(yield* cursor.peek())) return isClosed || cursor.ending === "turn" ? "end" : undefined;
  if (!isClosed) return undefined;
  const hasOpener = yield* cursor.take(TAGS.call);
  yield* cursor.takeSpace();
  return (yield* cursor.takeNamed(XML.function)) || (hasOpener && (yield* cursor.take("{"))) ? "markup" : "prose";
}

/**
 * Reads from after `<parameter=KEY>`; undefined if the value never ends. A `</parameter>` that balances, with more of
 * the markup after it, ends the value at once, unless it looks quoted: in Markdown's code, in a function that the value
 * opened, or within a line though the opening tag had its own. Any lesser end is taken only when the output has shown no better.
 */
export function* readXmlValue(context: ValueContext): Reading<string | undefined> {
  const { cursor, isDoubted } = context;
  const hasOwnLine = yield* cursor.take("\n");
  const start = cursor.position;
  let best: Candidate | undefined;
  let depth = 0;
  let functions = 0;
  let followsClosingTag = false;
  let isFenced = false;
  let lastFunction = -1;
  const offer = (end: number, next: number, rank: number): void => {
    const candidate = { end, next, depth, rank, functions };
    if (!best || isBetter(candidate, best)) best = candidate;
  };

  while (yield* cursor.peek()) {
    const end = cursor.position;
    const hasBreak = yield* cursor.take("\n");
    const tagStart = cursor.position;
    const mayBeUnclosed = depth === 0 && functions === 0 && !followsClosingTag;
    const isLineStart = hasBreak || end === start;
    if (isLineStart && (yield* cursor.take("```"))) {
      isFenced = !isFenced;
      followsClosingTag = false;
    } else if ((yield* cursor.peek()) !== "<") {
      if (!hasBreak && /\S/.test(yield* cursor.next())) followsClosingTag = false;
    } else if (yield* cursor.take(XML.endParameter)) {
      const sequel = yield* cursor.lookAhead(readSequel(context));
      const looksQuoted = isFenced || functions > 0 || (hasOwnLine && !isLineStart);
      const isCertain = sequel === "end" || (sequel === "markup" ? !looksQuoted : sequel && isDoubted);
      if (depth === 0 && isCertain) return cursor.slice(start, end);
      // Had the call ended earlier, this tag would stand outside every function.
      const hadEnded = best?.rank === CLOSED_BEFORE_PROSE || best?.rank === UNCLOSED_AT_END;
      if (isMarkup(sequel) && hadEnded && functions === 0) best = undefined;
      if (isMarkup(sequel)) offer(end, cursor.position, CLOSED);
      else if (sequel && depth === 0) offer(end, cursor.position, CLOSED_BEFORE_PROSE);
      depth = Math.max(depth - 1, 0);
      followsClosingTag = true;
    } else if (yield* cursor.lookAhead(takeClosingTags(cursor))) {
      if (mayBeUnclosed && isMarkup(yield* cursor.lookAhead(readSequel(context))))
        offer(end, tagStart, UNCLOSED_AT_END);
      if (yield* cursor.take(XML.endFunction)) functions = Math.max(functions - 1, 0);
      else yield* cursor.take(TAGS.endCall);
    } else {
      const key = yield* cursor.takeNamed(XML.parameter);
      if (key !== undefined) {
        const isNext = isLineStart && context.isDeclared(key) && !context.isTaken(key);
        if (mayBeUnclosed && isNext) offer(end, tagStart, UNCLOSED_BEFORE_PARAMETER);
        depth++;
      } else if (yield* cursor.takeNamed(XML.function)) {
        functions++;
        lastFunction = tagStart;
      } else yield* cursor.next();
      followsClosingTag = false;
    }
    if (!best) context.onText(cursor.slice(end));
  }

  if (!best || (best.depth > 0 && isDoubted)) return undefined;
  // In output that was cut off, a better end may have been still to come, and a later call may be a quoted one.
  if (cursor.ending === "cut" && (best.rank !== CLOSED_BEFORE_PROSE || lastFunction > best.end)) return undefined;
  cursor.rewind(best.next);
  return cursor.slice(start, best.end);
}
