// The layout of gdnStep's log, which native/step/block.cuh explains.
import type { TensorSpec } from "@warpfuse/core/kit";

/** What `gdnStep` takes: heads of up to this size, and filters of exactly this many taps. */
export const STEP_LIMITS = { headSize: 128, taps: 4 } as const;

export const ENTRIES = 16;
export const HEADER_FLOATS = 32;
export const SETTLED_AT = ENTRIES;
export const DRAFTED_AT = ENTRIES + 1;

export const entryFloats = (keys: number, values: number): number => keys / 2 + values;

/** Where an entry has its key's element `i`. */
export const keyOrder = (i: number): number => (i & ~14) | ((i & 2) << 2) | ((i & 12) >> 1);

/** The shape of `createStepLog`'s result for a state of this shape, to size memory before it is allocated. */
export function stepLogShape([pool, heads, keys, values]: readonly number[]): number[] {
  return [pool, heads, HEADER_FLOATS + ENTRIES * entryFloats(keys, values)];
}

/** A draft log has five axes. */
export const isStepLog = (log: TensorSpec | undefined): boolean => log?.shape.length === 3;
