export type { FloatDType } from "@warpfuse/core";
export {
  modulatedLayerNorm,
  type NormOptions,
  type RopeTable,
  type RopeTableOptions,
  type RowOp,
  rmsNorm,
  rope,
  ropeTable,
  scaledAdd,
  silu,
} from "@warpfuse/ops";
export { type FluxInputs, type FluxSingleBlock, type HalfDType, loadFluxSingleBlock } from "./fluxSingleBlock.ts";
export { GdnPool, type GdnPoolOptions } from "./GdnPool.ts";
export {
  type GatedDeltaNet,
  type GatedDeltaNetOptions,
  loadGatedDeltaNet,
  type PrefillInputs,
  type VerifyInputs,
} from "./gatedDeltaNet.ts";
export type { Layer, LayerOptions, Ranks, ShardedOptions } from "./loadLayer.ts";
export { loadMla, type Mla, type MlaCache, type MlaInputs, type MlaOptions } from "./mla.ts";
export { type Linear, type LinearInputs, linear } from "./ops/linear.ts";
