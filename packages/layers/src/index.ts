export type { FloatDType } from "@warpfuse/core";
export {
  modulatedLayerNorm,
  type NormOptions,
  type RopeScaling,
  type RopeTable,
  type RopeTableOptions,
  type RowOp,
  rmsNorm,
  rope,
  ropeTable,
  scaledAdd,
  silu,
} from "@warpfuse/ops";
export { split } from "./concat.ts";
export {
  type AttentionSizes,
  attentionRules,
  type GatedMlp,
  layerRules,
  type MlpSizes,
  normedBranch,
  type ResidualStream,
  swigluBranch,
} from "./decoderLayer.ts";
export { type FluxContext, type JointStream, jointBlock, type SingleBlock, singleBlock } from "./fluxBlocks.ts";
export { type FluxInputs, type FluxSingleBlock, type HalfDType, loadFluxSingleBlock } from "./fluxSingleBlock.ts";
export { type CommitInputs, createGdnPool, GdnPool, type GdnPoolOptions, type GdnPoolSizes } from "./GdnPool.ts";
export {
  type GatedDeltaNet,
  type GatedDeltaNetOptions,
  loadGatedDeltaNet,
  type PrefillInputs,
  type PrefillOptions,
  type VerifyInputs,
} from "./gatedDeltaNet.ts";
export type { Stretch, Weights } from "./linearWeights.ts";
export type { Layer, LayerOptions, Ranks, ShardedOptions } from "./loadLayer.ts";
export { loadMla, type Mla, type MlaCache, type MlaInputs, type MlaOptions } from "./mla.ts";
export { type Linear, type LinearInputs, linear } from "./ops/linear.ts";
export { type ForwardOptions, Projection, Projection as LinearLayer, type QuantizeOptions } from "./Projection.ts";
export type { Activations, WeightQuantization } from "./products.ts";
export { checkWeights } from "./weights/checkWeights.ts";
export { type LoadWeightsOptions, loadedBytes, loadWeights } from "./weights/loadWeights.ts";
export { type Room, roomOn } from "./weights/roomOn.ts";
export type { StoredFormats } from "./weights/storedFormats.ts";
export { fileWeights, type WeightHeader, type WeightSource } from "./weights/WeightSource.ts";
export {
  type Loaded,
  ProjectionRule,
  type ProjectionRuleOptions,
  type Share,
  TensorRule,
  tensorsOf,
  type WeightRule,
  type WeightTable,
} from "./weights/WeightTable.ts";
