import type { DType } from "../dtypes/dtype.ts";
import { decode } from "../dtypes/numbers.ts";
import { showShape } from "../expectations.ts";
import { sameShape } from "../tensor/Layout.ts";
import type { Tensor } from "../tensor/Tensor.ts";

/** How closely a result must match. With nothing set: the same bits, except that any NaN equals any NaN. */
export interface Tolerance {
  /** Bounds `|got - want| / |want|` for each row of the last axis. */
  readonly rowError?: number;
  /** Bounds each element's error. */
  readonly absError?: number;
  /** With `rowError`: the share of values that may be other than the nearest BF16. */
  readonly flips?: number;
  /** The share of one-byte codes that may be one step off. */
  readonly steps?: number;
}

type Values = ArrayLike<number>;

function valuesOf(bytes: Uint8Array, dtype: DType): Values {
  const values = decode(bytes, dtype);
  return values instanceof BigInt64Array ? Float64Array.from(values, Number) : values;
}

function elementFault(got: Values, want: Values, { absError, steps = 0 }: Tolerance): string | undefined {
  let stepsLeft = Math.ceil(steps * want.length);
  for (let i = 0; i < want.length; i++) {
    if (Object.is(got[i], want[i])) continue;
    const error = Math.abs(got[i] - want[i]);
    if (absError !== undefined && Number.isFinite(error) && error <= absError + 1e-6 * Math.abs(want[i])) continue;
    if (error === 1 && stepsLeft-- > 0) continue;
    return `element ${i} is ${Object.is(got[i], -0) ? "-0" : got[i]}, expected ${want[i]}`;
  }
  return undefined;
}

function rowFault(got: Values, want: Values, width: number, { rowError = 0, flips }: Tolerance): string | undefined {
  let flipped = 0;
  for (let start = 0; start < want.length; start += width) {
    let error = 0;
    let size = 0;
    for (let i = start; i < start + width; i++) {
      const difference = Math.abs(got[i] - want[i]);
      error += difference ** 2;
      size += want[i] ** 2;
      if (flips !== undefined && difference > 2 ** (Math.floor(Math.log2(Math.abs(want[i]))) - 8)) flipped++;
    }
    if (Math.sqrt(error) <= rowError * Math.sqrt(size) + 1e-30) continue;
    return `row ${start / width} is off by ${Math.sqrt(error / size)}, allowed ${rowError}`;
  }
  return flipped > (flips ?? 0) * want.length
    ? `${flipped} of ${want.length} values are not the nearest BF16`
    : undefined;
}

/** How `got` differs from `want`, or undefined if it is within the tolerance. They may be on different devices. */
export async function mismatch(got: Tensor, want: Tensor, tolerance: Tolerance = {}): Promise<string | undefined> {
  if (!sameShape(got.shape, want.shape)) return `shape ${showShape(got.shape)}, expected ${showShape(want.shape)}`;
  const isExact = tolerance.rowError === undefined && tolerance.absError === undefined;
  if (isExact && got.dtype !== want.dtype) return `dtype ${got.dtype}, expected ${want.dtype}`;
  const asCodes = isExact && want.dtype.startsWith("float8") && tolerance.steps !== undefined;
  const [gotBytes, wantBytes] = await Promise.all([got.toBytes(), want.toBytes()]);
  if (isExact && Buffer.compare(gotBytes, wantBytes) === 0) return undefined;
  const gotValues = asCodes ? gotBytes : valuesOf(gotBytes, got.dtype);
  const wantValues = asCodes ? wantBytes : valuesOf(wantBytes, want.dtype);
  if (tolerance.rowError === undefined) return elementFault(gotValues, wantValues, tolerance);
  return rowFault(gotValues, wantValues, want.shape.at(-1) ?? 1, tolerance);
}

/** `|got - want| / |want|` over all elements. */
export async function relativeError(got: Tensor, want: Tensor): Promise<number> {
  const [gotValues, wantValues] = await Promise.all(
    [got, want].map(async (it) => valuesOf(await it.toBytes(), it.dtype)),
  );
  let error = 0;
  let size = 0;
  for (let i = 0; i < wantValues.length; i++) {
    error += (gotValues[i] - wantValues[i]) ** 2;
    size += wantValues[i] ** 2;
  }
  return Math.sqrt(error / size);
}
