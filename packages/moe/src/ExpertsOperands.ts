// What the programs' plans share. A pair is one choice of one token.
import type { Operand, Params, Planner } from "@warpfuse/core/kit";
import { type ExpertWeight, formatOf, scaleBlockOf } from "./ExpertWeight.ts";

/** A call's operands, with the rows of activations aligned. */
export interface ExpertsOperands {
  readonly x: Operand;
  readonly ids: Operand;
  readonly gateUp: ExpertWeight<Operand>;
  readonly down: ExpertWeight<Operand>;
  /** What the kernel that adds up a token's choices is given, but for their results. */
  readonly sum: Params;
}

type WeightParams = { readonly weight: Params & { readonly codes: Operand }; readonly rowScales: Operand | null };

/** What fills a format of formats.cuh, and the scales that are left to the epilogue. */
export function weightParams(weight: ExpertWeight<Operand>, planner: Planner): WeightParams {
  const codes = planner.alignedRows(weight.codes);
  if (!weight.scales) return { weight: { codes }, rowScales: null };
  const { height, width } = scaleBlockOf(weight);
  if (formatOf(weight) === "fp8") {
    const scales = planner.alignedRows(planner.cast(weight.scales, "float32"), 1);
    if (height > 1) return { weight: { codes, scales }, rowScales: null };
    return { weight: { codes, scales: null }, rowScales: scales.reshaped(scales.shape.slice(0, 2)) as Operand };
  }
  const scales = planner.alignedRows(weight.scales, 1);
  const zeros = weight.zeros ? planner.alignedRows(weight.zeros, 1) : null;
  return {
    weight: { codes, scales, zeros, groupShift: Math.ceil(Math.log2(width)) },
    rowScales: weight.rowScales ?? null,
  };
}
