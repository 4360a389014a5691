// What the GEMMs' contracts have in common.
import { type FloatDType, WarpfuseError } from "@warpfuse/core";
import {
  expectDims,
  expectSameDType,
  FLOATS,
  type OptionRules,
  oneOf,
  product,
  sameShape,
  type TensorSpec,
} from "@warpfuse/core/kit";
import { ACTIVATIONS } from "./Gemm.ts";

export interface EpilogueOptions {
  readonly outDtype: FloatDType | undefined;
  readonly activation: (typeof ACTIVATIONS)[number];
}

export const epilogueOptions: OptionRules<EpilogueOptions> = {
  outDtype: oneOf(undefined, ...FLOATS),
  activation: oneOf(...ACTIVATIONS),
};

/** Whether a scale is `[rows]`, `[rows, 1]` or one value. */
export function isByRows({ shape }: TensorSpec, rows: number): boolean {
  return product(shape) === 1 || sameShape(shape, [rows]) || sameShape(shape, [rows, 1]);
}

/** For a GEMM whose epilogue gives `residual + gate * y`. */
export function checkGateAndResidual(
  { gate, residual }: Readonly<Record<"gate" | "residual", TensorSpec | undefined>>,
  out: TensorSpec,
  activation: string,
): void {
  if ((gate || residual) && activation !== "none") {
    throw new WarpfuseError("ERR_ARGUMENT", `gate and residual cannot be used with activation "${activation}"`);
  }
  expectDims("gate", gate, out.shape.slice(-1));
  expectDims("residual", residual, out.shape);
  expectSameDType({ "the result": out, residual });
}
