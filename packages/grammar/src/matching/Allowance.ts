import { refusal } from "../limits.ts";

// Work is counted in nodes of a trie, which take some tens of nanoseconds each. What comes from a cache is nearly free.
const SAVINGS = 40_000_000;
const PER_CALL = 25_000;
const MOST_AT_ONCE = 5_000_000;

/** The work that one reply's matchers may still do, so that no schema holds up the thread that others share. */
export class Allowance {
  #left = SAVINGS;
  #floor = 0;

  beginCall(): void {
    this.#left = Math.min(this.#left + PER_CALL, SAVINGS);
    this.#floor = Math.max(this.#left - MOST_AT_ONCE, 0);
  }

  spend(work: number): void {
    this.#left -= work;
    if (this.#left >= this.#floor) return;
    throw refusal(
      "the schema is past the limit of work for each token; give it fewer alternatives or simpler patterns",
    );
  }
}
