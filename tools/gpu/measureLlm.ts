// Times a Qwen3.5 on seeded weights, by the wall clock and through the public `stream`.
import assert from "node:assert/strict";
import { parseArgs } from "node:util";
import { device, H100 } from "../../packages/core/dist/index.js";
import { median, oneOf, targetOf } from "../../packages/core/dist/kit.js";
import { settings } from "../../packages/core/dist/settings.js";
import { saveReport } from "./saveReport.ts";
import { freshPrompt, seededModel } from "./seeded27b.ts";
import { subjectOf } from "./subjectOf.ts";
import { callsOfStep, timePromptCalls, timeStepCalls } from "./timeLayerCalls.ts";

const { values: flags } = parseArgs({
  options: {
    quantize: { type: "string" },
    layers: { type: "string" },
    prompt: { type: "string" },
    moe: { type: "boolean", default: false },
    tiny: { type: "boolean", default: false },
  },
});
const quantize = oneOf(undefined, "int8", "fp8", "int4")(flags.quantize, "--quantize");
const [KEYS, TOKENS, LONG_PROMPT] = flags.tiny ? [16, 8, 64] : [1024, 64, 8192];
const gpu = device(flags.tiny ? undefined : "cuda");

/** What a token of the whole 27B may take in INT4 on an H100, on its own programs. */
const MOST_INT4_MILLISECONDS = 7.6;

/** The launches of the decoding graph by operation: kernels, and fills and copies of scratch. */
function countLaunches(): Record<string, number> {
  const plans = callsOfStep(runner).plans(gpu.kind === "cuda" ? targetOf(gpu) : H100);
  const counts: Record<string, number> = {};
  for (const { plan, scratches } of plans) {
    assert.deepEqual(plan.copies, [], `${plan.op} copies an operand`);
    const fills = scratches.filter(({ zeros }) => zeros === "filled").length;
    counts[plan.op] = (counts[plan.op] ?? 0) + plan.launches.length + fills;
  }
  return counts;
}

/** Milliseconds to the first token, and for each later one. */
async function time(promptLength: number, maxTokens: number, sampling = {}): Promise<{ first: number; each: number }> {
  const ids = freshPrompt(promptLength, model.vocabulary);
  await gpu.synchronize();
  const [start, arrivals] = [performance.now(), [] as number[]];
  for await (const delta of model.stream({ ids, maxTokens, ignoreEos: true, seed: 1, ...sampling })) {
    arrivals.push(...delta.ids.map(() => performance.now()));
  }
  assert.equal(arrivals.length, maxTokens);
  return { first: arrivals[0] - start, each: (arrivals[maxTokens - 1] - arrivals[0]) / (maxTokens - 1) };
}

const { config, layers, ending } = subjectOf(flags);
const start = performance.now();
const { model, runner } = await seededModel(config, { device: gpu, quantize, drafts: 0 });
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

const tokenMilliseconds = { sampled: median(sampled.map(({ each }) => each)), greedy: greedy.each };
const [format, launches] = [quantize ?? "bf16", countLaunches()];
saveReport(`llm-${format}${ending}`, gpu, {
  ...{ format, layers, maxContext: model.maxContext, loadSeconds, keys: KEYS },
  tokenMilliseconds,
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
  promptCalls: flags.prompt && (await timePromptCalls(runner, Number(flags.prompt))),
  layerCalls: await timeStepCalls(runner, KEYS, { size: 1, depth: 0 }),
});
model.dispose();
if (quantize === "int4" && layers === 64 && !flags.moe && !flags.tiny && !settings.portable)
  assert(tokenMilliseconds.sampled <= MOST_INT4_MILLISECONDS, `a token takes over ${MOST_INT4_MILLISECONDS} ms`);
