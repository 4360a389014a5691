import { listed, show } from "../expectations.ts";
import { WarpfuseError } from "../WarpfuseError.ts";

/** In the order of `DType` in dtype.cuh. */
const ITEM_BYTES = {
  bool: 1,
  uint8: 1,
  int8: 1,
  int16: 2,
  int32: 4,
  int64: 8,
  float16: 2,
  bfloat16: 2,
  float32: 4,
  float64: 8,
  float8_e4m3fn: 1,
  float8_e5m2: 1,
  float8_e8m0fnu: 1,
} as const;

/** An element type, by PyTorch's name. */
export type DType = keyof typeof ITEM_BYTES;

export const DTYPES = Object.freeze(Object.keys(ITEM_BYTES)) as readonly DType[];

/** The dtypes that kernels take for weights, scales and results. */
export type FloatDType = "bfloat16" | "float16" | "float32";

export const FLOATS = ["bfloat16", "float16", "float32"] as const satisfies FloatDType[];

/** What `toArray` gives for a dtype. */
export type ArrayOf<D extends DType> = D extends "bool" | "uint8"
  ? Uint8Array
  : D extends "int8"
    ? Int8Array
    : D extends "int16"
      ? Int16Array
      : D extends "int32"
        ? Int32Array
        : D extends "int64"
          ? BigInt64Array
          : D extends "float64"
            ? Float64Array
            : Float32Array;

export function itemBytes(dtype: DType): number {
  return ITEM_BYTES[dtype];
}

export function isFloat(dtype: DType): boolean {
  return dtype.includes("float");
}

export function expectDType(value: unknown): DType {
  if (typeof value === "string" && Object.hasOwn(ITEM_BYTES, value)) return value as DType;
  throw new WarpfuseError("ERR_DTYPE", `dtype must be ${listed(DTYPES)}, but is ${show(value)}`);
}

/** The floats that a file may hold where a kernel takes one of `FLOATS`. */
export const STORED_FLOATS: readonly string[] = ["bfloat16", "float16", "float32", "float64"];
