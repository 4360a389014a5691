import { padToBucket } from "@warpfuse/core";
import { Acceptance } from "./Acceptance.ts";
import { type StepCosts, StepTimes } from "./StepTimes.ts";
import { depthsAt, keyOf, likelyShapes, type StepLimits, type StepShape, sizesUpTo } from "./stepShapes.ts";

/** Another depth must promise this much more, since a change wastes some drafts. */
const LEAST_GAIN = 1.015;

/** The share of the time that trials of a neighbouring depth may lose. */
const TRIAL_SHARE = 0.01;

/** A trial's first step makes the drafts that its second verifies. */
const TRIAL_STEPS = 2;

/** A new shape's first steps load its kernels and capture its graph, and are not timed. */
const UNTIMED_STEPS = 2;

/** In steps: the least that a trial is charged, and what those first steps cost the host. */
const LEAST_PRICE = 0.3;
const CAPTURE_PRICE = 2;

/** What one sequence's drafts came to in a pass. */
export interface Outcome {
  readonly offered: number;
  readonly accepted: number;
}

/**
 * Gives each pass the depth with the most expected tokens for its time. Now and then it tries a neighbouring depth,
 * since only that shows its time, and whether text that drafted badly has changed.
 */
export class DepthChooser {
  readonly #limits: StepLimits;
  readonly #sizes: readonly number[];
  readonly #acceptance: Acceptance;
  readonly #times: StepTimes;
  readonly #captured: Set<string>;
  #depth = 3;
  /** The steps' worth of time that trials may still lose. */
  #credit = 0;
  #trial = { depth: 0, stepsLeft: 0, isDeeper: true };

  constructor(limits: StepLimits, costs: StepCosts) {
    this.#limits = limits;
    this.#sizes = sizesUpTo(limits.requests);
    this.#acceptance = new Acceptance(limits.drafts);
    this.#times = new StepTimes(limits.hasDraftHead ? costs : { ...costs, draft: 0 });
    this.#captured = new Set(likelyShapes(limits).map(keyOf));
  }

  /** The depth of the next pass, for `count` sequences of which `offering` have drafts. */
  choose(count: number, offering: number): number {
    if (offering === 0) return 0;
    if (!this.#limits.choosesDepth) return this.#limits.drafts;
    const size = padToBucket(count, this.#sizes);
    const depths = depthsAt(size, this.#limits);
    const rates = depths.map(
      (depth) => (count + offering * this.#acceptance.expected(depth)) / this.#times.of({ size, depth }),
    );
    const present = depths.findLastIndex((it) => it <= this.#depth);
    const best = rates.indexOf(Math.max(...rates));
    const chosen = rates[best] > LEAST_GAIN * rates[present] ? best : present;
    this.#depth = depths[chosen];

    const toward = this.#trial.isDeeper ? -1 : 1;
    const neighbour = chosen + toward in depths ? chosen + toward : chosen - toward;
    this.#mayStartTrial({ size, depth: depths[neighbour] }, 1 - rates[neighbour] / rates[chosen]);
    const depth = this.#trial.stepsLeft-- > 0 && depths.includes(this.#trial.depth) ? this.#trial.depth : this.#depth;
    this.#captured.add(keyOf({ size, depth }));
    return depth;
  }

  /** Takes every pass in turn, with its time if it was a step that was timed. */
  learn(count: number, depth: number, outcomes: readonly Outcome[], milliseconds?: number): void {
    this.#acceptance.age();
    for (const { offered, accepted } of outcomes) this.#acceptance.add(offered, accepted);
    this.#times.add({ size: padToBucket(Math.max(count, 1), this.#sizes), depth }, milliseconds);
  }

  #mayStartTrial(shape: StepShape, loss: number): void {
    const isNew = !this.#captured.has(keyOf(shape));
    const steps = TRIAL_STEPS + (isNew ? UNTIMED_STEPS : 0);
    this.#credit += TRIAL_SHARE;
    if (this.#credit < LEAST_PRICE + steps * loss + (isNew ? CAPTURE_PRICE : 0)) return;
    this.#credit = 0;
    this.#trial = { depth: shape.depth, stepsLeft: steps, isDeeper: shape.depth > this.#depth };
  }
}
