export {
  type Fp8Layer,
  type QuantizeCheckpointFp8Options,
  quantizeCheckpointFp8,
} from "./checkpoint/quantizeCheckpointFp8.ts";
export type { FloatGemm, FloatGemmInputs, FloatGemmOptions, OperandDType } from "./contract.ts";
export { type Conv3x3, type Conv3x3Inputs, type Conv3x3Options, conv3x3 } from "./conv/conv3x3.ts";
export { floatGemm } from "./floatGemm.ts";
export {
  type QuantizedFp8,
  type QuantizeFp8,
  type QuantizeFp8Inputs,
  type QuantizeFp8Options,
  quantizeFp8,
} from "./quantizeFp8.ts";
export { type Fp8Weight, type QuantizeFp8WeightOptions, quantizeFp8Weight } from "./quantizeFp8Weight.ts";
export { type SwigluFp8, type SwigluFp8Inputs, type SwigluFp8Options, swigluFp8 } from "./swigluFp8.ts";
