// The shapes that a decoding step can have. Each needs a graph of its own.
import type { Drafting } from "../models/Drafting.ts";

export interface StepShape {
  /** Its sequences, with padding. */
  readonly size: number;
  /** The drafts that each of them verifies. */
  readonly depth: number;
}

export const keyOf = ({ size, depth }: StepShape): string => `${size} ${depth}`;

export interface StepLimits extends Drafting {
  readonly requests: number;
}

/** The depths that the engine chooses from. Neighbours above 3 differ too little to be worth a graph each. */
const DEPTHS = [0, 1, 2, 3, 5, 7];

/** A full batch is bound by arithmetic, and gains nothing from more rows a request than these. */
const ROWS_OF_FULL_BATCH = 4;

/** The batch sizes. A padded row reads no states or keys, and costs only its share of the GEMMs. */
export function sizesUpTo(most: number): number[] {
  const sizes = [1, 2, 3, 4, 6, 8, 12, 16];
  for (let size = 24; size < most; size += size < 64 ? 8 : 32) sizes.push(size);
  return [...sizes.filter((it) => it < most), most];
}

/** The most rows of a step. */
function stepRowsOf({ requests, drafts, choosesDepth }: StepLimits): number {
  return choosesDepth ? Math.max(requests * ROWS_OF_FULL_BATCH, drafts + 1) : requests * (drafts + 1);
}

/** The most rows of logits that a pass samples from. Prompts may end in it beside the deepest of smaller steps. */
export function sampledRowsUpTo(limits: StepLimits): number {
  return stepRowsOf(limits) + (limits.choosesDepth ? limits.requests : 0);
}

/** The depths that a batch size may have, rising. */
export function depthsAt(size: number, limits: StepLimits): number[] {
  return limits.choosesDepth ? DEPTHS.filter((depth) => size * (depth + 1) <= stepRowsOf(limits)) : [limits.drafts];
}

function likelyDepths(size: number, limits: StepLimits): number[] {
  if (!limits.hasDraftHead) return [0];
  const depths = depthsAt(size, limits);
  return depths.filter((depth) => depth === ROWS_OF_FULL_BATCH - 1 || depth === depths.at(-1));
}

/** The shapes to capture before the first request, the largest first. */
export function likelyShapes(limits: StepLimits): StepShape[] {
  return sizesUpTo(limits.requests)
    .flatMap((size) => likelyDepths(size, limits).map((depth) => ({ size, depth })))
    .sort((a, b) => b.size * (b.depth + 1) - a.size * (a.depth + 1));
}
