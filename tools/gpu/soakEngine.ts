// Mixed traffic on scarce memory, for a while: after the first fifth, neither the host's memory nor the GPU's may grow.
import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { parseArgs } from "node:util";
import { device } from "../../packages/core/dist/index.js";
import { collectGarbage } from "../../packages/core/testing/collectGarbage.ts";
import { depthsAt, sizesUpTo } from "../../packages/llm/dist/engine/stepShapes.js";
import type { GenerateRequest, JsonSchema, Reply } from "../../packages/llm/dist/index.js";
import { GREEDY } from "../../packages/llm/test/passes.ts";
import { saveReport } from "./saveReport.ts";
import { freshPrompt, seeded27b } from "./seeded27b.ts";

const { values: flags } = parseArgs({
  options: {
    seconds: { type: "string", default: "300" },
    layers: { type: "string" },
    gibibytes: { type: "string" },
    tiny: { type: "boolean", default: false },
  },
});
const { CLIENTS, LONGEST, LAYERS, GIBIBYTES, SCHEMAS } = flags.tiny
  ? { CLIENTS: 3, LONGEST: 80, LAYERS: 4, GIBIBYTES: 0.25, SCHEMAS: 2 }
  : { CLIENTS: 48, LONGEST: 6000, LAYERS: 64, GIBIBYTES: 8, SCHEMAS: 40 };
const SAMPLES = 10;
const MEBIBYTE = 2 ** 20;
const SCHEMA_TOKENS = 200;
const SCORED_TOKENS = Math.ceil(LONGEST / 50);
const layers = Number(flags.layers ?? LAYERS);
const gpu = device(flags.tiny ? undefined : "cuda");
const { model, runner } = await seeded27b(layers, flags.tiny, {
  device: gpu,
  quantize: "fp8",
  maxContext: 3 * LONGEST + 2 * SCHEMA_TOKENS,
  cacheBytes: Math.round(Number(flags.gibibytes ?? GIBIBYTES) * 2 ** 30),
  ...(flags.tiny && { maxRequests: 2, drafts: 1 }),
});

/** After a plain collection V8 keeps some 200 MiB of empty heap resident, and more the faster the traffic runs. */
async function collect(): Promise<void> {
  collectGarbage();
  await setTimeout();
}

const totals = { replies: 0, aborts: 0, values: 0, scorings: 0, promptTokens: 0, cachedTokens: 0, completionTokens: 0 };
const system = freshPrompt(LONGEST / 10, model.vocabulary);
/** Most are short. */
const upTo = (most: number): number => 1 + Math.floor(most * Math.random() ** 3);
let isOver = false;
/** The largest share of the pages that running requests have held. */
let fullest = 0;
const watching = setInterval(() => {
  fullest = Math.max(fullest, model.load.pages);
}, 50);

/**
 * One of a fixed number of schemas, whose replies are short enough to end. Ever new ones would fill the grammars' caches,
 * which takes far longer than a soak.
 */
function someSchema(): JsonSchema {
  const variant = 1 + Math.floor(SCHEMAS * Math.random());
  const properties = {
    kind: { enum: ["book", "film", "song"] },
    count: { type: "integer", minimum: 0, maximum: 123 * variant },
    name: { type: "string", maxLength: variant },
  };
  return { type: "object", properties, required: Object.keys(properties), additionalProperties: false };
}

/** The engine captures a step's graphs once it meets its shape. Some are so rare that they would look like a leak. */
async function captureEveryShape(): Promise<void> {
  const padding = { slot: -1, pages: [0], limit: 0, endTokens: [], sampling: GREEDY };
  for (const size of sizesUpTo(runner.capacity.requests)) {
    for (const depth of depthsAt(size, runner.capacity)) {
      for (const isMasked of [false, false, true, true])
        await runner.run({ kind: "step", rows: Array(size).fill(padding), depth, isMasked });
    }
  }
}

/** So would the memory of the longest pass, or of several texts that are scored at once. */
async function reachPeak(): Promise<void> {
  const score = (): Promise<Disposable> => model.logits(freshPrompt(SCORED_TOKENS, model.vocabulary));
  for (const logits of await Promise.all([score(), score(), score()])) logits[Symbol.dispose]();
  await model.generate({ ids: freshPrompt(2 * LONGEST, model.vocabulary), maxTokens: 1 });
}

