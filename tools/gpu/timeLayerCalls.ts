// What each call adds to a layer of a decoding step. Graphs hold the first 1, 2, 3... calls of every layer of one kind,
// so weights are cold and launches overlap as in the model. A call's time is the difference between two of them.
import { scope, type Tensor } from "../../packages/core/dist/index.js";
import { ceilDiv, timeCalls } from "../../packages/core/dist/kit.js";
import type { ObservedCall } from "../../packages/core/dist/op/callObservers.js";
import { packBatch } from "../../packages/llm/dist/models/Batch.js";
import { Cache, PAGE_SIZE } from "../../packages/llm/dist/models/Cache.js";
import { type Decoder, layer } from "../../packages/llm/dist/models/Decoder.js";
import { CallLog } from "../../packages/llm/test/passes.ts";

export interface TimedCall {
  readonly call: string;
  readonly microseconds: number;
}

const [REPLAYS, LEAST_LAYERS] = [5, 96];
const CUT = new Error("the prefix ends here");

/** Ends the running code before it makes more than `most` calls. */
class Prefix extends CallLog {
  most = Infinity;

  override add(call: ObservedCall): this {
    if (this.calls.length === this.most) throw CUT;
    return super.add(call);
  }
}

function prefixOf(run: () => unknown, most: number): ObservedCall[] {
  using prefix = new Prefix();
  prefix.most = most;
  try {
    scope(() => void run());
  } catch (error) {
    if (error !== CUT) throw error;
  }
  return prefix.calls;
}

function labelOf({ op, call: { inputs } }: ObservedCall): string {
  const { weight } = inputs;
  return op.name.endsWith("Gemm") ? `${op.name} ${weight.dtype} ${weight.shape.join(" x ")}` : op.name;
}

/** For each kind of layer, its calls in order, for `rows` tokens after `keys` others. One row is decoded. */
export async function timeLayerCalls(model: Decoder, keys: number, rows = 1): Promise<Record<string, TimedCall[]>> {
  const [{ config }, { device }] = [model, model.embeddings];
  const pages = Array.from({ length: ceilDiv(keys + rows, PAGE_SIZE) }, (_, i) => i);
  using cache = new Cache(device, config, { pages: pages.length, slots: 1 });
  for (const it of cache.layers) if ("kCache" in it) for (const rows of [it.kCache, it.vCache]) rows.fill(0.5);
  const random = (seed: number): Tensor<"bfloat16"> => device.randn([rows, config.width], "bfloat16", { seed });
  const stream = { x: random(1), residual: random(2) };
  const batch = scope(() => ({
    ...packBatch(device, [{ ids: Array(rows).fill(0), first: keys, pages, slot: 0, wanted: 1 }]),
    accepted: rows === 1 ? device.tensor([1], [1], "int32") : undefined,
  }));

  const times: Record<string, TimedCall[]> = {};
  for (const kind of new Set(config.layers)) {
    const runs = model.layers
      .map((weights, i) => () => layer(model, weights, stream, batch, cache.layers[i]))
      .filter((_, i) => config.layers[i] === kind);
    let before = 0;
    times[kind] = [];
    for (const [i, call] of prefixOf(runs[0], Infinity).entries()) {
      const prefixes = runs.map((run) => () => void prefixOf(run, i + 1));
      const total = await (rows === 1 && device.kind === "cuda"
        ? timeCalls(device, prefixes, REPLAYS, LEAST_LAYERS)
        : timeCalls(device, prefixes.slice(0, 8), REPLAYS, 1));
      times[kind].push({ call: labelOf(call), microseconds: total - before });
      before = total;
    }
    times[kind].push({ call: "the whole layer", microseconds: before });
  }
  for (const it of Object.values({ ...stream, ...batch })) it?.dispose();
  return times;
}
