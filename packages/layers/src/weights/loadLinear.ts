// From a source's tensors to matrices.
import { type Device, type FloatDType, scope, type Tensor } from "@warpfuse/core";
import { floatMatrix } from "../formats/float.ts";
import { allocate, converted, joined, slice, write } from "../formats/matrices.ts";
import { storedEncoding } from "../formats/table.ts";
import type { Matrix } from "../formats/WeightFormat.ts";
import { LinearLayer } from "../LinearLayer.ts";
import type { PlannedLayer, Run } from "./loadPlan.ts";

type Float = Tensor<FloatDType>;

/** Gives a tensor that the caller disposes. */
export type Read = (name: string) => Promise<Tensor>;

function storedMatrix({ stored, weight }: PlannedLayer, tensors: Matrix["tensors"]): Matrix {
  if (!stored) return floatMatrix(tensors.weight as Float);
  const matrix = { ...storedEncoding(stored), shape: weight.shape, tensors };
  return { ...matrix, tensors: matrix.format.fromStored?.(matrix) ?? tensors };
}

/** Reads a layer, and lends this rank's share of it to `use`, in a scope. */
async function withLayer<T>(layer: PlannedLayer, read: Read, use: (matrix: Matrix) => T): Promise<T> {
  const { name, share } = layer.weight;
  const tensors: Record<string, Tensor> = {};
  try {
    for (const [role, part] of Object.entries(layer.stored?.tensors ?? { weight: "weight" }))
      tensors[role] = await read(`${layer.name}.${part}`);
    using bias = layer.bias && ((await read(layer.bias.name)) as Float);
    return scope(() => {
      const whole = { ...storedMatrix(layer, tensors), bias, name, window: layer.window };
      if (!share) return use(whole);
      const parts = share.stretches.map((range) => slice(whole, share.dim, range));
      return use(joined(parts, share.dim));
    });
  } finally {
    for (const tensor of Object.values(tensors)) tensor.dispose();
  }
}

/** Fills the rows of `target` from `firstRow` on. */
export async function writeRun(target: Matrix, { layers }: Run, read: Read, firstRow = 0): Promise<void> {
  let first = firstRow;
  for (const layer of layers) {
    const [rows] = layer.weight.keptShape;
    await withLayer(layer, read, (kept) => write(slice(target, 0, [first, rows]), kept));
    first += rows;
  }
}

/** Tensors that are read as the kernel wants them are kept, and not copied. */
function isOneWholeLayer({ layers: [first, ...others] }: Run): boolean {
  return others.length === 0 && !first.weight.share;
}

export async function loadLinear(runs: readonly Run[], read: Read, device: Device): Promise<LinearLayer> {
  if (runs.length === 1 && isOneWholeLayer(runs[0]))
    return withLayer(runs[0].layers[0], read, (whole) => new LinearLayer([converted(whole, runs[0])]));

  const hasBias = ({ layers }: Run): boolean => layers.some(({ bias }) => bias);
  const targets = scope(() =>
    runs.map((run) => {
      const [{ weight, window }] = run.layers;
      return { ...allocate(device, run, hasBias(run)), name: weight.name, window };
    }),
  );
  try {
    for (const [i, run] of runs.entries()) await writeRun(targets[i], run, read);
    return new LinearLayer(targets);
  } finally {
    for (const { tensors, bias } of targets) for (const tensor of [...Object.values(tensors), bias]) tensor?.dispose();
  }
}
