import type { StepShape } from "./stepShapes.ts";

/** A first guess at a step's time, as a multiple of the time to read the weights: `1 + depth * draft + rows * row`. */
export interface StepCosts {
  readonly draft: number;
  readonly row: number;
  /** In steps: the time that a new shape loses until it has a graph. */
  readonly capture: number;
}

/** From Qwen3.5-27B in FP8 on an H100 (tools/gpu/measureEngine.ts), and from tools/measureCpu.ts. */
export const STEP_COSTS = {
  cuda: { draft: 0.04, row: 1 / 200, capture: 2 },
  cpu: { draft: 0.2, row: 1 / 3, capture: 0 },
} as const;

/** How much of a difference one measurement mends, and the most that it is believed, as a logarithm. */
const GAIN = 0.5;
const MOST_ERROR = 0.4;

/** Steps that lie further apart than this many passes are not compared. */
const MOST_APART = 4;

const sumOf = (values: readonly number[]): number => values.reduce((sum, it) => sum + it, 0);

/**
 * How the time of a step grows with its depth. Times drift as sequences get longer, so only steps close together say
 * anything: where two have the same size and differ in depth, their ratio corrects the depths between them.
 */
export class StepTimes {
  readonly #costs: StepCosts;
  /** By size, and then by draft: the logarithm of the factor that the guess lacks for adding that draft. */
  readonly #corrections = new Map<number, Map<number, number>>();
  #passes = 0;
  #last: (StepShape & { readonly milliseconds: number; readonly pass: number }) | undefined;

  constructor(costs: StepCosts) {
    this.#costs = costs;
  }

  /** In a unit that only steps of one size share. */
  of({ size, depth }: StepShape): number {
    const guess = 1 + depth * this.#costs.draft + size * (depth + 1) * this.#costs.row;
    return guess * Math.exp(sumOf(this.#correctionsUpTo(size, depth)));
  }

  /** Takes every pass in turn. One that was not timed has no `milliseconds`. */
  add(shape: StepShape, milliseconds: number | undefined): void {
    const { size, depth } = shape;
    const pass = this.#passes++;
    const last = this.#last;
    if (!milliseconds) return;
    this.#last = { size, depth, milliseconds, pass };
    if (last?.size !== size || last.depth === depth || pass - last.pass > MOST_APART) return;
    const error = Math.log(milliseconds / last.milliseconds) - Math.log(this.of(shape) / this.of(last));
    const change = (GAIN * Math.min(Math.max(error, -MOST_ERROR), MOST_ERROR)) / (depth - last.depth);
    const measured = this.#corrections.get(size) ?? new Map<number, number>();
    for (const [draft, before] of this.#correctionsUpTo(size, Math.max(depth, last.depth)).entries()) {
      if (draft >= Math.min(depth, last.depth)) measured.set(draft, before + change);
    }
    this.#corrections.set(size, measured);
  }

  /** A draft that was never measured at this size is like the mean of those that were. */
  #correctionsUpTo(size: number, depth: number): number[] {
    const measured = this.#corrections.get(size);
    const mean = measured ? sumOf([...measured.values()]) / measured.size : 0;
    return Array.from({ length: depth }, (_, draft) => measured?.get(draft) ?? mean);
  }
}
