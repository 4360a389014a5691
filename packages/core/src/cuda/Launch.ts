import type { Operand } from "./Operand.ts";
import type { TensorMap } from "./TensorMap.ts";

/**
 * The value of a member of a kernel's parameter struct. An operand fills a pointer or a `View`; `null` leaves zeros.
 */
export type Param = number | bigint | boolean | null | Operand | TensorMap | readonly Param[] | Params;

export interface Params {
  readonly [member: string]: Param;
}

/** A grid for a kernel that loops over its work: `waves` times the blocks that fit on the device at once. */
export interface ResidentGrid {
  readonly waves: number;
  readonly atMost: number;
}

/** One kernel launch, as data. */
export interface Launch {
  /** The name given to `addKernel`. */
  readonly kernel: string;
  readonly grid: readonly [x: number, y?: number, z?: number] | ResidentGrid;
  /** Default: as registered. */
  readonly threads?: number;
  /** Default: as registered. */
  readonly sharedBytes?: number;
  readonly clusterSize?: number;
  readonly params: Params;
}

/** Fills a `Divisor` (view.cuh). */
export function divisor(value: number): Params {
  return { value, reciprocal: (2n ** 64n - 1n) / BigInt(Math.max(value, 1)) };
}

/**
 * Short blocks stream best: one wave of looping blocks is 20% slower, four waves 5% (H100; `warpfuse bench geluCat`).
 */
const STREAMING_WAVES = 64;

/** The grid of a memory-bound kernel whose threads take one of `count` items at a time. */
export function streamingGrid(count: number, threads: number, waves = STREAMING_WAVES): ResidentGrid {
  return { waves, atMost: ceilDiv(count, threads) };
}

export function ceilDiv(dividend: number, by: number): number {
  return Math.ceil(dividend / by);
}

export function roundUp(value: number, multiple: number): number {
  return ceilDiv(value, multiple) * multiple;
}
