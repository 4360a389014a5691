export { checkGateAndResidual } from "./checkGateAndResidual.ts";
export {
  ACTIVATIONS,
  describeGemm,
  type Gemm,
  type GemmOperands,
  type GemmWeight,
  wholeVectors,
} from "./Gemm.ts";
export { type HopperConfig, hopperKnobs, type Tile } from "./hopperKnobs.ts";
export { isStreamed, mostClusters, planStreamed } from "./planStreamed.ts";
export { type HopperProgram, planTiles } from "./planTiles.ts";
export { planTransposedTiles } from "./planTransposedTiles.ts";
export {
  fewRowsLaunch,
  fewRowsWarps,
  fitsFewRows,
  portableTilesLaunch,
  portableTileWidth,
} from "./portableLaunches.ts";
