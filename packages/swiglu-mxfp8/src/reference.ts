import { type Call, type HostTensor, type InputRules, MINIFLOATS, powerOfTwo, product } from "@warpfuse/core/kit";
import type { Options } from "./contract.ts";
import { asMatrix, BLOCK, scaleIndexer } from "./scales.ts";

type HostCall = Call<InputRules, Options, HostTensor>;

const f32 = Math.fround;
const { bfloat16, float8_e4m3fn: e4m3 } = MINIFLOATS;
const NAN_SCALE = 255;
const NAN_CODE = 0x7f;

function scaleFor(largest: number, { rounding }: Options): number {
  if (!Number.isFinite(largest)) return NAN_SCALE;
  const [bits] = new Uint32Array(Float32Array.of(largest).buffer);
  return Math.max(((bits + (rounding === "rceil" ? 0x1fffff : 0)) >>> 23) - 8, 0);
}

function quantizeRows(
  data: HostTensor,
  scales: HostTensor,
  options: Options,
  at: (row: number, column: number) => number,
): void {
  const [rows, columns] = asMatrix(data.shape);
  const codes = new Uint8Array(rows * columns);
  const scaleBytes = new Uint8Array(product(scales.shape));
  const indexOf = scaleIndexer(data.shape, options.scaleLayout);
  for (let row = 0; row < rows; row++) {
    for (let first = 0; first < columns; first += BLOCK) {
      const block = Array.from({ length: Math.min(BLOCK, columns - first) }, (_, i) => at(row, first + i));
      const scale = scaleFor(Math.max(...block.map(Math.abs)), options);
      const encode = (value: number): number =>
        scale === NAN_SCALE ? NAN_CODE : e4m3.encode(value * powerOfTwo(127 - scale));
      codes.set(block.map(encode), row * columns + first);
      scaleBytes[indexOf(row, first / BLOCK)] = scale;
    }
  }
  data.writeBytes(codes);
  scales.writeBytes(scaleBytes);
}

function quantize(values: ArrayLike<number>, { results, options }: HostCall): void {
  const { rowData, rowScales, colData, colScales } = results;
  const width = rowData?.shape.at(-1) ?? colData.shape[0];
  if (rowData) quantizeRows(rowData, rowScales, options, (row, column) => values[row * width + column]);
  if (colData) quantizeRows(colData, colScales, options, (column, row) => values[row * width + column]);
}

function sigmoid(gate: number): number {
  return f32(1 / f32(1 + f32(2 ** f32(gate * f32(-Math.LOG2E)))));
}

function toBfloat16(value: number): number {
  return bfloat16.values[bfloat16.encode(f32(value))];
}

function gateAndUp(x: HostTensor): Float64Array[] {
  const width = asMatrix(x.shape)[1] / 2;
  return [0, width].map((first) => x.narrow(-1, first, width).read());
}

export function plainReference(call: HostCall): void {
  quantize(call.inputs.x.read(), call);
}

export function forwardReference(call: HostCall): void {
  const [gates, ups] = gateAndUp(call.inputs.x);
  quantize(
    gates.map((gate, i) => toBfloat16(f32(gate * sigmoid(gate)) * ups[i])),
    call,
  );
}

export function backwardReference(call: HostCall): void {
  const [gates, ups] = gateAndUp(call.inputs.x);
  const grads = call.inputs.grad.read();
  const width = asMatrix(call.inputs.grad.shape)[1];
  const values = new Float32Array(2 * grads.length);
  for (const [i, gate] of gates.entries()) {
    const s = sigmoid(gate);
    const silu = f32(gate * s);
    const slope = f32(silu * f32(1 - s) + s);
    const at = i + Math.floor(i / width) * width;
    values[at] = toBfloat16(f32(slope * grads[i]) * ups[i]);
    values[at + width] = toBfloat16(silu * grads[i]);
  }
  quantize(values, call);
}
