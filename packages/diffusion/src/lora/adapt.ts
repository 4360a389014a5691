// A second transformer, in which the layers that LoRAs change are new ones, and the others are shared.
import { type Device, type FloatDType, scope, type Tensor } from "@warpfuse/core";
import { loadEntries, retain, roundUp } from "@warpfuse/core/kit";
import {
  LinearLayer,
  type Loaded,
  loadedBytes,
  ProjectionRule,
  rulesOf,
  TensorRule,
  type WeightRule,
  type WeightTable,
} from "@warpfuse/layers";
import { scaledAdd } from "@warpfuse/ops";
import type { TransformerOrigin } from "../models/loadNetworks.ts";
import type { Transformer } from "../models/networks.ts";
import type { Place } from "./loraTargets.ts";
import { type Change, type Entry, expectUnchanged, type Lora } from "./readLora.ts";

type Wide = Tensor<"float32">;

/** Gives a file's tensor in FP32. Use it in a scope. */
type Read = (entry: Entry) => Wide;

/** A change, with its places in one loaded layer. */
interface Part extends Omit<Change, "target"> {
  readonly strength: number;
  readonly places: readonly Place[];
}

export interface Adapted extends Disposable {
  readonly transformer: Transformer;
}

/** By the index of the layer's rule. */
function partsByRule(loras: readonly Lora[]): Map<number, Part[]> {
  const parts = new Map<number, Part[]>();
  for (const { strength, changes } of loras) {
    for (const { target, ...change } of changes) {
      for (const rule of new Set(target.places.map((it) => it.rule))) {
        const places = target.places.filter((it) => it.rule === rule);
        parts.set(rule, [...(parts.get(rule) ?? []), { ...change, strength, places }]);
      }
    }
  }
  return parts;
}

const entriesOf = (loras: readonly Lora[]): Entry[] =>
  loras.flatMap(({ changes }) => changes.flatMap((it) => Object.values(it.entries)));

/** `sum += factor * values`, for each place's rows. */
function addRows(sum: Wide, values: Wide, factor: number, places: readonly Place[]): void {
  for (const { from, to, count } of places) {
    const x = sum.narrow(0, to, count);
    const scale = sum.device.empty(x.shape.slice(-1), "float32").fill(factor);
    scaledAdd({ x, y: values.narrow(0, from, count), scale }, { out: x });
  }
}

function identity(device: Device, side: number): Wide {
  const matrix = device.zeros([side + 1, side], "float32").reshape([-1]);
  matrix
    .reshape([side, side + 1])
    .select(1, 0)
    .fill(1);
  return matrix.narrow(0, 0, side ** 2).reshape([side, side]);
}

/** One product of an update. A whole difference is a product too, with the smaller identity. */
function productsOf({ entries: { up, down, diff }, strength, scale, places }: Part, read: Read, device: Device) {
  const products = up && down ? [{ up: read(up), down: read(down), factor: strength * scale, places }] : [];
  if (!diff) return products;
  const [outputs, inputs] = diff.shape;
  const whole =
    inputs <= outputs
      ? { up: read(diff), down: identity(device, inputs) }
      : { up: identity(device, outputs), down: read(diff) };
  return [...products, { ...whole, factor: strength, places }];
}

/** All the parts' products become one, whose rank is the sum of theirs. */
function updatedLayer(layer: LinearLayer, parts: readonly Part[], read: Read, device: Device, merge: boolean) {
  const products = parts.flatMap((it) => productsOf(it, read, device));
  const ranks = products.reduce((sum, it) => sum + it.down.shape[0], 0);
  // Rows of whole 16-byte vectors need no copy.
  const rank = roundUp(Math.max(ranks, 1), 8);
  const up = device.zeros([layer.outputs, rank], "float32");
  const down = device.zeros([rank, layer.inputs], "float32");
  const factors = new Float32Array(rank);
  let first = 0;
  for (const it of products) {
    const [own] = it.down.shape;
    down.narrow(0, first, own).copyFrom(it.down);
    for (const { from, to, count } of it.places)
      up.narrow(0, to, count)
        .narrow(1, first, own)
        .copyFrom(it.up.narrow(0, from, count));
    factors.fill(it.factor, first, first + own);
    first += own;
  }
  const scale = device.fromBytes(factors, [rank], "float32");
  const scaled = scaledAdd({ x: device.zeros(up.shape, "float32"), y: up, scale });

  const hasBias = parts.some(({ entries }) => entries.upBias ?? entries.diffBias);
  const bias = hasBias ? device.zeros([layer.outputs], "float32") : undefined;
  for (const { entries, strength, scale, places } of parts) {
    if (bias && entries.upBias) addRows(bias, read(entries.upBias), strength * scale, places);
    if (bias && entries.diffBias) addRows(bias, read(entries.diffBias), strength, places);
  }
  const update = { up: scaled.cast("bfloat16"), down: down.cast("bfloat16"), bias };
  return layer.updated(update, { merge: merge && ranks > 0 });
}

