// The draft log's layout, which native/deferred.cu explains.
import { ceilDiv } from "@warpfuse/core/kit";

export const PART_VALUES = 64;
export const TAIL_FLOATS = 8;

export const MOST_STEPS = 4;

const entrySize = (keys: number): number => keys + PART_VALUES + TAIL_FLOATS;

/** The drafts that a log of this shape has room for. A shape that is no log's gives 1. */
export function stepsOf(log: readonly number[], keys: number): number {
  const steps = log[4] / entrySize(keys);
  return Number.isInteger(steps) && steps >= 1 && steps <= MOST_STEPS ? steps : 1;
}

/** The shape of `createDraftLog`'s result for a state of this shape, to size memory before it is allocated. */
export function draftLogShape<W>([pool, heads, keys, values]: readonly number[], width: W, steps = 1): (number | W)[] {
  return [pool, heads, ceilDiv(values, PART_VALUES), width, steps * entrySize(keys)];
}
