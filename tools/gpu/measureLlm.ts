// Times a Qwen3.5 of the 27B's size on seeded weights, by the wall clock and through the public `stream`.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { device, H100 } from "../../packages/core/dist/index.js";
import { median, oneOf } from "../../packages/core/dist/kit.js";
import { openModelFolder } from "../../packages/hub/dist/index.js";
import { tensorsOf } from "../../packages/layers/dist/index.js";
import { loadRunner } from "../../packages/llm/dist/engine/loadRunner.js";
import { SerialEngine } from "../../packages/llm/dist/engine/SerialEngine.js";
import { LanguageModel } from "../../packages/llm/dist/LanguageModel.js";
import type { Decoder } from "../../packages/llm/dist/models/Decoder.js";
import { readConfig } from "../../packages/llm/dist/models/readConfig.js";
import { seededWeights } from "../../packages/llm/dist/models/seededWeights.js";
import { weightTable } from "../../packages/llm/dist/models/weightTable.js";
import { CallLog } from "../../packages/llm/test/passes.ts";
import { COMMIT_FILE } from "./bundleForGpu.ts";
import { qwen27b } from "./qwen27b.ts";
import { timeLayerCalls } from "./timeLayerCalls.ts";

const { values: flags } = parseArgs({
  options: {
    quantize: { type: "string" },
    layers: { type: "string", default: "64" },
    prompt: { type: "string" },
    tiny: { type: "boolean", default: false },
  },
});
const quantize = oneOf(undefined, "int8", "fp8")(flags.quantize, "--quantize");
const [KEYS, TOKENS, LONG_PROMPT] = flags.tiny ? [16, 8, 64] : [1024, 64, 8192];
const gpu = device(flags.tiny ? undefined : "cuda");
const config = readConfig(qwen27b(Number(flags.layers), flags.tiny));

/** The launches of the decoding graph by operation: kernels, library calls, and fills and copies of scratch. */
function launchesOf(log: CallLog): Record<string, number> {
  const plans = log.plans(gpu.kind === "cuda" ? gpu.info : H100);
  const counts: Record<string, number> = {};
  for (const { plan, scratches, libraryCall } of plans.slice(plans.findLastIndex((it) => it.plan.op === "embedding"))) {
    assert.deepEqual(plan.copies, [], `${plan.op} copies an operand`);
    const fills = scratches.filter(({ zeros }) => zeros === "filled").length;
    counts[plan.op] = (counts[plan.op] ?? 0) + plan.launches.length + fills + (libraryCall ? 1 : 0);
  }
  return counts;
}

async function load(): Promise<{ model: LanguageModel; decoder: Decoder; launches: Record<string, number> }> {
  using log = new CallLog();
  const source = seededWeights(tensorsOf(weightTable(config)), config);
  const runner = await loadRunner(config, source, { device: gpu, quantize });
  const engine = new SerialEngine(runner);
  const folder = await openModelFolder(new URL("../../packages/llm/test/fixtures/qwen-chat", import.meta.url));
  return {
    model: new LanguageModel({ engine, tokenizer: await folder.tokenizer(), folder }),
    decoder: runner.model,
    launches: launchesOf(log),
  };
}

/** Milliseconds to the first token, and for each later one. */
async function time(promptLength: number, maxTokens: number, sampling = {}): Promise<{ first: number; each: number }> {
  const ids = Array.from({ length: promptLength }, (_, i) => (i * 7919) % config.vocabulary);
  const [start, arrivals] = [performance.now(), [] as number[]];
  for await (const delta of model.stream({ ids, maxTokens, ignoreEos: true, seed: 1, ...sampling })) {
    arrivals.push(...delta.ids.map(() => performance.now()));
  }
  assert.equal(arrivals.length, maxTokens);
  return { first: arrivals[0] - start, each: (arrivals[maxTokens - 1] - arrivals[0]) / (maxTokens - 1) };
}

const start = performance.now();
const { model, decoder, launches } = await load();
await gpu.synchronize();
const [loadSeconds, loaded] = [(performance.now() - start) / 1000, gpu.memory()];

const cold = await time(KEYS, 2);
const sampled = [await time(KEYS, TOKENS), await time(KEYS, TOKENS), await time(KEYS, TOKENS)];
const greedy = await time(KEYS, TOKENS, { temperature: 0 });
const [, long] = [await time(LONG_PROMPT, 1), await time(LONG_PROMPT, 1)];
using logits = await model.logits([1, 2, 3, 4]);
const values = await logits.toArray();
const logitsRms = Math.sqrt(values.reduce((sum, it) => sum + it * it, 0) / values.length);
assert(logitsRms > 0.5 && logitsRms < 2, `the logits should be of unit size, but their RMS is ${logitsRms}`);

const report = {
  commit: existsSync(COMMIT_FILE) ? readFileSync(COMMIT_FILE, "utf8").trim() : undefined,
  ...{ device: gpu.info.name, weights: "seeded", format: quantize ?? "bf16", layers: config.layers.length },
  ...{ width: config.width, maxContext: model.maxContext, loadSeconds, keys: KEYS },
  tokenMilliseconds: { sampled: median(sampled.map(({ each }) => each)), greedy: greedy.each },
  firstTokenMilliseconds: {
    [KEYS]: median(sampled.map(({ first }) => first)),
    [LONG_PROMPT]: long.first,
    [`${KEYS}, cold`]: cold.first,
  },
  launches: { total: Object.values(launches).reduce((sum, it) => sum + it), ...launches },
  gibibytes: {
    final: loaded.liveBytes / 2 ** 30,
    peakOfLoad: loaded.peakBytes / 2 ** 30,
    peakOfRun: gpu.memory().peakBytes / 2 ** 30,
    reserved: gpu.memory().reservedBytes / 2 ** 30,
  },
  logitsRms,
  promptCalls: flags.prompt && (await timeLayerCalls(decoder, 0, Number(flags.prompt))),
  layerCalls: await timeLayerCalls(decoder, KEYS),
};
model.dispose();
const json = JSON.stringify(report, (_, it) => (typeof it === "number" ? Number(it.toFixed(3)) : it), 2);
console.log(json);
const out = process.env.OUT ?? ".reports";
mkdirSync(out, { recursive: true });
writeFileSync(join(out, `llm-${report.format}.json`), `${json}\n`);
