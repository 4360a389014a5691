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

/** A valid tensor that no `Tensor` can hold. It is an error only for whoever asks for its values. */
export interface UnreadableEntry extends Omit<TensorEntry, "dtype"> {
  /** As the file spells it, such as "F4". */
  readonly dtype: string;
  readonly problem: string;
}

export interface TensorListing {
  readonly entries: readonly TensorEntry[];
  /** The tensors that cannot be loaded, if there are any. */
  readonly unreadable?: readonly UnreadableEntry[];
  readonly metadata: Readonly<Record<string, string>>;
}
