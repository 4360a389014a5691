export { type GdnChunked, type GdnChunkedInputs, type GdnChunkedOptions, gdnChunked } from "./chunked/gdnChunked.ts";
export {
  type ConvCommit,
  type ConvCommitInputs,
  type ConvCommitOptions,
  convCommit,
  type GdnCommitSnapshot,
  type GdnCommitSnapshotInputs,
  gdnCommitSnapshot,
} from "./commits.ts";
export {
  type ConvOp,
  type ConvPrefillInputs,
  type ConvTokens,
  type ConvVerifyInputs,
  convPrefill,
  convVerify,
} from "./conv.ts";
export { type GatedRmsNorm, type GatedRmsNormInputs, type GatedRmsNormOptions, gatedRmsNorm } from "./gatedRmsNorm.ts";
export type {
  ActivationDType,
  GdnCommit,
  GdnCommitInputs,
  GdnDeferredInputs,
  GdnLogOptions,
  GdnOp,
  GdnOptions,
  GdnPrefillInputs,
  GdnState,
  GdnTokens,
  GdnVerifyInputs,
} from "./recurrence/contract.ts";
export { draftLogShape } from "./recurrence/draftLog.ts";
export { createDraftLog, gdnCommit, gdnPrefill, gdnVerify, gdnVerifyDeferred } from "./recurrence/operations.ts";
export type { Keeping } from "./sequences.ts";
export type {
  GdnStep,
  GdnStepCommit,
  GdnStepCommitInputs,
  GdnStepInputs,
  GdnStepOptions,
  GdnStepResult,
} from "./step/contract.ts";
export { createStepLog, gdnStep, gdnStepCommit } from "./step/operations.ts";
export { STEP_LIMITS, stepLogShape } from "./step/stepLog.ts";
