export type { CodedMatrix, HostGemm } from "./CodedMatrix.ts";
export { finishSums } from "./finishSums.ts";
export { nibbleAt, packedPlaceOf } from "./nibbles.ts";
export { plainGemm } from "./plainGemm.ts";
export { simdGemm } from "./simdGemm.ts";
