import { padToBucket } from "@warpfuse/core";
import { Acceptance } from "./Acceptance.ts";
import { type StepCosts, StepTimes } from "./StepTimes.ts";
import { depthsAt, keyOf, likelyShapes, type StepLimits, type StepShape, sizesUpTo } from "./stepShapes.ts";

/** Another depth must promise this much more, since a change wastes some drafts. */
const LEAST_GAIN = 1.015;

/** The share of the time that trials of a neighbouring depth may lose, and in steps the least that one is charged. */
const TRIAL_SHARE = 0.01;
const LEAST_PRICE = 0.3;

/** A trial's first step makes the drafts that its second verifies. */
const TRIAL_STEPS = 2;

/** A new shape's first steps load its kernels and capture its graph, and are not timed. */
const UNTIMED_STEPS = 2;

/** What one sequence's drafts came to in a pass. */
export interface Outcome {
  readonly offered: number;
  readonly accepted: number;
}

interface Option extends StepShape {
  /** The expected tokens for its time. */
  readonly rate: number;
  readonly isNew: boolean;
}

const bestOf = (options: readonly Option[]): Option => options.reduce((a, b) => (b.rate > a.rate ? b : a));

/**
 * Gives each pass the depth with the most expected tokens for its time. Now and then it tries a neighbouring depth,
 * since only that shows its time, and whether text that drafted badly has changed.
 */
export class DepthChooser {
  readonly #limits: StepLimits;
  readonly #sizes: readonly number[];
  readonly #acceptance: Acceptance;
  readonly #times: StepTimes;
  readonly #captureCost: number;
  readonly #captured: Set<string>;
  #depth = 0;
  /** In steps: what has been lost for want of a graph, and what trials may still lose. */
  #forgone = 0;
  #credit = 0;
  #trial = { depth: 0, stepsLeft: 0, isDeeper: true };

  constructor(limits: StepLimits, costs: StepCosts) {
    this.#limits = limits;
    this.#sizes = sizesUpTo(limits.requests);
    this.#acceptance = new Acceptance(limits.drafts);
    this.#times = new StepTimes(limits.hasDraftHead ? costs : { ...costs, draft: 0 });
    this.#captureCost = costs.capture;
    this.#captured = new Set(likelyShapes(limits).map(keyOf));
  }

  /** The depth of the next pass, for `count` sequences of which `offering` have drafts. */
  choose(count: number, offering: number): number {
    if (offering === 0) return 0;
    if (!this.#limits.choosesDepth) return this.#limits.drafts;
    const size = padToBucket(count, this.#sizes);
    const options = depthsAt(size, this.#limits).map((depth) => ({
      size,
      depth,
      rate: (count + offering * this.#acceptance.expected(depth)) / this.#times.of({ size, depth }),
      isNew: !this.#captured.has(keyOf({ size, depth })),
    }));
    const chosen = this.#settleOn(options);
    this.#depth = chosen.depth;
    if (chosen.isNew) this.#trial.stepsLeft = 0;
    else this.#mayStartTrial(options, chosen);
    const tried = this.#trial.stepsLeft-- > 0 ? options.find(({ depth }) => depth === this.#trial.depth) : undefined;
    this.#captured.add(keyOf(tried ?? chosen));
    return (tried ?? chosen).depth;
  }

  /** Takes every pass in turn, with its time if it was a step that was timed. */
  learn(count: number, depth: number, outcomes: readonly Outcome[], milliseconds?: number): void {
    this.#acceptance.age();
    for (const { offered, accepted } of outcomes) this.#acceptance.add(offered, accepted);
    this.#times.add({ size: padToBucket(Math.max(count, 1), this.#sizes), depth }, milliseconds);
  }

  /** A shape without a graph is taken only once doing without it has lost as much as its capture will. */
  #settleOn(options: readonly Option[]): Option {
    const ready = options.filter(({ isNew }) => !isNew);
    const present = ready.find(({ depth }) => depth === this.#depth);
    const bestReady = bestOf(ready);
    const kept = present && LEAST_GAIN * present.rate >= bestReady.rate ? present : bestReady;
    const best = bestOf(options);
    if (best.rate <= LEAST_GAIN * kept.rate) return kept;
    this.#forgone += 1 - kept.rate / best.rate;
    if (this.#forgone < this.#captureCost) return kept;
    this.#forgone = 0;
    return best;
  }

  #mayStartTrial(options: readonly Option[], chosen: Option): void {
    const at = options.indexOf(chosen);
    const toward = this.#trial.isDeeper ? -1 : 1;
    const { depth, rate, isNew } = options[at + toward] ?? options[at - toward];
    const steps = TRIAL_STEPS + (isNew ? UNTIMED_STEPS : 0);
    this.#credit += TRIAL_SHARE;
    if (this.#credit < LEAST_PRICE + steps * (1 - rate / chosen.rate) + (isNew ? this.#captureCost : 0)) return;
    this.#credit = 0;
    this.#trial = { depth, stepsLeft: steps, isDeeper: depth > chosen.depth };
  }
}
