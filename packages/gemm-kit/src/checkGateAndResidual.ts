import { WarpfuseError } from "@warpfuse/core";
import type { TensorSpec } from "@warpfuse/core/kit";
import { expectDims, expectSameDType } from "@warpfuse/core/kit";

/** For a product whose epilogue gives `residual + gate * y`. */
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
