// What each call adds to a layer of a decoding step. Graphs hold the first 1, 2, 3... calls of every layer of one kind,
// so weights are cold and launches overlap as in the model. A call's time is the difference between two of them.
import { type Device, scope, Tensor } from "../../packages/core/dist/index.js";
import { ceilDiv, timeCalls } from "../../packages/core/dist/kit.js";
import type { ObservedCall } from "../../packages/core/dist/op/callObservers.js";
import { cursorsUpTo } from "../../packages/llm/dist/engine/Machine.js";
import type { Runner } from "../../packages/llm/dist/engine/Runner.js";
import { step } from "../../packages/llm/dist/engine/step.js";
import type { StepShape } from "../../packages/llm/dist/engine/stepShapes.js";
import { type Chunk, packBatch } from "../../packages/llm/dist/models/Batch.js";
import { PAGE_SIZE } from "../../packages/llm/dist/models/Cache.js";
import { mix, mlp } from "../../packages/llm/dist/models/Decoder.js";
import { asDecoding, CallLog, GREEDY } from "../../packages/llm/test/passes.ts";

interface TimedCall {
  readonly call: string;
  readonly microseconds: number;
}

type Times = Record<string, TimedCall[]>;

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

function prefixOf(run: () => unknown, most: number): CallLog {
  using prefix = new Prefix();
  prefix.most = most;
  try {
    scope(() => void run());
  } catch (error) {
    if (error !== CUT) throw error;
  }
  return prefix;
}

function labelOf({ op, call: { inputs } }: ObservedCall): string {
  const { weight } = inputs;
  return op.name.endsWith("Gemm") ? `${op.name} ${weight.dtype} ${weight.shape.join(" x ")}` : op.name;
}

async function timePrefixes(
  device: Device,
  runs: (() => unknown)[],
  least: number,
  name: string,
  most = Infinity,
): Promise<TimedCall[]> {
  const times: TimedCall[] = [];
  let before = 0;
  for (const [i, call] of prefixOf(runs[0], most).calls.entries()) {
    const prefixes = runs.map((run) => () => void prefixOf(run, i + 1));
    const total = await timeCalls(device, prefixes, REPLAYS, device.kind === "cuda" ? least : 1);
    times.push({ call: labelOf(call), microseconds: total - before });
    before = total;
  }
  return [...times, { call: name, microseconds: before }];
}

/** For each kind of layer, its calls in order, over at most `most` layers. It writes over the runner's cache. */
async function timeLayers(
  { machine: { model, cache }, device }: Runner,
  chunks: Chunk[],
  accepted: number,
  most: number,
): Promise<Times> {
  const { config } = model;
  const batch = scope(() =>
    accepted > 0 ? asDecoding(packBatch(device, chunks), accepted) : packBatch(device, chunks),
  );
  const random = (seed: number): Tensor<"bfloat16"> =>
    device.randn([batch.ids.shape[0], config.width], "bfloat16", { seed });
  const stream = { x: random(1), residual: random(2) };
  const times: Times = {};
  for (const kind of new Set(config.layers)) {
    const runs = model.layers
      .map((weights, i) => () => mlp(model, weights, mix(model, weights, stream, batch, cache.layers[i])))
      .filter((_, i) => config.layers[i] === kind);
    times[kind] = await timePrefixes(device, runs.slice(0, most), most, "the whole layer");
  }
  for (const it of Object.values({ ...stream, ...batch, ...batch.ranges[0] })) if (it instanceof Tensor) it.dispose();
  return times;
}

function chunkOf(slot: number, first: number, rows: number): Chunk {
  const count = ceilDiv(first + 2 * rows, PAGE_SIZE);
  return { ids: Array(rows).fill(0), first, slot, pages: Array.from({ length: count }, (_, i) => slot * count + i) };
}

export function timePromptCalls(runner: Runner, rows: number): Promise<Times> {
  return timeLayers(runner, [chunkOf(0, 0, rows)], 0, 8);
}

/** The layers of a step for sequences of `keys` tokens; and as `rest`, all its other calls, drafting included. */
export async function timeStepCalls(runner: Runner, keys: number, shape: StepShape): Promise<Times> {
  const { machine, device } = runner;
  const { size: requests, depth: drafts } = shape;
  const chunks = Array.from({ length: requests }, (_, slot) => chunkOf(slot, keys, drafts + 1));
  const sampling = { ...GREEDY, temperature: 0.6, topK: 20, topP: 0.95 };
  machine.table.write(
    chunks.map(({ slot, pages }) => ({ slot, pages, sampling, limit: 2 * keys, endTokens: [] })),
    requests,
  );
  const cursors = chunks.flatMap(() => [keys, 1, ...Array(drafts + 1).fill(1)]);
  scope(() => void cursorsUpTo(machine, drafts).narrow(0, 0, requests).write(cursors));
  const bare = { ...machine, model: { ...machine.model, layers: [] } };
  // The last call would move the cursors.
  const count = prefixOf(() => step(bare, shape), Infinity).calls.length - 1;
  const rest = await timePrefixes(device, [() => step(bare, shape)], 2, "all of these", count);
  return { ...(await timeLayers(runner, chunks, Math.max(drafts, 1), LEAST_LAYERS)), rest };
}

export function callsOfStep({ machine }: Runner): CallLog {
  return prefixOf(() => step(machine, { size: 1, depth: 0 }), Infinity);
}
