import { MINIFLOATS } from "@warpfuse/core/kit";
import type { CodedMatrix } from "./CodedMatrix.ts";
import { nibbleAt, packedPlaceOf } from "./nibbles.ts";

const E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6, -0, -0.5, -1, -1.5, -2, -3, -4, -6];

function valueAt({ format, bytes }: CodedMatrix): (index: number) => number {
  if (format === "int8") return (i) => (bytes[i] << 24) >> 24;
  if (format === "int4") return (i) => (bytes[Math.floor(i / 2)] << (i % 2 ? 24 : 28)) >> 28;
  if (format === "packedInt4") return (i) => nibbleAt(bytes, packedPlaceOf(i)) - 8;
  if (format === "packedE2m1") return (i) => E2M1[nibbleAt(bytes, packedPlaceOf(i))];
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  if (format === "float32") return (i) => view.getFloat32(4 * i, true);
  const { values } = MINIFLOATS[format];
  return format === "float8_e4m3fn" ? (i) => values[bytes[i]] : (i) => values[view.getUint16(2 * i, true)];
}

function readRow(matrix: CodedMatrix, row: number, into: Float64Array): Float64Array {
  const { depth, scales } = matrix;
  const value = valueAt(matrix);
  for (let k = 0; k < depth; k++) into[k] = value(row * depth + k);
  if (!scales) return into;
  const firstScale = Math.floor(row / scales.height) * Math.ceil(depth / scales.width);
  for (let k = 0; k < depth; k++) {
    const block = firstScale + Math.floor(k / scales.width);
    into[k] = (into[k] - (scales.zeros?.[block] ?? 0)) * scales.values[block];
  }
  return into;
}

export function dot(x: Float64Array, y: Float64Array): number {
  let sum = 0;
  for (let k = 0; k < x.length; k++) sum += x[k] * y[k];
  return sum;
}

/** `a @ weight.T` in FP64, which is exact for integers. */
export function plainGemm(a: CodedMatrix, weight: CodedMatrix): Float64Array {
  const rows = Array.from({ length: a.rows }, (_, row) => readRow(a, row, new Float64Array(a.depth)));
  const weightRow = new Float64Array(weight.depth);
  const out = new Float64Array(a.rows * weight.rows);
  for (let column = 0; column < weight.rows; column++) {
    readRow(weight, column, weightRow);
    for (let row = 0; row < a.rows; row++) out[row * weight.rows + column] = dot(rows[row], weightRow);
  }
  return out;
}
