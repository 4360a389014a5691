export type { CodedMatrix, HostGemm } from "./CodedMatrix.ts";
export { finishSums, silu } from "./finishSums.ts";
export { nibbleAt, packedPlaceOf } from "./nibbles.ts";
export { dot, plainGemm } from "./plainGemm.ts";
export { SimdMatrix } from "./SimdMatrix.ts";
export { simdAttention, softmax } from "./simdAttention.ts";
export { simdGemm } from "./simdGemm.ts";
