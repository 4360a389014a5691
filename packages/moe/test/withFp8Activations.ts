import type { Tensor } from "@warpfuse/core";
import { MINIFLOATS } from "@warpfuse/core/kit";
import { cpu, seeded } from "@warpfuse/testing";

const { float8_e4m3fn: e4m3 } = MINIFLOATS;

/** To E4M3 and back, with a scale for each 128 values. */
function rounded(values: Float32Array): Float32Array {
  const codes = new Uint8Array(128);
  const result = new Float32Array(values.length);
  for (let first = 0; first < values.length; first += 128) {
    const run = values.subarray(first, first + 128);
    const factor = Math.fround(448 / Math.max(...run.map(Math.abs)));
    e4m3.encodeAll(
      run.map((it) => it * factor),
      codes,
    );
    for (const [i, code] of codes.entries()) result[first + i] = e4m3.values[code] / factor;
  }
  return result;
}

/**
 * With `x` and `gateUp` on coarse grids, whose products the tensor cores' FP8 accumulator sums exactly. Otherwise its
 * error would tip some hidden values to their next code, and a large one of those moves a row by several percent.
 */
export function withExactSums(inputs: Record<string, Tensor>): Record<string, Tensor> {
  const choose = seeded(1);
  const { x, gateUp } = inputs;
  const sizeOf = ({ shape }: Tensor): number => shape.reduce((all, it) => all * it);
  const gains = Array.from({ length: sizeOf(x) / 128 }, () => choose.integer(30, 100) / 100);
  const values = new Float32Array(sizeOf(x)).map((_, i) => gains[i >> 7] * choose.oneOf(-2, -1, 0, 1, 2));
  const weights = new Float32Array(sizeOf(gateUp)).map(() => choose.integer(-2, 2));
  return {
    ...inputs,
    x: cpu.tensor(values, x.shape, "bfloat16"),
    gateUp: cpu.tensor(weights, gateUp.shape, "float32").cast("float8_e4m3fn"),
  };
}

/** An expert's block FP8 matrix times one row. */
async function multiplierOf(weight: Tensor, scale: Tensor): Promise<(expert: number, x: Float32Array) => Float32Array> {
  const [, rows, depth] = weight.shape;
  const values = (await weight.cast("float32").toArray()) as Float32Array;
  const scales = (await scale.toArray()) as Float32Array;
  return (expert, x) =>
    new Float32Array(rows).map((_, row) => {
      const at = expert * rows + row;
      let sum = 0;
      for (let i = 0; i < depth; i++) sum += values[at * depth + i] * scales[((at >> 7) * depth + i) >> 7] * x[i];
      return sum;
    });
}

/** `moeExperts` of block FP8 weights, with `x` and the hidden values rounded as Hopper's grouped GEMM rounds them. */
export async function withFp8Activations(inputs: Record<string, Tensor>): Promise<Tensor> {
  const [, width] = inputs.x.shape;
  const inner = inputs.down.shape[2];
  const gateUp = await multiplierOf(inputs.gateUp, inputs.gateUpScale);
  const down = await multiplierOf(inputs.down, inputs.downScale);
  const x = rounded((await inputs.x.cast("float32").toArray()) as Float32Array);
  const weights = (await inputs.weights.toArray()) as Float32Array;
  const out = new Float32Array(x.length);
  for (const [pair, id] of ((await inputs.ids.toArray()) as Int32Array).entries()) {
    if (id < 0) continue;
    const first = Math.floor(pair / inputs.ids.shape[1]) * width;
    const sums = gateUp(id, x.subarray(first, first + width));
    const hidden = sums.subarray(0, inner).map((gate, i) => (gate / (1 + Math.exp(-gate))) * sums[inner + i]);
    for (const [i, it] of down(id, rounded(hidden)).entries()) out[first + i] += weights[pair] * it;
  }
  return cpu.tensor(out, inputs.x.shape, "bfloat16");
}
