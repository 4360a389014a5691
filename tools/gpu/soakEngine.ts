// Mixed traffic on scarce memory, for a while: after the first fifth, neither the host's memory nor the GPU's may grow.
import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { parseArgs } from "node:util";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { device } from "../../packages/core/dist/index.js";
import type { JsonSchema } from "../../packages/llm/dist/index.js";
import { saveReport } from "./saveReport.ts";
import { freshPrompt, seeded27b } from "./seeded27b.ts";

const { values: flags } = parseArgs({
  options: {
    seconds: { type: "string", default: "300" },
    layers: { type: "string", default: "64" },
    gibibytes: { type: "string", default: "12" },
    tiny: { type: "boolean", default: false },
  },
});
const [CLIENTS, LONGEST, SAMPLES, MEBIBYTE] = [flags.tiny ? 3 : 48, flags.tiny ? 80 : 6000, 10, 2 ** 20];
const SCHEMA_TOKENS = 80;
const gpu = device(flags.tiny ? undefined : "cuda");
const { model } = await seeded27b(Number(flags.layers), flags.tiny, {
  device: gpu,
  quantize: "fp8",
  maxContext: 3 * LONGEST,
  cacheBytes: Math.round(Number(flags.gibibytes) * 2 ** 30),
});
setFlagsFromString("--expose-gc");
const collect: () => void = runInNewContext("gc");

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

/** Thousands of different schemas, whose replies are short enough to end. */
function someSchema(): JsonSchema {
  const properties = {
    kind: { enum: ["book", "film", "song"] },
    count: { type: "integer", minimum: 0, maximum: upTo(5000) },
    name: { type: "string", maxLength: upTo(40) },
  };
  return { type: "object", properties, required: Object.keys(properties), additionalProperties: false };
}

/** Conversations of several turns, with any settings or a schema; now and then a reply is given up, or a text is scored. */
async function converse(): Promise<void> {
  for (let history: number[] = system; !isOver; ) {
    const ids = [...history, ...freshPrompt(upTo(LONGEST), model.vocabulary)];
    if (Math.random() < 0.02) {
      (await model.logits(ids.slice(0, upTo(LONGEST / 10)))).dispose();
      totals.scorings++;
    }
    const signal = Math.random() < 0.2 ? AbortSignal.timeout(upTo(5000)) : undefined;
    const settings = [{ temperature: 0 }, {}, { presencePenalty: 1.5 }, { topK: 0, topP: 0.9, logprobs: 5 }][
      Math.floor(4 * Math.random())
    ];
    const schema = Math.random() < 0.3 ? someSchema() : undefined;
    try {
      const maxTokens = schema ? SCHEMA_TOKENS : upTo(LONGEST / 10);
      const reply = await model.generate({ ids, maxTokens, ...settings, schema, signal });
      if (schema && reply.finishReason === "stop") {
        assert.deepEqual(Object.keys(reply.value as object), ["kind", "count", "name"]);
        totals.values++;
      }
      for (const key of ["promptTokens", "cachedTokens", "completionTokens"] as const) totals[key] += reply.usage[key];
      totals.replies++;
      history = ids.length < LONGEST && Math.random() < 0.7 ? [...ids, ...reply.ids] : system;
    } catch (error) {
      if (error !== signal?.reason) throw error;
      totals.aborts++;
    }
  }
}

const clients = Promise.all(Array.from({ length: CLIENTS }, converse));
const mebibytes: Record<"heap" | "resident" | "gpu", number[]> = { heap: [], resident: [], gpu: [] };
for (let i = 0; i < SAMPLES; i++) {
  await Promise.race([clients, setTimeout((1000 * Number(flags.seconds)) / SAMPLES)]);
  collect();
  const { heapUsed, rss } = process.memoryUsage();
  mebibytes.heap.push(heapUsed / MEBIBYTE);
  mebibytes.resident.push(rss / MEBIBYTE);
  mebibytes.gpu.push(gpu.memory().reservedBytes / MEBIBYTE);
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
  layers: Number(flags.layers),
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