function updatedNorm(weight: Tensor<FloatDType>, parts: readonly Part[], read: Read): Tensor {
  const sum = weight.cast("float32").clone();
  for (const { entries, strength, places } of parts)
    if (entries.diff) addRows(sum, read(entries.diff), strength, places);
  return retain(sum.cast(weight.dtype));
}

/** `loaded`, with what `replace` gives for each of the table's rules. */
function replaced(table: WeightTable, loaded: unknown, replace: (rule: WeightRule, it: unknown) => unknown): unknown {
  if (table instanceof TensorRule || table instanceof ProjectionRule) return replace(table, loaded);
  if (table === undefined) return undefined;
  const parts = loaded as Record<string, unknown>;
  const entries = Object.entries(table).map(([key, it]) => [key, replaced(it, parts[key], replace)] as const);
  return Array.isArray(table) ? entries.map(([, it]) => it) : Object.fromEntries(entries);
}

/** About the memory that `adapt` takes: the files' tensors, their stacked copies, and any merged weights. */
export function adaptedBytes({ blueprint, blockBytes }: TransformerOrigin, loras: readonly Lora[], merge: boolean) {
  const files = entriesOf(loras).reduce((sum, it) => sum + it.byteLength, 0);
  const parts = partsByRule(loras);
  const blocks = new Set(rulesOf(blueprint.groups.filter((it) => it.isQuantizable).map((it) => it.table)));
  const changed = rulesOf(blueprint.groups.map((it) => it.table)).filter((it, i) => parts.has(i) && blocks.has(it));
  return 3 * files + (merge ? (blockBytes * loadedBytes(changed)) / loadedBytes([...blocks]) : 0);
}

/** `merge` applies to the blocks. The other layers cost a step next to nothing, so they are never copied. */
export async function adapt(origin: TransformerOrigin, loras: readonly Lora[], merge: boolean): Promise<Adapted> {
  const { blueprint, loaded, options } = origin;
  const { device } = options;
  const entries = entriesOf(loras);
  const stored = new Map((await loadEntries(entries, device)).map((it, i) => [entries[i], it]));
  const read: Read = (entry) => (stored.get(entry) as Tensor).cast("float32");
  const indices = new Map(rulesOf(blueprint.groups.map((it) => it.table)).map((it, i) => [it, i]));
  const partsOf = partsByRule(loras);
  const owned: Disposable[] = [];
  function dispose(): void {
    for (const it of owned) it[Symbol.dispose]();
  }
  try {
    for (const lora of loras) await expectUnchanged(lora);
    const tables = new Map<WeightTable, unknown>();
    for (const { table, isQuantizable = false } of blueprint.groups) {
      const weights = replaced(table, loaded(table as never), (rule, it) => {
        const parts = partsOf.get(indices.get(rule) ?? -1);
        if (!parts) return it;
        scope(() => {
          if (it instanceof LinearLayer) owned.push(updatedLayer(it, parts, read, device, merge && isQuantizable));
          else owned.push(updatedNorm(it as Tensor<FloatDType>, parts, read));
        });
        return owned.at(-1);
      });
      tables.set(table, weights);
    }
    const weightsOf = <Table extends WeightTable>(table: Table): Loaded<Table> => tables.get(table) as Loaded<Table>;
    return { transformer: blueprint.assemble(weightsOf, options), [Symbol.dispose]: dispose };
  } catch (error) {
    dispose();
    throw error;
  } finally {
    for (const it of stored.values()) it.dispose();
  }
}
