import { type Device, scope, type Tensor } from "@warpfuse/core";
import { ceilDiv, type Excerpt, mapTensors, product, type Workload } from "@warpfuse/core/kit";
import type { Mxfp8Layout } from "./contract.ts";
import { swigluMxfp8, swigluMxfp8Backward } from "./index.ts";
import { BLOCK } from "./scales.ts";

/** `m` and `k` are multiples of 128. */
type Shape = { m: number; k: number; layout: Mxfp8Layout; blockScaled?: boolean };

const TILE = 128;
const POWERS = 17;

/** Normals times a power of two from 2^-8 to 2^8 for each 32 columns. That puts 4% of gates at or below -87. */
function blockScaled(device: Device, [rows, columns]: number[], seed: number): Tensor {
  const groups = ceilDiv((rows * columns) / BLOCK, POWERS);
  const values = device.empty([groups, POWERS, BLOCK], "bfloat16");
  for (let i = 0; i < POWERS; i++) {
    const normals = { seed: seed + i, std: 2 ** (((7 * i) % POWERS) - 8) };
    scope(() => void values.select(1, i).copyFrom(device.randn([groups, BLOCK], "bfloat16", normals)));
  }
  return values
    .reshape([groups * POWERS * BLOCK])
    .narrow(0, 0, rows * columns)
    .reshape([rows, columns]);
}

/** One 128 x 128 tile of each of the `[m, k]` parts of every operand. */
function tileExcerpt(inputs: Excerpt["inputs"], { m, k, layout }: Shape, down: number, across: number): Excerpt {
  const cut = (tensor: Tensor, name: string): Tensor => {
    const size = name.endsWith("Scales") ? [1, 1, 512] : [TILE, TILE, 1];
    const rows = (m / TILE) * size[0];
    const columns = (k / TILE) * size[1];
    const parts = product(tensor.shape) / (rows * columns * size[2]);
    const isTransposed = name.startsWith("col");
    const tile = tensor
      .reshape(isTransposed ? [parts, columns, rows, size[2]] : [rows, parts, columns, size[2]])
      .narrow(isTransposed ? 2 : 0, down * size[0], size[0])
      .narrow(isTransposed ? 1 : 2, across * size[1], size[1])
      .contiguous();
    if (name.endsWith("Scales")) return tile.reshape([parts * 512]);
    return tile.reshape(isTransposed ? [parts * TILE, TILE] : [TILE, parts * TILE]);
  };
  const oneStepOff = { steps: 1e-4 };
  return {
    inputs: mapTensors(inputs, cut),
    options: { layout },
    pick: ({ x, grad, ...results }) => mapTensors(results, cut),
    tolerances: { rowData: oneStepOff, colData: oneStepOff },
  };
}

function workload(op: Workload["op"], outputs: 1 | 2): Workload<Shape> {
  return {
    op,
    demo: { model: "DeepSeek V3", cuda: { m: 4096, k: 7168, layout: "both" }, cpu: { m: 128, k: 128, layout: "both" } },
    variants: [{ blockScaled: false }, { blockScaled: true }],
    bytes: ({ m, k, layout }) => m * k * (2 + 2 * outputs + (outputs * (layout === "both" ? 2 : 1) * 33) / 32),

    make(device, { m, k, layout, ...variant }, seed) {
      const random = (shape: number[], seed: number): Tensor =>
        variant.blockScaled ? blockScaled(device, shape, seed) : device.randn(shape, "bfloat16", { seed });
      const x = random([m, 2 * k], seed);
      return { inputs: { x, ...(outputs === 2 && { grad: random([m, k], seed + POWERS) }) }, options: { layout } };
    },

    excerpts: ({ inputs }, shape) => [
      tileExcerpt(inputs, shape, 0, 0),
      tileExcerpt(inputs, shape, shape.m / TILE - 1, shape.k / TILE - 1),
    ],
  };
}

export const workloads: readonly Workload[] = [workload(swigluMxfp8, 1), workload(swigluMxfp8Backward, 2)];
