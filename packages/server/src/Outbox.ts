import { PIECE_BYTES } from "./ByteBudget.ts";
import type { Exchange } from "./Exchange.ts";
import { nextTurn } from "./nextTurn.ts";

/** A slice ends at either. */
const SLICE_CHARACTERS = 64 * 2 ** 10;
const SLICE_MILLISECONDS = 4;

/** Replies do not wait for their reader. One that falls this far behind is dropped. */
const MOST_UNREAD_BYTES = 16 * 2 ** 20;

/** Writes an answer in slices, between which the engine runs, and counts what is unread against the budget. */
export class Outbox {
  readonly #exchange: Exchange;
  readonly #isPaced: boolean;
  #queue: Iterable<string>[] = [];
  #unread = 0;
  #isOpen = false;
  #isWriting = false;
  #isComplete = false;

  /** `isPaced` has it wait for the reader from the start. That is for pieces whose source the budget already counts. */
  constructor(exchange: Exchange, isPaced = false) {
    this.#exchange = exchange;
    this.#isPaced = isPaced;
  }

  get isOpen(): boolean {
    return this.#isOpen;
  }

  /** Starts a 200. Nothing is written before. */
  open(headers: Readonly<Record<string, string>>): void {
    const { outgoing, signal } = this.#exchange;
    signal.throwIfAborted();
    // A reader that keeps up can still be told why its request was dropped.
    signal.addEventListener("abort", () => {
      if (this.#isWriting || this.#isComplete || outgoing.writableNeedDrain) this.#exchange.hangUp();
    });
    for (const [name, value] of Object.entries(headers)) outgoing.setHeader(name, value);
    this.#isOpen = true;
    this.#start();
  }

  send(pieces: Iterable<string>): void {
    this.#queue.push(pieces);
    this.#start();
  }

  end(pieces: Iterable<string>): void {
    this.#isComplete = true;
    this.send(pieces);
  }

  #start(): void {
    if (!this.#isOpen || this.#isWriting) return;
    this.#isWriting = true;
    this.#writeQueue().catch(() => this.#exchange.hangUp());
  }

  async #writeQueue(): Promise<void> {
    let slice = "";
    let start = performance.now();
    while (this.#queue.length > 0) {
      for (const pieces of this.#queue.splice(0)) {
        for (const piece of pieces) {
          slice += piece;
          if (slice.length < SLICE_CHARACTERS && performance.now() - start < SLICE_MILLISECONDS) continue;
          const sending = this.#write(slice, "write");
          slice = "";
          // Once the model is done, the rest can be made at the reader's pace.
          if (this.#isComplete || this.#isPaced) await sending;
          await nextTurn();
          this.#exchange.signal.throwIfAborted();
          start = performance.now();
        }
      }
    }
    this.#isWriting = false;
    if (slice || this.#isComplete) void this.#write(slice, this.#isComplete ? "end" : "write");
  }

  #write(slice: string, method: "write" | "end"): Promise<void> {
    const { account, outgoing } = this.#exchange;
    const bytes = Buffer.byteLength(slice);
    const count = (sign: 1 | -1): void => {
      this.#unread += sign * bytes;
      account.setWaiting(this.#unread > 0);
      account.add(sign * (bytes + PIECE_BYTES));
    };
    if (this.#unread > MOST_UNREAD_BYTES) this.#exchange.hangUp();
    const sending = new Promise((resolve) => outgoing[method](slice, "utf8", () => resolve(undefined)));
    count(1);
    return sending.then(() => count(-1));
  }
}