/** Now and then a reply is given up: after a time, mostly while it waits, or after some of its tokens. */
async function replyTo(request: GenerateRequest): Promise<Reply | undefined> {
  const leaving = new AbortController();
  const lot = Math.random();
  const signal = lot < 0.1 ? AbortSignal.timeout(upTo(5000)) : leaving.signal;
  let deltasLeft = lot > 0.9 ? upTo(20) : Infinity;
  try {
    const stream = model.stream({ ...request, signal });
    for await (const _ of stream) if (--deltasLeft === 0) leaving.abort();
    return await stream.reply;
  } catch (error) {
    if (error !== signal.reason) throw error;
    totals.aborts++;
    return undefined;
  }
}

/** Conversations of several turns, with any settings or a schema; now and then a text is scored. */
async function converse(): Promise<void> {
  for (let history: number[] = system; !isOver; ) {
    const ids = [...history, ...freshPrompt(upTo(LONGEST), model.vocabulary)];
    if (Math.random() < 0.02) {
      (await model.logits(ids.slice(0, upTo(SCORED_TOKENS)))).dispose();
      totals.scorings++;
    }
    const settings = [{ temperature: 0 }, {}, { presencePenalty: 1.5 }, { topK: 0, topP: 0.9, logprobs: 5 }][
      Math.floor(4 * Math.random())
    ];
    const schema = Math.random() < 0.3 ? someSchema() : undefined;
    const reply = await replyTo({ ids, maxTokens: schema ? SCHEMA_TOKENS : upTo(LONGEST / 10), ...settings, schema });
    if (!reply) continue;
    if (schema && reply.finishReason === "stop") {
      assert.deepEqual(Object.keys(reply.value as object), ["kind", "count", "name"]);
      totals.values++;
    }
    for (const key of ["promptTokens", "cachedTokens", "completionTokens"] as const) totals[key] += reply.usage[key];
    totals.replies++;
    history = ids.length < LONGEST && Math.random() < 0.7 ? [...ids, ...reply.ids] : system;
  }
}

await captureEveryShape();
await reachPeak();
const clients = Promise.all(Array.from({ length: CLIENTS }, converse));
const mebibytes: Record<"heap" | "resident" | "gpu", number[]> = { heap: [], resident: [], gpu: [] };
for (let i = 0; i < SAMPLES; i++) {
  await Promise.race([clients, setTimeout((1000 * Number(flags.seconds)) / SAMPLES)]);
  await collect();
  const { heapUsed, rss } = process.memoryUsage();
  mebibytes.heap.push(heapUsed / MEBIBYTE);
  mebibytes.resident.push(rss / MEBIBYTE);
  mebibytes.gpu.push(gpu.memory().reservedBytes / MEBIBYTE);
  const sample = Object.entries(mebibytes).map(([name, values]) => `${name} ${values[i].toFixed(1)}`);
  console.log(`MiB: ${sample.join(", ")}; fullest ${fullest.toFixed(2)}; ${JSON.stringify(totals)}`);
}
isOver = true;
await clients;
clearInterval(watching);
model.dispose();
// The read of a step that was queued ahead holds the graphs' memory until it ends.
await gpu.synchronize().then(() => setTimeout(100));
const left = gpu.memory().liveBytes / MEBIBYTE;
saveReport("soak", gpu, {
  seconds: Number(flags.seconds),
  layers,
  totals,
  fullest,
  mebibytes,
  left,
});
assert(totals.aborts > 0 && totals.values > 0, "the traffic had no aborts, or no finished reply to a schema");
assert(flags.tiny || fullest > 0.8, "the cache was never scarce; give it fewer --gibibytes");
for (const [name, values] of Object.entries(mebibytes)) {
  const [early, late] = [Math.max(...values.slice(1, 5)), Math.min(...values.slice(-3))];
  assert(late < early + Math.max(0.01 * early, 16), `${name} memory grew from ${early} to ${late} MiB`);
}
assert.equal(left, 0, "the disposed model left memory on the GPU");
