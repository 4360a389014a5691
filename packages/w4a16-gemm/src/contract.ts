import type { CommonOptions, FloatDType, OpMembers, Tensor } from "@warpfuse/core";
import { expectDims, FLOATS, type InputRules, type Inputs, shapeError, type TensorSpec } from "@warpfuse/core/kit";
import { checkGateAndResidual, type EpilogueOptions, epilogueOptions } from "#gemm-kit";
import type { knobs } from "./knobs.ts";
import { checkScales, type PackedW4, packedShape, SCALE_DTYPES } from "./packedWeight.ts";

export type ActivationDType = "bfloat16" | "float16";

/** With SwiGLU, the weight has the gate's rows, then up's. */
export interface W4a16GemmInputs<A extends ActivationDType = ActivationDType> extends PackedW4 {
  /** `[..., K]` */
  readonly a: Tensor<A>;
  /** `[N]` */
  readonly bias?: Tensor<FloatDType>;
  /** `[N]`. Only without an activation. */
  readonly gate?: Tensor<FloatDType>;
  /** Of the result's shape and dtype, and `out` may be this tensor. Only without an activation. */
  readonly residual?: Tensor<FloatDType>;
}

export interface W4a16GemmOptions<D extends FloatDType = FloatDType>
  extends CommonOptions<Tensor<NoInfer<D>>, typeof knobs> {
  /** Default: `a`'s dtype. */
  readonly outDtype?: D;
  /** `"gelu"` is the tanh form, and `"swiglu"` gives `silu(gate) * up`. Default: `"none"`. */
  readonly activation?: "none" | "swiglu" | "gelu";
}

export interface W4a16Gemm extends OpMembers<W4a16GemmInputs, W4a16GemmOptions> {
  <A extends ActivationDType, D extends FloatDType = A>(
    inputs: W4a16GemmInputs<A>,
    options?: W4a16GemmOptions<D>,
  ): Tensor<D>;
}

export type Options = EpilogueOptions;

export const inputs = {
  a: { dtypes: ["bfloat16", "float16"] },
  weight: { dtypes: ["uint8"] },
  scales: { dtypes: SCALE_DTYPES },
  zeros: { dtypes: ["uint8"], optional: true },
  rowScale: { dtypes: ["float32"], optional: true },
  order: { dtypes: ["int32"], optional: true },
  bias: { dtypes: FLOATS, optional: true },
  gate: { dtypes: FLOATS, optional: true },
  residual: { dtypes: FLOATS, optional: true },
} as const satisfies InputRules;

export const options = epilogueOptions;

export function check(specs: Inputs<typeof inputs, TensorSpec>, options: Options): { out: TensorSpec } {
  const { a, weight, scales, zeros, rowScale, order, bias } = specs;
  const { activation, outDtype = a.dtype } = options;
  const [rows, depth] = packedShape(weight);
  expectDims("a", a, [...a.shape.slice(0, -1), depth]);
  checkScales(scales, zeros !== undefined, [rows, depth]);
  expectDims("zeros", zeros, scales.shape);
  expectDims("rowScale", rowScale, [rows]);
  expectDims("order", order, [depth]);
  expectDims("bias", bias, [rows]);
  const isSwiglu = activation === "swiglu";
  if (isSwiglu && rows % 2 !== 0) throw shapeError(`SwiGLU needs an even number of weight rows, but N is ${rows}`);
  const out = { dtype: outDtype, shape: a.shape.with(-1, isSwiglu ? rows / 2 : rows) };
  checkGateAndResidual(specs, out, activation);
  return { out };
}
