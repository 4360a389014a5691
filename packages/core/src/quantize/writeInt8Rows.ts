import type { HostTensor } from "../cpu/HostTensor.ts";
import { roundEven } from "../dtypes/Minifloat.ts";
import { product } from "../tensor/Layout.ts";
import { convRot } from "./convRot.ts";

const SMALLEST_ROW = 2 ** -100;

/** The CPU's form of int8.cuh: writes `x`, after ConvRot, as INT8 `data` with one `scale` for each row. */
export function writeInt8Rows(x: Float64Array, results: Readonly<Record<string, HostTensor>>, rotate?: number): void {
  const values = convRot(new Float32Array(x), rotate);
  const depth = results.data.shape.at(-1) as number;
  const codes = new Int8Array(values.length);
  const scales = new Float32Array(product(results.scale.shape)).map((_, i) => {
    const row = values.subarray(i * depth, (i + 1) * depth);
    let largest = 0;
    for (let k = 0; k < depth; k++) largest = Math.max(largest, Math.abs(row[k]));
    if (!Number.isFinite(largest)) return NaN;
    if (largest < SMALLEST_ROW) return 0;
    const factor = Math.fround(1 / Math.fround(largest / 127));
    for (let k = 0; k < depth; k++) codes[i * depth + k] = roundEven(Math.fround(row[k] * factor));
    return largest / 127;
  });
  results.data.writeBytes(codes);
  results.scale.write(scales);
}
