// Whole layers at their real sizes: their error against PyTorch's FP32 layer, and their time in a stack.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import {
  type Device,
  eager,
  graphed,
  loadTensors,
  scope,
  type Tensor,
  type TensorFile,
} from "../../packages/core/dist/index.js";
import {
  disposeAll,
  mapTensors,
  type Problem,
  product,
  relativeError,
  timeSustained,
} from "../../packages/core/dist/kit.js";
import {
  type GatedDeltaNet,
  type Layer,
  loadFluxSingleBlock,
  loadGatedDeltaNet,
  loadMla,
  type RopeTable,
} from "../../packages/layers/dist/index.js";
import type { ResultRow } from "../results.ts";
import type { Peers } from "./Peers.ts";

type Half = Tensor<"bfloat16">;
type Load<L> = (file: TensorFile, prefix: string, options: { quantize: boolean }) => Promise<L>;

const DRAFT = 4;

/** The file that PyTorch wrote for one layer. */
class Reference implements Disposable {
  readonly file: TensorFile;

  private constructor(file: TensorFile) {
    this.file = file;
  }

  static async of(gpu: Device, peers: Peers, name: string): Promise<Reference> {
    const folder = mkdtempSync(join(tmpdir(), "warpfuse-"));
    await peers.ask("layer", { name, path: join(folder, "layer") });
    return new Reference(
      await loadTensors(join(folder, "layer"), { device: gpu }).finally(() => rmSync(folder, { recursive: true })),
    );
  }

  /** Layers with weights of their own, so that none is served out of L2. */
  async stack<L extends Layer>(load: Load<L>, count: number, quantize: boolean): Promise<L[] & Disposable> {
    const weights = Object.fromEntries(Object.entries(this.file.tensors).filter(([name]) => name.startsWith("layer.")));
    const layers: L[] = [];
    for (let i = 0; i < count; i++) {
      const tensors = mapTensors(weights, (it) => it.clone());
      layers.push(await load({ tensors, metadata: {} }, "layer", { quantize }));
      disposeAll(tensors);
    }
    return Object.assign(layers, { [Symbol.dispose]: () => layers.map((it) => it.dispose()) });
  }

  async errors(got: Tensor, quantize: boolean): Promise<Problem> {
    const ours = await relativeError(got, this.file.tensors.want);
    const theirs = Number(this.file.metadata.torchError);
    assert(ours <= (quantize ? 0.05 : 2 * theirs), `our error is ${ours}, and PyTorch's in BF16 ${theirs}`);
    return { error: ours.toExponential(1), "PyTorch's error": theirs.toExponential(1) };
  }

  [Symbol.dispose](): void {
    disposeAll(this.file.tensors);
  }
}

/** Microseconds for one call of a step, under sustained load. */
function timeStep(gpu: Device, step: (x: Half) => Half, x: Half): Promise<number> {
  return timeSustained(gpu, [() => step(x).dispose()], 1);
}

/** Passes `x` through every layer, freeing each result once the next exists. */
function chain<L>(layers: readonly L[], forward: (layer: L, x: Half, index: number) => Half): (x: Half) => Half {
  return (x) =>
    layers.reduce((before, layer, index) => {
      using _ = before;
      return scope(() => forward(layer, before, index));
    }, x.contiguous());
}

async function expectSameWithBreaks(step: (x: Half) => Half, x: Half, segments: number): Promise<void> {
  using graph = graphed(step);
  await graph.warmUp(x);
  using replayed = graph(x);
  using direct = step(x);
  assert.equal(
    Buffer.compare(await replayed.toBytes(), await direct.toBytes()),
    0,
    "a breakable graph differs from eager calls",
  );
  const { misses, fallbacks, entries } = graph.audit();
  assert.deepEqual([misses, fallbacks, entries[0].segments], [0, 0, segments]);
}

