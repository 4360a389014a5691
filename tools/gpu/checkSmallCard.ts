// A four-bit Qwen3.5, on seeded weights, must load and answer a long prompt with drafts in the memory of a 24 GB card.
// It takes the rest of the GPU's memory, so it runs alone. Set WARPFUSE_PORTABLE=1 for the programs of such a card.
import assert from "node:assert/strict";
import { parseArgs } from "node:util";
import { device } from "../../packages/core/dist/index.js";
import { saveReport } from "./saveReport.ts";
import { freshPrompt, seededModel } from "./seeded27b.ts";
import { subjectOf } from "./subjectOf.ts";

const { values: flags } = parseArgs({
  options: { moe: { type: "boolean", default: false }, tiny: { type: "boolean", default: false } },
});
const GIB = 2 ** 30;
const LEFT = (flags.moe ? 22.5 : 22) * GIB;
const PROMPT = flags.tiny ? 300 : 32768;
const TOKENS = flags.tiny ? 16 : 128;
const gpu = device(flags.tiny ? undefined : "cuda");

const taken = flags.tiny ? 0 : Math.max(gpu.memory().freeBytes - LEFT, 0);
using ballast = gpu.empty([taken], "uint8");
const { freeBytes } = gpu.memory();
assert(flags.tiny || freeBytes <= LEFT, `${freeBytes} bytes are free`);

const { config, ending } = subjectOf(flags);
const start = performance.now();
const { model } = await seededModel(config, { device: gpu, quantize: "int4", drafts: 3 });
await gpu.synchronize();
const loaded = performance.now();
const ids = freshPrompt(PROMPT, model.vocabulary);
const reply = await model.generate({ ids, maxTokens: TOKENS, ignoreEos: true, temperature: 0 });
saveReport(`small-card${ending}`, gpu, {
  maxContext: model.maxContext,
  prompt: PROMPT,
  loadSeconds: (loaded - start) / 1000,
  replySeconds: (performance.now() - loaded) / 1000,
  tokensPerStep: TOKENS / reply.usage.steps,
  gibibytes: { free: freeBytes / GIB, peak: (gpu.memory().peakBytes - ballast.byteLength) / GIB },
});
model.dispose();
assert.equal(reply.ids.length, TOKENS);
assert(new Set(reply.ids).size > 1, "the reply is one token over and over, as it is from logits of NaN");
assert(reply.usage.steps < TOKENS - 1, "no draft was accepted");
