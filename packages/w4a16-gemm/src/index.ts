export { columnOrder } from "./columnOrder.ts";
export type { ActivationDType, W4a16Gemm, W4a16GemmInputs, W4a16GemmOptions } from "./contract.ts";
export type { PackedW4, ScaleDType } from "./packedWeight.ts";
export { type PackW4Inputs, type PackW4Options, packW4 } from "./packW4.ts";
export {
  type Int4Layer,
  type QuantizeCheckpointInt4Options,
  quantizeCheckpointInt4,
} from "./quantizeCheckpointInt4.ts";
export {
  type QuantizedW4,
  type QuantizeW4,
  type QuantizeW4Inputs,
  type QuantizeW4Options,
  quantizeW4,
} from "./quantizeW4.ts";
export { type CheckpointLayout, unpackW4 } from "./repack.ts";
export { w4a16Gemm } from "./w4a16Gemm.ts";
