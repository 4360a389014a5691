import type { HostTensor } from "../cpu/HostTensor.ts";
import { MINIFLOATS } from "../dtypes/Minifloat.ts";
import { product } from "../tensor/Layout.ts";

/** The side of a block of FP8 values that share a scale. */
export const SCALE_BLOCK = 128;

const LARGEST_CODE = 448;
const SMALLEST_RUN = 2 ** -100;

/** The CPU's form of `Fp8Scale` in e4m3.cuh: fills `codes`, which start as zeros, and gives the values' one scale. */
export function encodeFp8(values: Float64Array, codes: Uint8Array): number {
  let largest = 0;
  for (let i = 0; i < values.length; i++) largest = Math.max(largest, Math.abs(Math.fround(values[i])));
  if (!Number.isFinite(largest)) return NaN;
  if (largest < SMALLEST_RUN) return 0;
  const factor = Math.fround(LARGEST_CODE / largest);
  const scaled = new Float32Array(values);
  for (let i = 0; i < scaled.length; i++) scaled[i] *= factor;
  MINIFLOATS.float8_e4m3fn.encodeAll(scaled, codes);
  return largest / LARGEST_CODE;
}

/** Writes `x` as E4M3 `data`, with one `scale` for each row, or for each `block` values. */
export function writeFp8Rows(x: Float64Array, results: Readonly<Record<string, HostTensor>>, block?: number): void {
  const codes = new Uint8Array(x.length);
  const run = block ?? (results.data.shape.at(-1) as number);
  const scales = new Float32Array(product(results.scale.shape)).map((_, i) =>
    encodeFp8(x.subarray(i * run, (i + 1) * run), codes.subarray(i * run, (i + 1) * run)),
  );
  results.data.writeBytes(codes);
  results.scale.write(scales);
}
