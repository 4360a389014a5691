import type { StepShape } from "./stepShapes.ts";

/** A first guess at a step's time, as a multiple of the time to read the weights: `1 + depth * draft + rows * row`. */
export interface StepCosts {
  readonly draft: number;
  readonly row: number;
}

/** From Qwen3.5-27B in FP8 on an H100 (tools/gpu/measureEngine.ts), and from tools/measureCpu.ts. */
export const STEP_COSTS = { cuda: { draft: 0.045, row: 1 / 160 }, cpu: { draft: 0.2, row: 1 / 3 } } as const;

/** How much of a difference one measurement mends, and the most that it is believed, as a logarithm. */
const GAIN = 0.4;
const MOST_ERROR = 0.3;

/**
 * How the time of a step grows with its depth. Times drift as sequences get longer, so only two steps in a row say
 * anything: where they have the same size and differ in depth, their ratio corrects the depths between them.
 */
export class StepTimes {
  readonly #costs: StepCosts;
  /** By size, and then by draft: the logarithm of the factor that the guess lacks for adding that draft. */
  readonly #corrections = new Map<number, number[]>();
  #last: (StepShape & { readonly milliseconds: number }) | undefined;

  constructor(costs: StepCosts) {
    this.#costs = costs;
  }

  /** In a unit that only steps of one size share. */
  of({ size, depth }: StepShape): number {
    const corrections = this.#corrections.get(size)?.slice(0, depth) ?? [];
    const guess = 1 + depth * this.#costs.draft + size * (depth + 1) * this.#costs.row;
    return guess * Math.exp(corrections.reduce((sum, it) => sum + it, 0));
  }

  /** Takes every pass in turn. One that was not timed has no `milliseconds`. */
  add(shape: StepShape, milliseconds: number | undefined): void {
    const last = this.#last;
    this.#last = milliseconds ? { ...shape, milliseconds } : undefined;
    if (!milliseconds || last?.size !== shape.size || last.depth === shape.depth) return;
    const error = Math.log(milliseconds / last.milliseconds) - Math.log(this.of(shape) / this.of(last));
    const change = (GAIN * Math.min(Math.max(error, -MOST_ERROR), MOST_ERROR)) / (shape.depth - last.depth);
    const corrections = this.#corrections.get(shape.size) ?? [];
    for (let draft = Math.min(shape.depth, last.depth); draft < Math.max(shape.depth, last.depth); draft++) {
      corrections[draft] = (corrections[draft] ?? 0) + change;
    }
    this.#corrections.set(shape.size, corrections);
  }
}
