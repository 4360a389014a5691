// The one loader. Each tensor, or its share, goes straight into its place, so the device holds at most one layer's
// stored tensors besides the result.
import { type Device, type DType, scope, type Tensor } from "@warpfuse/core";
import { itemBytes, product } from "@warpfuse/core/kit";
import { concat } from "../concat.ts";
import { loadExperts } from "../experts/loadExperts.ts";
import { loadLinear, type Read } from "./loadLinear.ts";
import { type LoadPlan, runsOf } from "./loadPlan.ts";
import { layerOf } from "./storedFormats.ts";
import type { WeightSource } from "./WeightSource.ts";
import {
  ExpertsRule,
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
      else if (rule instanceof ExpertsRule) loaded.set(rule, await loadExperts(rule, plan, read, reading.device));
      else loaded.set(rule, await loadLinear(runsOf(rule, plan), read, reading.device));
    }
  } catch (error) {
    dispose();
    throw error;
  }
  return { weights: mapRules(table, (rule) => loaded.get(rule)) as Loaded<Table>, [Symbol.dispose]: dispose };
}
