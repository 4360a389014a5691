// A published model against transformers on the CPU: logits, a greedy reply, and what each format costs.
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { loadTensors, type Tensor, type TensorFile } from "../packages/core/dist/index.js";
import { oneOf } from "../packages/core/dist/kit.js";
import { quantizeCheckpointFp8 } from "../packages/float-gemm/dist/index.js";
import { openModelFolder } from "../packages/hub/dist/index.js";
import { type LoadModelOptions, loadModel } from "../packages/llm/dist/index.js";
import { quantizeCheckpointInt4 } from "../packages/w4a16-gemm/dist/index.js";
import { saveReport } from "./gpu/saveReport.ts";
import type { AccuracyRow } from "./report/recordings.ts";
import { currentCommit, run } from "./shell.ts";

const {
  values: flags,
  positionals: [name = "HuggingFaceTB/SmolLM2-135M-Instruct"],
} = parseArgs({
  allowPositionals: true,
  options: { python: { type: "string", default: "python3" }, only: { type: "string" } },
});
const PART_NAMES = ["int4", "cache", "int8", "fp8"] as const;
const only = oneOf(undefined, ...PART_NAMES)(flags.only, "--only");

/** Some of the project's own prose and code, kept as it is so that runs can be compared. */
const TEXT = readFileSync(join(import.meta.dirname, "oracle/sample_text.txt"), "utf8");
const QUESTION = "What is the capital of France?";
const MOST_TOKENS = 12;

/** Rounding to 8 bits or to 4 stays below these, and a misread scale is far above. */
const MOST_MILLINATS = { 8: 200, 4: 600 };

type Figures = Omit<AccuracyRow, "run" | "against" | "commit">;

/** One position's squared error and size, its KL divergence, and whether the likeliest tokens agree. */
function compareRow(got: Float32Array, want: Float32Array): number[] {
  let ourTop = 0;
  let theirTop = 0;
  for (let i = 0; i < want.length; i++) {
    if (got[i] > got[ourTop]) ourTop = i;
    if (want[i] > want[theirTop]) theirTop = i;
  }
  let error = 0;
  let size = 0;
  let ourTotal = 0;
  let theirTotal = 0;
  let gap = 0;
  for (let i = 0; i < want.length; i++) {
    const ours = got[i] - got[ourTop];
    const theirs = want[i] - want[theirTop];
    const weight = Math.exp(theirs);
    error += (got[i] - want[i]) ** 2;
    size += want[i] ** 2;
    ourTotal += Math.exp(ours);
    theirTotal += weight;
    gap += weight * (theirs - ours);
  }
  return [error, size, gap / theirTotal + Math.log(ourTotal / theirTotal), Number(ourTop === theirTop)];
}

async function compare(got: Tensor, want: Tensor): Promise<Figures> {
  const [positions] = want.shape;
  let sums = [0, 0, 0, 0];
  for (let i = 0; i < positions; i++) {
    using ours = got.select(0, i) as Tensor<"float32">;
    using theirs = want.select(0, i) as Tensor<"float32">;
    sums = compareRow(await ours.toArray(), await theirs.toArray()).map((it, n) => it + sums[n]);
  }
  const [error, size, nats, sameTop] = sums;
  return { percent: 100 * Math.sqrt(error / size), millinats: (1000 * nats) / positions, sameTop, tokens: positions };
}

const commit = currentCommit();
const folder = await openModelFolder(name);
await Promise.all([folder.weights(), folder.tokenizer()]);
const scratch = mkdtempSync(join(tmpdir(), "warpfuse-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));

function fromTransformers(path: string, ...chat: string[]): Promise<TensorFile> {
  const file = join(scratch, "expected.safetensors");
  run(flags.python, [join(import.meta.dirname, "oracle/real_llm.py"), path, file, TEXT, ...chat]);
  return loadTensors(file, { device: "cpu" });
}

const { tensors, metadata } = await fromTransformers(folder.path, QUESTION, String(MOST_TOKENS));
const listOf = async (tensor: Tensor): Promise<number[]> => [...(await (tensor as Tensor<"int32">).toArray())];
const ids = await listOf(tensors.ids);

const SIZES = { maxContext: ids.length + 1, maxRequests: 1 };
const model = await loadModel(folder.path, SIZES);
const floats = await model.logits(ids);
const messages = [{ role: "user" as const, content: QUESTION }];
const reply = await model.generate({ messages, temperature: 0, maxTokens: MOST_TOKENS });
model.dispose();
console.log(`transformers: ${JSON.stringify(metadata.reply)}\nWarpfuse:     ${JSON.stringify(reply.text)}`);

const rows: AccuracyRow[] = [];
const failures: string[] = [];

async function addRow(run: string, got: Tensor, against: string, want: Tensor, bits: 4 | 8 = 8): Promise<void> {
  const row = { run, against, ...(await compare(got, want)), commit };
  console.log(JSON.stringify(row));
  rows.push(row);
  if (!(row.millinats < MOST_MILLINATS[bits])) failures.push(`${run}: the KL divergence is ${row.millinats} millinats`);
}

async function logitsOf(path: string, options: LoadModelOptions = {}): Promise<Tensor> {
  const quantized = await loadModel(path, { ...SIZES, ...options });
  return quantized.logits(ids).finally(() => quantized.dispose());
}

const exact = ["transformers in FP32", tensors.logits] as const;
const own = ["Warpfuse in BF16", floats] as const;

async function addOption(run: string, options: LoadModelOptions): Promise<void> {
  using logits = await logitsOf(folder.path, options);
  await addRow(run, logits, ...own, options.quantize === "int4" ? 4 : 8);
}

async function addFolder(run: string, path: string, bits: 4 | 8): Promise<void> {
  using stored = await logitsOf(path);
  using dequantized = (await fromTransformers(path)).tensors.logits;
  await addRow(run, stored, ...own, bits);
  await addRow("That folder", stored, "transformers on it, dequantised to FP32", dequantized);
  await addRow("transformers on that folder", dequantized, ...exact, bits);
}

const PARTS: Record<(typeof PART_NAMES)[number], () => Promise<void>> = {
  async int8() {
    await addOption('`quantize: "int8"`', { quantize: "int8" });
    await addOption("The same with `rotate: false`", { quantize: "int8", rotate: false });
  },
  async fp8() {
    await addOption('`quantize: "fp8"`', { quantize: "fp8" });
    await quantizeCheckpointFp8(folder.path, join(scratch, "fp8"));
    await addFolder("The FP8 folder that it writes", join(scratch, "fp8"), 8);
  },
  async int4() {
    await addOption('`quantize: "int4"`', { quantize: "int4" });
    await quantizeCheckpointInt4(folder.path, join(scratch, "int4"), { group: 32 });
    await addFolder("The INT4 folder that `warpfuse quantize` writes with `--group 32`", join(scratch, "int4"), 4);
  },
  cache: () => addOption('`kvCache: "fp8"`', { kvCache: "fp8" }),
};

await addRow("transformers in BF16", tensors.bf16, ...exact);
tensors.bf16.dispose();
await addRow("BF16", floats, ...exact);
for (const part of only ? [only] : PART_NAMES) await PARTS[part]();
saveReport("accuracy", floats.device, { commit, weights: name, rows });

const [theirs, ours] = rows;
assert.deepEqual(reply.ids, await listOf(tensors.greedy), "the greedy replies differ");
assert(ours.percent < Math.max(3, 1.5 * theirs.percent), "the logits are off by more than BF16 explains");
assert.deepEqual(failures, []);
