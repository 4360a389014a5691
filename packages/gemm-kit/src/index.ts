export { checkGateAndResidual } from "./checkGateAndResidual.ts";
export type { CodedMatrix, HostGemm } from "./cpu/CodedMatrix.ts";
export { finishSums } from "./cpu/finishSums.ts";
export { nibbleAt, packedPlaceOf } from "./cpu/nibbles.ts";
export { plainGemm } from "./cpu/plainGemm.ts";
export { simdGemm } from "./cpu/simdGemm.ts";
export {
  ACTIVATIONS,
  describeGemm,
  type Gemm,
  type GemmOperands,
  type GemmWeight,
  wholeVectors,
} from "./Gemm.ts";
export { type HopperConfig, hopperKnobs, type Tile } from "./hopperKnobs.ts";
export { isStreamed, planStreamed } from "./planStreamed.ts";
export { type HopperProgram, planTiles } from "./planTiles.ts";
export { planTransposedTiles } from "./planTransposedTiles.ts";
export {
  fewRowsLaunch,
  fewRowsWarps,
  fitsFewRows,
  portableTilesLaunch,
  portableTileWidth,
} from "./portableLaunches.ts";
