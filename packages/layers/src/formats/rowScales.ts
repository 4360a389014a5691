import type { Tensor } from "@warpfuse/core";
import { broadcast, expectDims } from "@warpfuse/core/kit";

/** A scale of `[N]`, `[N, 1]` or one value, as FP32 `[N]`. Use it in a scope. */
export function rowScales(scale: Tensor, rows: number): Tensor<"float32"> {
  if (scale.shape.some((it) => it !== 1))
    expectDims("a weightScale that is not of blocks", scale, scale.shape.length === 1 ? [rows] : [rows, 1]);
  const values = broadcast(scale, rows);
  return values.dtype === "float32" ? (values.contiguous() as Tensor<"float32">) : values.cast("float32");
}
