// The one loader. Each tensor, or its share, goes straight into its place, so the device holds at most one layer's
// stored tensors besides the result.
import { type Device, type DType, type FloatDType, scope, type Tensor } from "@warpfuse/core";
import { itemBytes, product } from "@warpfuse/core/kit";
import { concat } from "../concat.ts";
import { floatMatrix } from "../formats/float.ts";
import { allocate, converted, joined, slice, write } from "../formats/matrices.ts";
import { storedEncoding } from "../formats/table.ts";
import type { Matrix } from "../formats/WeightFormat.ts";
import { LinearLayer } from "../LinearLayer.ts";
import { type LoadPlan, type PlannedLayer, type Run, runsOf } from "./loadPlan.ts";
import { layerOf } from "./storedFormats.ts";
import type { WeightSource } from "./WeightSource.ts";
import {
  type Loaded,
  mapRules,
  rulesOf,
  TensorRule,
  tensorsOf,
  type WeightRule,
  type WeightTable,
} from "./WeightTable.ts";

export interface Reading {
  readonly device: Device;
  /** Told after each tensor how many of the source's bytes have been read, of how many. */
  readonly onProgress?: (done: number, total: number) => void;
  readonly signal?: AbortSignal;
}

export type LoadedTable<Table> = { readonly weights: Loaded<Table> } & Disposable;

type Float = Tensor<FloatDType>;

/** Gives a tensor that the caller disposes. */
type Read = (name: string) => Promise<Tensor>;

function readerOf(table: WeightTable, source: WeightSource, { stored }: LoadPlan, reading: Reading): Read {
  function bytesOf(name: string): number {
    const { shape = [], dtype = "bfloat16" } = source.headers.get(name) ?? {};
    return product(shape) * itemBytes(dtype as DType);
  }
  const names = tensorsOf(table).flatMap(({ name }) => {
    const format = stored.get(name);
    return format ? Object.values(format.tensors).map((it) => `${layerOf(name)}.${it}`) : name;
  });
  const total = names.reduce((sum, name) => sum + bytesOf(name), 0);
  let done = 0;
  return async (name) => {
    reading.signal?.throwIfAborted();
    using tensor = await source.read(name, reading.device);
    done += bytesOf(name);
    reading.onProgress?.(done, total);
    return tensor.dtype === "float64" ? tensor.cast("float32") : tensor.contiguous();
  };
}

async function loadTensor({ name, shape, share }: TensorRule, read: Read): Promise<Tensor> {
  using whole = await read(name);
  return scope(() => {
    const parts = share?.stretches.map((range) => whole.narrow(share.dim, ...range));
    const kept = share && parts ? concat(parts, share.dim) : whole;
    return shape.length === 2 && kept.dtype !== "bfloat16" ? kept.cast("bfloat16") : kept.contiguous();
  });
}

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

/** Tensors that are read as the kernel wants them are kept, and not copied. */
function isOneWholeLayer({ layers: [first, ...others] }: Run): boolean {
  return others.length === 0 && !first.weight.share;
}

async function loadLinear(runs: readonly Run[], read: Read, device: Device): Promise<LinearLayer> {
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
    for (const [i, { layers }] of runs.entries()) {
      let first = 0;
      for (const layer of layers) {
        const [rows] = layer.weight.keptShape;
        await withLayer(layer, read, (kept) => write(slice(targets[i], 0, [first, rows]), kept));
        first += rows;
      }
    }
    return new LinearLayer(targets);
  } finally {
    for (const { tensors, bias } of targets) for (const tensor of [...Object.values(tensors), bias]) tensor?.dispose();
  }
}

/** Loads a table that matches its source, in the table's order. A failure frees everything. */
export async function loadTable<Table extends WeightTable>(
  table: Table,
  source: WeightSource,
  plan: LoadPlan,
  reading: Reading,
): Promise<LoadedTable<Table>> {
  const read = readerOf(table, source, plan, reading);
  const loaded = new Map<WeightRule, Disposable>();
  function dispose(): void {
    for (const it of loaded.values()) it[Symbol.dispose]();
  }
  try {
    for (const rule of rulesOf(table)) {
      if (rule instanceof TensorRule) loaded.set(rule, await loadTensor(rule, read));
      else loaded.set(rule, await loadLinear(runsOf(rule, plan), read, reading.device));
    }
  } catch (error) {
    dispose();
    throw error;
  }
  return { weights: mapRules(table, (rule) => loaded.get(rule)) as Loaded<Table>, [Symbol.dispose]: dispose };
}
