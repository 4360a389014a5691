export type { FloatDType } from "@warpfuse/core";
export { ROTATE_GROUPS } from "@warpfuse/core/kit";
export type { ConversionOptions, SkippedLayer } from "#checkpoint-kit";
export type { Int8Gemm, Int8GemmInputs, Int8GemmOptions } from "./gemm/contract.ts";
export { int8Gemm } from "./gemm/int8Gemm.ts";
export { type ForwardOptions, Int8Linear, type Int8Weights, quantizeLinear } from "./layer/Int8Linear.ts";
export { loadInt8Linear } from "./layer/loadInt8Linear.ts";
export { type QuantizeCheckpointOptions, type QuantizedLayer, quantizeCheckpoint } from "./layer/quantizeCheckpoint.ts";
export {
  type QuantizedInt8,
  type QuantizeInt8,
  type QuantizeInt8Inputs,
  type QuantizeInt8Options,
  quantizeInt8,
} from "./quantizeInt8.ts";
