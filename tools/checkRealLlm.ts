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
import { saveReport } from "./gpu/saveReport.ts";
import type { AccuracyRow } from "./report/recordings.ts";
import { currentCommit, run } from "./shell.ts";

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
const MOST_MILLINATS = 200;

async function logProbabilities(logits: Tensor): Promise<Float64Array[]> {
  const [values, [rows, width]] = [await (logits as Tensor<"float32">).toArray(), logits.shape];
  return Array.from({ length: rows }, (_, i) => {
    const row = Float64Array.from(values.subarray(i * width, (i + 1) * width));
    const most = row.reduce((a, b) => Math.max(a, b));
    const total = most + Math.log(row.reduce((sum, it) => sum + Math.exp(it - most), 0));
    return row.map((it) => it - total);
  });
}

async function compare(got: Tensor, want: Tensor): Promise<Omit<AccuracyRow, "run" | "against">> {
  const [ours, theirs] = [await logProbabilities(got), await logProbabilities(want)];
  const topOf = (row: Float64Array): number => row.reduce((best, it, i) => (it > row[best] ? i : best), 0);
  const total = (of: (p: Float64Array, q: Float64Array) => number): number =>
    theirs.reduce((sum, p, i) => sum + of(p, ours[i]), 0);
  return {
    percent: 100 * (await relativeError(got, want)),
    millinats: (1000 * total((p, q) => p.reduce((sum, it, i) => sum + Math.exp(it) * (it - q[i]), 0))) / theirs.length,
    sameTop: total((p, q) => Number(topOf(p) === topOf(q))),
  };
}

const commit = currentCommit();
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

const rows: AccuracyRow[] = [];
async function addRow(run: string, got: Tensor, against: string, want: Tensor): Promise<void> {
  rows.push({ run, against, ...(await compare(got, want)) });
}

async function logitsOf(path: string, options: LoadModelOptions = {}): Promise<Tensor> {
  const quantized = await loadModel(path, { maxContext: 512, ...options });
  return quantized.logits(ids).finally(() => quantized.dispose());
}

const exact = ["transformers in FP32", tensors.logits] as const;
const own = ["Warpfuse in BF16", floats] as const;
await addRow("transformers in BF16", tensors.bf16, ...exact);
await addRow("BF16", floats, ...exact);
if (only !== "fp8") {
  await addRow('`quantize: "int8"`', await logitsOf(folder.path, { quantize: "int8" }), ...own);
  await addRow(
    "The same with `rotate: false`",
    await logitsOf(folder.path, { quantize: "int8", rotate: false }),
    ...own,
  );
}
if (only !== "int8") {
  const written = join(scratch, "fp8");
  await quantizeCheckpointFp8(folder.path, written);
  const [stored, dequantized] = [await logitsOf(written), (await fromTransformers(written)).tensors.logits];
  await addRow('`quantize: "fp8"`', await logitsOf(folder.path, { quantize: "fp8" }), ...own);
  await addRow("The FP8 folder that `warpfuse quantize` writes", stored, ...own);
  await addRow("That folder", stored, "transformers on it, dequantised to FP32", dequantized);
  await addRow("transformers on that folder", dequantized, ...exact);
}
saveReport("accuracy", floats.device, { commit, weights: name, tokens: ids.length, rows });

const [theirs, ours] = rows;
assert.deepEqual(reply.ids, await listOf(tensors.greedy), "the greedy replies differ");
assert(ours.percent < Math.max(3, 1.5 * theirs.percent), "the logits are off by more than BF16 explains");
for (const row of rows)
  assert(row.millinats < MOST_MILLINATS, `${row.run}: the KL divergence is ${row.millinats} millinats`);
