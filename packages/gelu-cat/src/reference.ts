import { type Call, type HostTensor, MINIFLOATS } from "@warpfuse/core/kit";
import type { GeluDType, inputs } from "./contract.ts";

const f32 = Math.fround;

/** CUDA's `tanhf`, closely enough that every 16-bit result is the same. */
function tanh(u: number): number {
  if (Math.abs(u) < f32(0.6)) return f32(Math.tanh(u));
  const power = f32(2 ** f32(f32(2 * Math.LOG2E) * Math.abs(u)));
  return Math.sign(u) * f32(1 - f32(2 / f32(1 + power)));
}

function gelu(x: number): number {
  const cube = f32(f32(x * x) * x);
  const u = f32(f32(0.7978845608) * f32(f32(0.044715) * cube + x));
  return f32(f32(0.5 * x) * f32(1 + tanh(u)));
}

const tables: Partial<Record<GeluDType, Uint16Array>> = {};

/** The bits of the GELU of each of the 65,536 encodings. */
export function geluTable(dtype: GeluDType): Uint16Array {
  const { values, encode } = MINIFLOATS[dtype];
  tables[dtype] ??= new Uint16Array(values.length).map((_, bits) => encode(gelu(values[bits])));
  return tables[dtype];
}

export function reference({
  inputs: { attention, mlp },
  results: { out },
}: Call<typeof inputs, object, HostTensor>): void {
  const a = attention.shape.at(-1) as number;
  const f = mlp.shape.at(-1) as number;
  const table = geluTable(mlp.dtype as GeluDType);
  out.narrow(-1, 0, a).writeBytes(attention.readBytes());
  out.narrow(-1, a, f).writeBytes(new Uint16Array(mlp.readBytes().buffer).map((bits) => table[bits]));
}
