import type { Tensor } from "@warpfuse/core";
import { broadcast, type LinearFormat } from "@warpfuse/core/kit";
import type { Weights } from "./linearWeights.ts";

/** A checkpoint's codes and their scale as `Weights`, whose scales are FP32, for rows or blocks. Use it in a scope. */
export function storedWeights(weight: Tensor, scale: Tensor | undefined, format: LinearFormat): Weights {
  const { weightFormat, rotate, hasBlocks, weightOnly } = format;
  const values = scale?.cast("float32") ?? weight.device.tensor([1], [1], "float32");
  const weightScale = hasBlocks ? values : broadcast(values, weight.shape[0]).contiguous();
  const isInteger = weightFormat === "int8" || weightFormat === "int4";
  return { weight, weightScale, ...(isInteger ? { weightFormat, rotate } : { weightOnly }) };
}
