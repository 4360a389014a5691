import { expectMethodArguments } from "@warpfuse/core/kit";

/** Tokens of context. A SentencePiece decoder drops the space at the start of a text, so no token may come first. */
const CONTEXT_TOKENS = 4;
/** A character is at most four bytes, so at most three tokens can be waiting for its end. */
const MOST_WAITING = 3;

/** Turns tokens into text one at a time. The pieces, joined, are the text of all; none ends inside a character. */
export class StreamingDecoder {
  readonly #decode: (ids: readonly number[]) => string;
  #window: number[];
  /** How much of the window's text has been given out. */
  #given: number;

  /** @internal */
  constructor(decode: (ids: readonly number[]) => string, before: readonly number[]) {
    this.#decode = decode;
    this.#window = before.slice(-CONTEXT_TOKENS);
    this.#given = decode(this.#window).length;
  }

  /** The text that `id` completes, which may be none. */
  push(id: number): string {
    expectMethodArguments("push", arguments, 1);
    this.#window.push(id);
    const text = this.#decode(this.#window);
    // Only the last replacement character can be the start of a real one.
    const end = text.endsWith("\uFFFD") ? text.length - 1 : text.length;
    const piece = text.slice(this.#given, end);
    const waiting = text.length - Math.max(end, this.#given);
    this.#given = text.length - waiting;
    if (piece !== "" && this.#window.length > 2 * (CONTEXT_TOKENS + MOST_WAITING)) {
      this.#window = this.#window.slice(-CONTEXT_TOKENS - MOST_WAITING);
      this.#given = this.#decode(this.#window).length - waiting;
    }
    return piece;
  }

  /** What is left at the end: U+FFFD if the last character is unfinished. */
  flush(): string {
    const text = this.#decode(this.#window);
    const piece = text.slice(this.#given);
    this.#given = text.length;
    return piece;
  }
}
