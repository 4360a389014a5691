import type { FloatDType, OpMembers, Results, Tensor } from "@warpfuse/core";
import type { TensorSpec } from "@warpfuse/core/kit";
import { defineFusedOp, type FusedOptions } from "./defineFusedOp.ts";
import { FLOAT, HALF, type HalfDType } from "./floats.ts";
import { normaliseRuns, type OffsetNormOptions, offsetNormRules } from "./norms.ts";
import type { Formatted, OutputFormat } from "./outputFormat.ts";

export interface AddRmsNormInputs<D extends HalfDType = HalfDType> {
  /** `[T, H]` */
  readonly x: Tensor<D>;
  /** `[T, H]`. `sum` may be written over it. */
  readonly residual?: Tensor<D> | undefined;
  /** `[H]` */
  readonly weight: Tensor<FloatDType>;
}

export type AddRmsNormOptions = OffsetNormOptions & FusedOptions<Formatted & { readonly sum: Tensor<HalfDType> }>;

export interface AddRmsNorm extends OpMembers<AddRmsNormInputs, AddRmsNormOptions> {
  <D extends HalfDType, Q extends OutputFormat["quantize"] = undefined>(
    inputs: AddRmsNormInputs<D> & { readonly residual: Tensor<D> },
    options?: AddRmsNormOptions & { readonly quantize?: Q },
  ): Results<Formatted<D, Q> & { readonly sum: Tensor<D> }>;
  <D extends HalfDType, Q extends OutputFormat["quantize"] = undefined>(
    inputs: AddRmsNormInputs<D>,
    options?: AddRmsNormOptions & { readonly quantize?: Q },
  ): Results<Formatted<D, Q> & { readonly sum?: Tensor<D> }>;
}

/** `sum = x + residual`, rounded to their dtype, and `data = sum / rms(sum) * (weightOffset + weight)`. */
export const addRmsNorm: AddRmsNorm = defineFusedOp({
  name: "addRmsNorm",
  inputs: { x: HALF, residual: { ...HALF, optional: true }, weight: FLOAT },
  operands: ["x", "residual"],
  axes: ["T", "H"],
  options: offsetNormRules,
  sumsRow: true,
  inPlace: { sum: "residual" },
  check: ({ x, residual }): Record<string, TensorSpec> => (residual ? { sum: { dtype: x.dtype, shape: x.shape } } : {}),
  compute({ inputs: { x, residual, weight }, results: { sum }, options }) {
    if (residual) {
      const values = x.read();
      const added = residual.read();
      for (let i = 0; i < values.length; i++) values[i] += added[i];
      sum.write(values);
    }
    return normaliseRuns((sum ?? x).read(), weight.read(), options.eps, options.weightOffset);
  },
});
