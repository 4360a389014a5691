import type { DType } from "../dtypes/dtype.ts";

export interface RandnOptions {
  /** The same seed gives the same values. Default: a new seed on each call. */
  readonly seed?: number;
  /** The standard deviation. Default: 1. */
  readonly std?: number;
}

export interface ForeignMemory<D extends DType> {
  readonly pointer: bigint;
  readonly shape: readonly number[];
  /** In elements. Default: row-major. */
  readonly strides?: readonly number[];
  readonly dtype: D;
  /** Called once, after the last view is disposed and the work queued on it has ended. */
  readonly release?: () => void;
}
