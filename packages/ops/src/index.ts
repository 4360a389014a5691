export type { FloatDType } from "@warpfuse/core";
export { type AddRmsNorm, type AddRmsNormInputs, type AddRmsNormOptions, addRmsNorm } from "./addRmsNorm.ts";
export type { FusedOp, FusedOptions } from "./defineFusedOp.ts";
export { adaLayerNorm, type GeluOptions, gelu } from "./diffusionOps.ts";
export { type Acceptance, type AcceptDrafts, type AcceptDraftsInputs, acceptDrafts } from "./drafts/acceptDrafts.ts";
export { type CopyRows, type CopyRowsInputs, copyRows } from "./drafts/copyRows.ts";
export {
  type Places,
  type PlaceTokens,
  type PlaceTokensInputs,
  type PlaceTokensOptions,
  placeTokens,
} from "./drafts/placeTokens.ts";
export { type RescoreLogits, type RescoreLogitsInputs, rescoreLogits } from "./drafts/rescoreLogits.ts";
export { type Embedding, type EmbeddingInputs, type EmbeddingOptions, embedding } from "./embedding.ts";
export { type EulerStep, type EulerStepInputs, type EulerStepOptions, eulerStep } from "./eulerStep.ts";
export type { HalfDType } from "./floats.ts";
export { NORM_GATE_SIZES, normGate, sigmoidGate, swiglu } from "./gates.ts";
export { type GroupNorm, type GroupNormInputs, type GroupNormOptions, groupNorm } from "./groupNorm.ts";
export type { NormOptions, OffsetNormOptions } from "./norms.ts";
export type { Formatted, OutputFormat } from "./outputFormat.ts";
export { type PixelNorm, type PixelNormInputs, type PixelNormOptions, pixelNorm } from "./pixelNorm.ts";
export { type RopeScaling, type RopeStretch, readRopeScaling } from "./readRopeScaling.ts";
export { type RopeOptions, rope } from "./rope.ts";
export { type RopeAppend, type RopeAppendInputs, type RopeAppendOptions, ropeAppend } from "./ropeAppend.ts";
export { type RopeTable, type RopeTableOptions, ropeTable } from "./ropeTable.ts";
export {
  erfGelu,
  geglu,
  layerNorm,
  modulatedLayerNorm,
  quickGelu,
  type RowOp,
  rmsNorm,
  type ScaledAddOptions,
  scaledAdd,
  silu,
  tanh,
} from "./rowOps.ts";
export {
  type Likelihoods,
  type LogProbabilities,
  type LogProbabilitiesInputs,
  type LogProbabilitiesOptions,
  logProbabilities,
} from "./sampling/logProbabilities.ts";
export { type ResetCounts, type ResetCountsInputs, resetCounts } from "./sampling/resetCounts.ts";
export { type Sample, type SampleInputs, sample } from "./sampling/sample.ts";
export { type SamplingSettings, samplingSettings } from "./sampling/samplingSettings.ts";
export { type Softmax, type SoftmaxOptions, softmax } from "./softmax.ts";
