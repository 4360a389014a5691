// Conversions between little-endian bytes and numbers. native/convert.cuh follows the same rules on the GPU.
import { show, unexpected } from "../expectations.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import { type ArrayOf, type DType, isFloat, itemBytes } from "./dtype.ts";
import { MINIFLOATS, type Minifloat, roundEven, widenBfloat16 } from "./Minifloat.ts";

export type Numbers = ArrayLike<number | bigint | boolean>;

const STORED_AS = {
  bool: Uint8Array,
  uint8: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  float8_e4m3fn: Uint8Array,
  float8_e5m2: Uint8Array,
  float8_e8m0fnu: Uint8Array,
} as const;

type Elements = { [index: number]: number | bigint; readonly length: number };

function elementsOf(bytes: Uint8Array, dtype: DType): Elements {
  return new STORED_AS[dtype](bytes.buffer as ArrayBuffer, bytes.byteOffset, bytes.length / itemBytes(dtype));
}

function minifloatOf(dtype: DType): Minifloat | undefined {
  return (MINIFLOATS as Partial<Record<DType, Minifloat>>)[dtype];
}

/** An integer dtype holds `least <= value < end`. */
function rangeOf(dtype: DType): { least: number; end: number } {
  const count = 2 ** (8 * itemBytes(dtype));
  return dtype === "uint8" ? { least: 0, end: count } : { least: -count / 2, end: count / 2 };
}

/** The values that `bytes` hold. The result may share their memory. */
export function decode<D extends DType>(bytes: Uint8Array, dtype: D): ArrayOf<D> {
  const elements = elementsOf(bytes, dtype);
  if (dtype === "bool") return bytes.map((byte) => Number(byte !== 0)) as ArrayOf<D>;
  const table = minifloatOf(dtype)?.values;
  if (table === undefined) return elements as ArrayOf<D>;
  const values = new Float32Array(elements.length);
  for (let i = 0; i < values.length; i++) values[i] = table[elements[i] as number];
  return values as ArrayOf<D>;
}

/** The values that `bytes` hold, in memory of their own. */
export function decodeToDoubles(bytes: Uint8Array, dtype: DType): Float64Array {
  const table = minifloatOf(dtype)?.values;
  if (table === undefined) {
    const values = decode(bytes, dtype);
    return values instanceof BigInt64Array ? Float64Array.from(values, Number) : new Float64Array(values);
  }
  const codes = elementsOf(bytes, dtype);
  const values = new Float64Array(codes.length);
  if (dtype === "bfloat16") widenBfloat16(codes as Uint16Array, values);
  else for (let i = 0; i < values.length; i++) values[i] = table[codes[i] as number];
  return values;
}

/** Rounds floats to a float dtype, to nearest even. */
export function encodeFloats(values: Float32Array | Float64Array, dtype: DType, into: Uint8Array): void {
  const elements = elementsOf(into, dtype);
  const format = minifloatOf(dtype);
  if (format) format.encodeAll(values, elements as Uint8Array | Uint16Array);
  else (elements as Float32Array | Float64Array).set(values);
}

export function isFloatArray(values: Numbers): values is Float32Array | Float64Array {
  return values instanceof Float32Array || values instanceof Float64Array;
}

function encodeWith(values: Numbers, dtype: DType, toInteger: (value: number | bigint) => number | bigint): Uint8Array {
  const bytes = new Uint8Array(values.length * itemBytes(dtype));
  const elements = elementsOf(bytes, dtype);
  const format = minifloatOf(dtype);
  const isInteger = !isFloat(dtype);
  if (!isInteger && isFloatArray(values)) {
    encodeFloats(values, dtype, bytes);
    return bytes;
  }
  for (let i = 0; i < values.length; i++) {
    const given = values[i];
    if (typeof given !== "number" && typeof given !== "bigint" && typeof given !== "boolean") {
      throw unexpected(`value ${i}`, "a number (values are one flat list)", given);
    }
    const value = Number(given);
    if (format) elements[i] = format.encode(value);
    else if (!isInteger) elements[i] = value;
    else if (dtype === "bool") elements[i] = Number(value !== 0);
    else {
      const integer = toInteger(typeof given === "bigint" ? given : value);
      elements[i] = dtype === "int64" ? BigInt(integer) : Number(integer);
    }
  }
  return bytes;
}

/** Numbers from the host, rounded to nearest even. One that an integer dtype cannot hold is an error. */
export function encode(values: Numbers, dtype: DType): Uint8Array {
  const { least, end } = rangeOf(dtype);
  return encodeWith(values, dtype, (value) => {
    const integer = typeof value === "bigint" ? value : roundEven(value);
    if (integer >= least && integer < end) return integer;
    throw new WarpfuseError("ERR_ARGUMENT", `${dtype} cannot hold ${show(value)}`);
  });
}

/** A cast. To an integer dtype, floats go toward zero and clamp, NaN gives 0, and integers keep their low bits. */
export function convert(bytes: Uint8Array, from: DType, to: DType): Uint8Array {
  if (from === to) return bytes;
  const { least, end } = rangeOf(to);
  const most = BigInt(end) - 1n;
  const wrap = (value: number | bigint): bigint => BigInt.asIntN(8 * itemBytes(to), BigInt(value));
  const clamp = (value: number | bigint): number | bigint =>
    value >= end ? most : Math.max(Math.trunc(Number(value)) || 0, least);
  return encodeWith(decode(bytes, from), to, isFloat(from) ? clamp : wrap);
}
