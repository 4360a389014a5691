// The output stage that the fused operations share. native/output_format.cuh is its other half.
import { type DType, type Tensor, WarpfuseError } from "@warpfuse/core";
import {
  type HostTensor,
  oneOf,
  rotateRule,
  shapeError,
  type TensorSpec,
  writeFp8Rows,
  writeInt8Rows,
} from "@warpfuse/core/kit";
import type { HalfDType } from "./floats.ts";

export interface OutputFormat {
  /** Gives codes and scales, as `quantizeInt8` or `quantizeFp8` does. Default: the activations' dtype. */
  readonly quantize?: "int8" | "fp8" | undefined;
  /** With INT8, applies ConvRot first, to runs of this many values: a power of 4, usually 256. */
  readonly rotate?: number | undefined;
  /** With FP8, gives a scale for each run of this many columns. Default: one for each row. */
  readonly block?: 128 | undefined;
  /** With `quantize`, also gives the unquantised result, as `float`. */
  readonly keepFloat?: boolean | undefined;
}

/** A result in the format that `quantize` asks for: `data` is `[T, columns]`, and `scale` is `[T]` or `[T, blocks]`. */
export type Formatted<D extends HalfDType = HalfDType, Q = OutputFormat["quantize"]> = Q extends "int8" | "fp8"
  ? {
      readonly data: Tensor<Q extends "int8" ? "int8" : "float8_e4m3fn">;
      readonly scale: Tensor<"float32">;
      readonly float?: Tensor<D>;
    }
  : { readonly data: Tensor<D>; readonly scale?: undefined; readonly float?: undefined };

export const formatRules = {
  quantize: oneOf(undefined, "int8", "fp8"),
  rotate: rotateRule,
  block: oneOf(undefined, 128),
  keepFloat: oneOf(false, true),
};

/** Whether a value's code depends on the whole of its row. */
export function scalesRows({ quantize, block }: OutputFormat): boolean {
  return quantize !== undefined && !block;
}

export function formattedSpecs(
  dtype: DType,
  [rows, columns]: readonly number[],
  { quantize, rotate, block, keepFloat }: OutputFormat,
): Record<string, TensorSpec> {
  if (rotate && quantize !== "int8") throw new WarpfuseError("ERR_ARGUMENT", 'rotate needs quantize: "int8"');
  if (block && quantize !== "fp8") throw new WarpfuseError("ERR_ARGUMENT", 'block needs quantize: "fp8"');
  if (keepFloat && !quantize) throw new WarpfuseError("ERR_ARGUMENT", "keepFloat needs quantize");
  for (const [name, run] of Object.entries({ rotate, block })) {
    if (run && columns % run !== 0) throw shapeError(`${name} is ${run}, which does not divide ${columns} columns`);
  }
  const floats = { dtype, shape: [rows, columns] };
  if (!quantize) return { data: floats };
  return {
    data: { ...floats, dtype: quantize === "fp8" ? "float8_e4m3fn" : "int8" },
    scale: { dtype: "float32", shape: block ? [rows, columns / block] : [rows] },
    ...(keepFloat && { float: floats }),
  };
}

export function writeFormatted(
  values: Float64Array,
  results: Readonly<Record<string, HostTensor>>,
  { quantize, rotate, block }: OutputFormat,
): void {
  (quantize ? results.float : results.data)?.write(values);
  if (quantize === "int8") writeInt8Rows(values, results, rotate);
  if (quantize === "fp8") writeFp8Rows(values, results, block);
}
