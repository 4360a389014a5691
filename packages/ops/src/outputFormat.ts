// The output stage that the fused operations share. native/output_format.cuh is its other half.
import { type DType, type Tensor, WarpfuseError } from "@warpfuse/core";
import { type HostTensor, oneOf, rotateRule, shapeError, type TensorSpec, writeInt8Rows } from "@warpfuse/core/kit";
import type { HalfDType } from "./floats.ts";

export interface OutputFormat {
  /** Gives INT8 with a scale for each row, as `quantizeInt8` does. Default: the activations' dtype. */
  readonly quantize?: "int8" | undefined;
  /** With `quantize`, applies ConvRot first, to runs of this many values: a power of 4, usually 256. */
  readonly rotate?: number | undefined;
}

/** A result in the format that `quantize` asks for: `data` is `[T, columns]`, and `scale` is `[T]`. */
export type Formatted<D extends HalfDType = HalfDType, Q = OutputFormat["quantize"]> = Q extends "int8"
  ? { readonly data: Tensor<"int8">; readonly scale: Tensor<"float32"> }
  : { readonly data: Tensor<D>; readonly scale?: undefined };

export const formatRules = { quantize: oneOf(undefined, "int8"), rotate: rotateRule };

export function formattedSpecs(
  dtype: DType,
  [rows, columns]: readonly number[],
  { quantize, rotate }: OutputFormat,
): Record<string, TensorSpec> {
  if (rotate && !quantize) throw new WarpfuseError("ERR_ARGUMENT", "rotate needs quantize");
  if (rotate && columns % rotate !== 0)
    throw shapeError(`rotate is ${rotate}, which does not divide ${columns} columns`);
  const data = { dtype: quantize ?? dtype, shape: [rows, columns] };
  return quantize ? { data, scale: { dtype: "float32", shape: [rows] } } : { data };
}

export function writeFormatted(
  values: Float64Array,
  results: Readonly<Record<string, HostTensor>>,
  { quantize, rotate }: OutputFormat,
): void {
  if (quantize) writeInt8Rows(values, results, rotate);
  else results.data.write(values);
}
