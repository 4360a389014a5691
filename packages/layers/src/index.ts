export type { FloatDType } from "@warpfuse/core";
// The table that Flux's block and MLA take.
export { type RopeScaling, type RopeTable, type RopeTableOptions, ropeTable } from "@warpfuse/ops";
export type { LinearFormat } from "#checkpoint-kit";
export { type AttendExtras, attend, checkedHeads, type Heads } from "./attend.ts";
export { byRowRanges } from "./byRowRanges.ts";
export { concat, split } from "./concat.ts";
export {
  type AttentionSizes,
  attentionRules,
  type GatedMlp,
  layerRules,
  type MlpSizes,
  normedBranch,
  normRules,
  type ResidualStream,
  swigluBranch,
} from "./decoderLayer.ts";
export { type DeltaNetBatch, type DeltaNetOptions, deltaNet } from "./deltaNet/deltaNet.ts";
export {
  type DeltaNetShard,
  type DeltaNetSizes,
  type DeltaNetVariant,
  type DeltaNetWeights,
  deltaNetRules,
  shardedDeltaNet,
} from "./deltaNet/deltaNetRules.ts";
export {
  type CommitInputs,
  canFuseGdn,
  createGdnPool,
  GdnPool,
  type GdnPoolOptions,
  type GdnPoolSizes,
  gdnPoolBytes,
} from "./deltaNet/GdnPool.ts";
export {
  type GatedDeltaNet,
  type GatedDeltaNetOptions,
  loadGatedDeltaNet,
  type PrefillInputs,
  type PrefillOptions,
  type VerifyInputs,
} from "./deltaNet/loadGatedDeltaNet.ts";
export type { Experts } from "./experts/Experts.ts";
export { type ExpertsMlp, expertsBranch } from "./experts/expertsBranch.ts";
export { type ExpertsShard, type ExpertsSizes, expertsRule } from "./experts/expertsRule.ts";
export { type FluxContext, type JointStream, jointBlock, type SingleBlock, singleBlock } from "./fluxBlocks.ts";
export { type FluxInputs, type FluxSingleBlock, loadFluxSingleBlock } from "./fluxSingleBlock.ts";
export type { Range } from "./formats/Range.ts";
export { type DeclaredFormat, declaredFormat, type WeightQuantization } from "./formats/table.ts";
export type { Activations, LowRank, Weights } from "./formats/WeightFormat.ts";
export { type ForwardOptions, LinearLayer, type QuantizeOptions } from "./LinearLayer.ts";
export type { Layer, LayerOptions, Ranks, ShardedOptions } from "./layerOptions.ts";
export { loadMla, type Mla, type MlaCache, type MlaInputs, type MlaOptions } from "./mla.ts";
export { checkWeights } from "./weights/checkWeights.ts";
export { type LoadWeightsOptions, loadedBytes, loadWeights } from "./weights/loadWeights.ts";
export { type Room, roomOn } from "./weights/roomOn.ts";
export type { StoredFormats } from "./weights/storedFormats.ts";
export { fileWeights, type WeightHeader, type WeightSource } from "./weights/WeightSource.ts";
export {
  columnShare,
  type ExpertsRule,
  type Loaded,
  ProjectionRule,
  type ProjectionRuleOptions,
  rangeOfHeads,
  rowShare,
  rulesOf,
  type Share,
  TensorRule,
  tensorsOf,
  type WeightRule,
  type WeightTable,
} from "./weights/WeightTable.ts";
