import { Cursor, type Ending, type Reading } from "./Cursor.ts";
import { Quoting } from "./Quoting.ts";
import { readJsonCall } from "./readJsonCall.ts";
import { readXmlCall } from "./readXmlCall.ts";
import { TAGS } from "./tags.ts";

/** Takes a reply's parts as soon as they are certain. */
export interface MarkupListener {
  reasoning(text: string): void;
  text(text: string): void;
  beginCall(name: string): void;
  /** More of the arguments' JSON. */
  writeCall(json: string): void;
  /** A call that was begun and is never ended was malformed or cut off, and comes again as text. */
  endCall(): void;
}

export interface MarkupOptions {
  /** Where the prompt leaves off: before a reply that may open with `<think>`, in its reasoning, or in its answer. */
  readonly start: "reply" | "reasoning" | "answer";
  /** The JSON Schema of each tool that may be called, by name. */
  readonly tools: ReadonlyMap<string, unknown>;
  /** Whether the model's calls have no tags, as Llama 3's. */
  readonly hasBareCalls?: boolean;
  /** Whether a grammar holds the output, which ends the reasoning at the first `</think>` and allows no call in it. */
  readonly isConstrained?: boolean;
  /** Whether the answer is JSON, so that it is calls from its start or not at all. */
  readonly hasJsonAnswer?: boolean;
}

interface WholeCall {
  readonly name: string;
  readonly json: string;
}

/**
 * Sorts a model's output into reasoning, answer and tool calls.
 *
 * A call in its proper place is passed on as it is written. One that could be a quotation is doubted: in the reasoning,
 * in Markdown's code, or with its tags missing. It counts only if it names a declared tool, and the model then ends its
 * turn with nothing but other calls, or the end of its reasoning.
 */
export class MarkupParser {
  /** How many characters of the output are reasoning, with its tags. */
  reasoningLength = 0;
  readonly #cursor = new Cursor();
  readonly #options: MarkupOptions;
  readonly #listener: MarkupListener;
  readonly #reading: Reading<void>;
  /** No call begins before this place, which lies inside one that failed. */
  #failedUntil = 0;
  /** After a call that broke off halfway, there is no telling whether the output is still inside one of its values. */
  #hasBrokenCall = false;

  constructor(options: MarkupOptions, listener: MarkupListener) {
    this.#options = options;
    this.#listener = listener;
    this.#reading = this.#read();
  }

  /** In characters, so far. */
  get length(): number {
    return this.#cursor.length;
  }

  push(piece: string): void {
    this.#cursor.append(piece);
    this.#reading.next();
  }

  finish(ending: Ending): void {
    this.#cursor.ending = ending;
    this.#reading.next();
  }

  *#read(): Reading<void> {
    const { start } = this.#options;
    const opensReasoning = start !== "answer" && (yield* this.#takeTag(TAGS.think));
    if (opensReasoning || start === "reasoning") yield* this.#readReasoning();
    yield* this.#readAnswer();
  }

  /** Passes `tag` and the white space before it, if they come next. */
  *#takeTag(tag: string): Reading<boolean> {
    const start = this.#cursor.position;
    yield* this.#cursor.takeSpace();
    if (yield* this.#cursor.take(tag)) return true;
    this.#cursor.rewind(start);
    return false;
  }

