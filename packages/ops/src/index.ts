export type { FloatDType } from "@warpfuse/core";
export { type RopeTable, type RopeTableOptions, rope, ropeTable } from "./rope.ts";
export { modulatedLayerNorm, type NormOptions, type RowOp, rmsNorm, scaledAdd, silu } from "./rowOps.ts";
