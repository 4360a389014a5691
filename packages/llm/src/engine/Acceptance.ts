/** What is left of the evidence after each pass, so that it follows the text within some thirty passes. */
const MEMORY = 0.97;

/** What stands for evidence before any draft has been verified. */
const FIRST_GUESS = { tried: 5, accepted: 4 };

/** How often each place's draft is accepted when those before it were, over all sequences of the recent passes. */
export class Acceptance {
  readonly #tried: Float64Array;
  readonly #accepted: Float64Array;

  constructor(places: number) {
    this.#tried = new Float64Array(places).fill(FIRST_GUESS.tried, 0, 1);
    this.#accepted = new Float64Array(places).fill(FIRST_GUESS.accepted, 0, 1);
  }

  /** Of one sequence's `offered` drafts, the first `accepted` were right. */
  add(offered: number, accepted: number): void {
    for (let place = 0; place < Math.min(offered, accepted + 1); place++) {
      this.#tried[place]++;
      if (place < accepted) this.#accepted[place]++;
    }
  }

  /** Lets one pass go by. */
  age(): void {
    for (const [place, tried] of this.#tried.entries()) {
      // Nothing stands in for the first place, so its share must last.
      if (place === 0 && tried < 1) continue;
      this.#tried[place] *= MEMORY;
      this.#accepted[place] *= MEMORY;
    }
  }

  /** The mean number of accepted drafts among `depth`. A place with little evidence is like the one before it. */
  expected(depth: number): number {
    let share = this.#accepted[0] / this.#tried[0];
    let reached = 1;
    let sum = 0;
    for (let place = 0; place < depth; place++) {
      if (place > 0) share = (this.#accepted[place] + 2 * share) / (this.#tried[place] + 2);
      reached *= share;
      sum += reached;
    }
    return sum;
  }
}
