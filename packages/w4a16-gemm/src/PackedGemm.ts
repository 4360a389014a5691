import { type Config, DTYPES } from "@warpfuse/core";
import { type Inputs, itemBytes, type Operand, type Params, type Planner } from "@warpfuse/core/kit";
import { describeGemm, type Gemm } from "#gemm-kit";
import type { Options, inputs as rules } from "./contract.ts";
import type { knobs } from "./knobs.ts";
import { CHUNK, groupOf, isInt4 } from "./packedWeight.ts";

export type W4Config = Config<typeof knobs>;

/** A four-bit GEMM, as every program sees it. */
export interface PackedGemm extends Gemm {
  /** The format and the activations' dtype, as in the kernels' names. */
  readonly format: string;
  /** Fills a `Weight` of formats.cuh. */
  readonly weight: Params;
}

/** For one scale a row: with this shift, every column is in group 0. */
const WHOLE_ROW_SHIFT = 31;

function formatOf({ a, scales, zeros }: Inputs<typeof rules, Operand>): string {
  if (!isInt4(scales)) return `e2m1.${a.dtype}`;
  return `${a.dtype === "bfloat16" && !zeros ? "symmetric" : "int4"}.${a.dtype}`;
}

function rowBytes(matrix: Operand | undefined): number {
  return matrix ? matrix.strides[0] * itemBytes(matrix.dtype) : 0;
}

/** `inputs.a` is in the weight's order already. */
export function describePackedGemm(
  inputs: Inputs<typeof rules, Operand>,
  out: Operand,
  { activation }: Options,
  planner: Planner,
): PackedGemm {
  const { a, rowScale, bias, gate, residual } = inputs;
  const codes = planner.matrix(inputs.weight);
  const scales = planner.matrix(inputs.scales, 1);
  const zeros = inputs.zeros && planner.matrix(inputs.zeros, 1);
  const weights = [{ weight: codes, scale: rowScale, bias }];
  const gemm = describeGemm({ a, weights, out, activation, gate, residual }, planner);
  const weight = {
    codes,
    scales,
    zeros: zeros ?? null,
    codeStride: rowBytes(codes),
    scaleStride: rowBytes(scales),
    zeroStride: rowBytes(zeros),
    chunks: gemm.depth / CHUNK,
    groupShift: scales.shape[1] === 1 ? WHOLE_ROW_SHIFT : Math.log2(groupOf(scales, gemm.depth) / 16),
    scaleType: DTYPES.indexOf(scales.dtype),
    upRows: gemm.isSwiglu ? gemm.weightRows / 2 : 0,
  };
  return { ...gemm, format: formatOf(inputs), weight };
}
