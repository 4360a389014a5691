import type { DType } from "../dtypes/dtype.ts";

/** One tensor of a file, as its header describes it. */
export interface TensorEntry {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: readonly number[];
  /** The file that holds its bytes. */
  readonly path: string;
  readonly byteOffset: number;
  readonly byteLength: number;
  readonly isBigEndian?: boolean;
  readonly isColumnMajor?: boolean;
}

export interface TensorListing {
  readonly entries: readonly TensorEntry[];
  readonly metadata: Readonly<Record<string, string>>;
}