  *#readReasoning(): Reading<void> {
    const cursor = this.#cursor;
    yield* cursor.takeWhile(/\n/);
    while (yield* cursor.peek()) {
      const breaks = yield* cursor.takeWhile(/\n/);
      if (yield* cursor.take(TAGS.endThink)) break;
      const mayCall = !this.#options.isConstrained && (yield* this.#mayCallAt("<"));
      if (mayCall && (yield* this.#takeDoubtedCalls({ isInReasoning: true }))) return;
      this.#listener.reasoning(breaks + (yield* cursor.next()));
      this.reasoningLength = cursor.position;
    }
    this.reasoningLength = cursor.position;
    this.#failedUntil = 0;
    yield* cursor.takeWhile(/\n/);
  }

  *#readAnswer(): Reading<void> {
    const cursor = this.#cursor;
    const quoting = new Quoting();
    let follows: "nothing" | "call" | "text" = "nothing";
    while (yield* cursor.peek()) {
      // White space waits, since that around a call is no part of the answer.
      let space = "";
      if (this.#options.tools.size > 0) space = yield* follows === "text" ? cursor.takeWhile(/\n/) : cursor.takeSpace();
      const wasQuoted = quoting.isQuoted;
      for (const character of space) quoting.push(character);
      if (wasQuoted && !quoting.isQuoted && !this.#hasBrokenCall) this.#failedUntil = 0;
      if (yield* this.#takeCalls(quoting, follows !== "text")) {
        follows = "call";
        continue;
      }
      const character = yield* cursor.next();
      if (follows === "call" && !character) return;
      this.#listener.text((follows === "call" ? space.replace(/^\n+/, "") : space) + character);
      quoting.push(character);
      follows = "text";
    }
  }

  *#mayCallAt(first: string): Reading<boolean> {
    const cursor = this.#cursor;
    if (this.#options.tools.size === 0 || cursor.position < this.#failedUntil) return false;
    return cursor.mayReread && (yield* cursor.peek()) === first;
  }

  /** Passes the calls that begin here in the answer, if any do. */
  *#takeCalls(quoting: Quoting, isFirst: boolean): Reading<boolean> {
    const cursor = this.#cursor;
    const { hasBareCalls, hasJsonAnswer } = this.#options;
    if (hasJsonAnswer && (!isFirst || (!hasBareCalls && (yield* cursor.peek()) !== "<"))) return false;
    const isDoubted = quoting.isQuoted || this.#hasBrokenCall;
    if (yield* this.#mayCallAt("{")) {
      if (isFirst && hasBareCalls) return yield* this.#takeCall();
      return (isFirst || quoting.isAtLineStart) && (yield* this.#takeDoubtedCalls({ needsEndTag: !isFirst }));
    }
    if (!(yield* this.#mayCallAt("<"))) return false;
    const isPlaced = isFirst || quoting.isAtLineStart || (yield* cursor.lookAhead(cursor.take(TAGS.call)));
    return yield* isPlaced && !isDoubted ? this.#takeCall() : this.#takeDoubtedCalls();
  }

  *#takeCall(): Reading<boolean> {
    const start = this.#cursor.position;
    if (!(yield* this.#readCall(false))) return this.#giveUp(start);
    this.#listener.endCall();
    return true;
  }

  *#takeDoubtedCalls({ needsEndTag = false, isInReasoning = false } = {}): Reading<boolean> {
    const cursor = this.#cursor;
    const start = cursor.position;
    const calls: WholeCall[] = [];
    do {
      const call = yield* this.#readCall(true, needsEndTag);
      if (!call) return this.#giveUp(start);
      calls.push(call);
      yield* cursor.takeSpace();
      if (isInReasoning && (yield* cursor.take(TAGS.endThink))) {
        yield* cursor.takeSpace();
        // With an answer or a call after the reasoning, these were only drafts.
        if (yield* cursor.peek()) return this.#giveUp(start);
      }
    } while (yield* cursor.peek());
    if (cursor.ending === "cut") return this.#giveUp(start);
    for (const { name, json } of calls) {
      this.#listener.beginCall(name);
      this.#listener.writeCall(json);
      this.#listener.endCall();
    }
    return true;
  }

  #giveUp(start: number): false {
    this.#failedUntil = this.#cursor.position;
    this.#cursor.rewind(start);
    return false;
  }

  /** One call with the tags around it. The listener hears nothing of one that is doubted. */
  *#readCall(isDoubted: boolean, needsEndTag = false): Reading<WholeCall | undefined> {
    const cursor = this.#cursor;
    const { tools } = this.#options;
    const listener = isDoubted ? undefined : this.#listener;
    let hasOpener = false;
    while (yield* cursor.take(TAGS.call)) {
      hasOpener = true;
      yield* cursor.takeSpace();
    }
    const call = { name: "", json: "" };
    const write = (json: string): void => {
      call.json += json;
      listener?.writeCall(json);
    };
    const read = (yield* cursor.peek()) === "{" ? readJsonCall : readXmlCall;
    const isWhole = yield* read({
      cursor,
      isDoubted,
      // The caller can tell the model that a tool does not exist, if the call is plainly meant.
      accepts: (name) => tools.has(name) || (name !== "" && hasOpener && !isDoubted),
      parametersOf: (name) => tools.get(name),
      begin(name) {
        call.name = name;
        listener?.beginCall(name);
      },
      write,
    });
    if (!isWhole) {
      this.#hasBrokenCall ||= call.name !== "" && !isDoubted;
      return undefined;
    }
    write("}");
    if (yield* this.#takeTag(TAGS.endCall)) return call;
    // Llama 3 parts its calls so.
    if (!hasOpener) yield* cursor.take(";");
    return needsEndTag ? undefined : call;
  }
}
