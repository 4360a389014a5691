import { itemBytes } from "../dtypes/dtype.ts";
import type { Operand } from "./Operand.ts";

/** The arguments of `cuTensorMapEncodeTiled`, from the innermost axis outward. */
export interface TensorMapFields {
  readonly itemBytes: number;
  readonly sizes: readonly number[];
  /** In bytes, without the innermost. */
  readonly strides: readonly number[];
  readonly box: readonly number[];
  /** Whether a miss in L2 fetches 256 bytes, and not 128. */
  readonly fetchesWide: boolean;
}

/** Fills a `CUtensorMap`. The operand is not empty, and its rows are dense and aligned to 16 bytes. */
export class TensorMap {
  readonly operand: Operand;
  readonly fields: TensorMapFields;

  /**
   * A box holds `box[i]` entries of each leading axis i, and `boxBytes` of the last, which is also the swizzle's width.
   * By default a miss fetches 256 bytes where rows are whole multiples of that.
   */
  constructor(operand: Operand, box: readonly number[], fetchesWide?: boolean, boxBytes: 16 | 32 | 64 | 128 = 128) {
    const { shape, strides, dtype } = operand;
    const item = itemBytes(dtype);
    // An axis of one entry may have any stride, but the encoder checks it all the same.
    const steps = box.map((_, axis) => (shape[axis] > 1 ? strides[axis] * item : 16));
    this.operand = operand;
    this.fields = {
      itemBytes: item,
      sizes: shape.toReversed(),
      strides: steps.toReversed(),
      box: [boxBytes / item, ...box.toReversed()],
      fetchesWide: fetchesWide ?? ((shape.at(-1) as number) * item) % 256 === 0,
    };
  }
}
