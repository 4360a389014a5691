export { checkGateAndResidual, type EpilogueOptions, epilogueOptions, isByRows } from "./contract.ts";
export {
  ACTIVATIONS,
  describeGemm,
  type Gemm,
  wholeVectors,
} from "./Gemm.ts";
export { hopperKnobs, type Tile } from "./hopperKnobs.ts";
export { isStreamed, mostClusters, planStreamed } from "./planStreamed.ts";
export { planTiles } from "./planTiles.ts";
export { planTransposedTiles } from "./planTransposedTiles.ts";
export {
  fewRowsLaunch,
  fewRowsWarps,
  fitsFewRows,
  portableTilesLaunch,
  portableTileWidth,
} from "./portableLaunches.ts";