async function measureStack<L extends Layer>(
  gpu: Device,
  peers: Peers,
  { name, title, load, count }: { name: string; title: string; load: Load<L>; count: number },
  forward: (layer: L, inputs: { x: Half; condition: Half } & RopeTable) => Half,
): Promise<ResultRow[]> {
  using reference = await Reference.of(gpu, peers, name);
  const { x, condition, cos, sin } = reference.file.tensors as unknown as Parameters<typeof forward>[1];
  const once = (layer: L, input: Half): Half => forward(layer, { x: input, condition, cos, sin });
  const rows: ResultRow[] = [];
  for (const quantize of [true, false]) {
    using layers = await reference.stack(load, count, quantize);
    const notes = await reference.errors(
      scope(() => once(layers[0], x)),
      quantize,
    );
    await expectSameWithBreaks(
      chain(layers, (layer, input, i) => (i % 2 ? eager(() => once(layer, input)) : once(layer, input))),
      x,
      1 + count / 2,
    );
    const time = (): Promise<number> => timeStep(gpu, chain(layers, once), x);
    const request = { name, layers: count, quantize };
    const first = await time();
    const theirs = await peers.ask<ResultRow["peers"]>("layer_time", request);
    const second = await time();
    rows.push({
      group: `${title}, ${quantize ? "INT8" : "BF16"}`,
      op: load.name,
      shape: { layers: count, tokens: x.shape[1] },
      notes,
      microseconds: (first + second) / 2 / count,
      peers: theirs,
    });
  }
  return rows;
}

async function measureGdn(gpu: Device, peers: Peers): Promise<ResultRow[]> {
  using reference = await Reference.of(gpu, peers, "gdn");
  const ints = (shape: number[], at: (i: number) => number): Tensor<"int32"> =>
    gpu.tensor(
      Array.from({ length: product(shape) }, (_, i) => at(i)),
      shape,
      "int32",
    );
  const prompt = reference.file.tensors.x as Half;
  const prefill = (layer: GatedDeltaNet): Half =>
    layer.prefill({
      x: prompt,
      pool: layer.createPool(1),
      slots: ints([1], () => 0),
      cuSeqlens: ints([2], (i) => i * prompt.shape[0]),
    });
  using floats = await reference.stack(loadGatedDeltaNet, 1, false);
  using layers = await reference.stack(loadGatedDeltaNet, 48, true);
  const notes = {
    ...(await reference.errors(prefill(layers[0]), true)),
    "error with BF16 weights": (await reference.errors(prefill(floats[0]), false)).error,
  };

  async function time(batch: number, deferred: boolean): Promise<number> {
    const pools = layers.map((layer) => layer.createPool(deferred ? batch : batch * DRAFT, { deferred }));
    const indices = {
      slots: ints(deferred ? [batch] : [batch, DRAFT], (i) => i),
      accepted: ints([batch], (n) => 1 + ((3 * n + 1) % DRAFT)),
    };
    // Without a model's norms between them, the layers each take the step's input, so that values stay of unit size.
    const step = (x: Half): Half => chain(layers, (layer, _, i) => layer.verify({ x, pool: pools[i], ...indices }))(x);
    const microseconds = await timeStep(gpu, step, prompt.narrow(0, 0, batch * DRAFT));
    for (const pool of pools) pool.dispose();
    return microseconds;
  }

  const rows: ResultRow[] = [];
  for (const batch of [1, 8, 64]) {
    rows.push({
      group: "Gated DeltaNet, INT8",
      op: "loadGatedDeltaNet",
      shape: { layers: layers.length, batch },
      ...(batch === 1 && { notes }),
      microseconds: (await time(batch, false)) / layers.length,
      peers: { "Warpfuse, deferred": (await time(batch, true)) / layers.length },
    });
  }
  return rows;
}

export async function measureLayers(gpu: Device, peers: Peers): Promise<ResultRow[]> {
  const parts = [
    () => measureGdn(gpu, peers),
    () =>
      measureStack(
        gpu,
        peers,
        { name: "flux", title: "Flux blocks", load: loadFluxSingleBlock, count: 20 },
        (layer, inputs) => layer.forward(inputs),
      ),
    () =>
      measureStack(
        gpu,
        peers,
        { name: "mla", title: "MLA prefill", load: loadMla, count: 4 },
        (layer, { x, cos, sin }) => layer.forward({ x, cos, sin }).out,
      ),
  ];
  const rows: ResultRow[] = [];
  for (const part of parts) {
    for (const row of await part()) console.log(JSON.stringify(rows[rows.push(row) - 1]));
    gpu.trim();
  }
  return rows;
}
