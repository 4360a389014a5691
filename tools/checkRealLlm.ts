// A published model against transformers on the CPU: logits, a greedy reply, and what INT8 and FP8 cost.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { loadTensors, type Tensor, type TensorFile } from "../packages/core/dist/index.js";
import { relativeError } from "../packages/core/dist/kit.js";
import { quantizeCheckpointFp8 } from "../packages/float-gemm/dist/index.js";
import { openModelFolder } from "../packages/hub/dist/index.js";
import { type LoadModelOptions, loadModel } from "../packages/llm/dist/index.js";
import { run } from "./shell.ts";

const {
  values: { python, only },
  positionals: [name = "HuggingFaceTB/SmolLM2-135M-Instruct"],
} = parseArgs({
  allowPositionals: true,
  options: { python: { type: "string", default: "python3" }, only: { type: "string" } },
});
assert([undefined, "int8", "fp8"].includes(only), "--only must be int8 or fp8");

const TEXT = `The lighthouse keeper climbed 112 steps every evening to light the lamp. In winter, when storms came in \
from the north, ships relied on it to find the harbour. Today the light is automatic, and the house is a museum.

def mean(values):
    return sum(values) / len(values)

Water boils at 100 degrees Celsius at sea level, but at a lower temperature in the mountains, because the air pressure \
is lower there.`;
const [QUESTION, MOST_TOKENS] = ["What is the capital of France?", 12];
/** Rounding stays well below this, and a misread scale far above. */
const MOST_KL = 0.2;

async function logProbabilities(logits: Tensor): Promise<Float64Array[]> {
  const [values, [rows, width]] = [await (logits as Tensor<"float32">).toArray(), logits.shape];
  return Array.from({ length: rows }, (_, i) => {
    const row = Float64Array.from(values.subarray(i * width, (i + 1) * width));
    const most = row.reduce((a, b) => Math.max(a, b));
    const total = most + Math.log(row.reduce((sum, it) => sum + Math.exp(it - most), 0));
    return row.map((it) => it - total);
  });
}

/** The mean KL divergence is in nats for each token. */
async function compare(got: Tensor, want: Tensor): Promise<{ error: number; kl: number; sameTop: number }> {
  const [ours, theirs] = [await logProbabilities(got), await logProbabilities(want)];
  const topOf = (row: Float64Array): number => row.reduce((best, it, i) => (it > row[best] ? i : best), 0);
  const mean = (of: (p: Float64Array, q: Float64Array) => number): number =>
    theirs.reduce((sum, p, i) => sum + of(p, ours[i]), 0) / theirs.length;
  return {
    error: await relativeError(got, want),
    kl: mean((p, q) => p.reduce((sum, it, i) => sum + Math.exp(it) * (it - q[i]), 0)),
    sameTop: mean((p, q) => Number(topOf(p) === topOf(q))),
  };
}

const folder = await openModelFolder(name);
await Promise.all([folder.weights(), folder.tokenizer()]);
const scratch = mkdtempSync(join(tmpdir(), "warpfuse-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));

function fromTransformers(path: string): Promise<TensorFile> {
  const file = join(scratch, "expected.safetensors");
  run(python, [join(import.meta.dirname, "oracle/real_llm.py"), path, file, TEXT, QUESTION, String(MOST_TOKENS)]);
  return loadTensors(file, { device: "cpu" });
}

const { tensors, metadata } = await fromTransformers(folder.path);
const listOf = async (tensor: Tensor): Promise<number[]> => [...(await (tensor as Tensor<"int32">).toArray())];
const ids = await listOf(tensors.ids);

const model = await loadModel(folder.path, { maxContext: 512 });
const floats = await model.logits(ids);
const messages = [{ role: "user" as const, content: QUESTION }];
const reply = await model.generate({ messages, temperature: 0, maxTokens: MOST_TOKENS });
model.dispose();
console.log(`transformers: ${JSON.stringify(metadata.reply)}\nWarpfuse:     ${JSON.stringify(reply.text)}`);

const ours = await compare(floats, tensors.logits);
const theirs = await compare(tensors.bf16, tensors.logits);
const table: Record<string, typeof ours> = {
  "transformers BF16 from FP32": theirs,
  "BF16 from transformers FP32": ours,
};

async function logitsOf(path: string, options: LoadModelOptions = {}): Promise<Tensor> {
  const quantized = await loadModel(path, { maxContext: 512, ...options });
  return quantized.logits(ids).finally(() => quantized.dispose());
}

for (const rotate of only === "fp8" ? [] : [true, false]) {
  const logits = await logitsOf(folder.path, { quantize: "int8", rotate });
  table[`INT8, ${rotate ? "rotated" : "not rotated"}, from BF16`] = await compare(logits, floats);
}
if (only !== "int8") {
  const written = join(scratch, "fp8");
  await quantizeCheckpointFp8(folder.path, written);
  const [stored, dequantized] = [await logitsOf(written), (await fromTransformers(written)).tensors.logits];
  Object.assign(table, {
    "FP8 on load, from BF16": await compare(await logitsOf(folder.path, { quantize: "fp8" }), floats),
    "FP8 folder, from BF16": await compare(stored, floats),
    "FP8 folder, from transformers on it": await compare(stored, dequantized),
    "transformers on the FP8 folder, from FP32": await compare(dequantized, tensors.logits),
  });
}
console.log(`${name}, ${ids.length} tokens, on ${floats.device.info.name}:`);
console.table(table);
assert.deepEqual(reply.ids, await listOf(tensors.greedy), "the greedy replies differ");
assert(ours.error < Math.max(0.03, 1.5 * theirs.error), "the logits are off by more than BF16 explains");
for (const [row, { kl }] of Object.entries(table)) assert(kl < MOST_KL, `${row}: the KL divergence is ${kl}`);
