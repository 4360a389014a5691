// A published model on the default device, against transformers on the CPU: logits, a greedy reply, and what each
// format costs.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs, promisify } from "node:util";
import { device, loadTensors, scope, type Tensor, type TensorFile } from "../packages/core/dist/index.js";
import { oneOf } from "../packages/core/dist/kit.js";
import { quantizeCheckpointFp8 } from "../packages/float-gemm/dist/index.js";
import { openModelFolder } from "../packages/hub/dist/index.js";
import { quantizeCheckpoint } from "../packages/int8-gemm-bias/dist/index.js";
import { type LanguageModel, type LoadModelOptions, loadModel } from "../packages/llm/dist/index.js";
import { quantizeCheckpointInt4 } from "../packages/w4a16-gemm/dist/index.js";
import { compareLogits, type Logits, takeLogits } from "./compareLogits.ts";
import { COMMIT_FILE } from "./gpu/bundleForGpu.ts";
import { saveReport } from "./gpu/saveReport.ts";
import type { AccuracyRow } from "./report/recordings.ts";
import { currentCommit } from "./shell.ts";

const {
  values: flags,
  positionals: [name = "HuggingFaceTB/SmolLM2-135M-Instruct"],
} = parseArgs({
  allowPositionals: true,
  options: {
    python: { type: "string", default: "python3" },
    folder: { type: "string" },
    only: { type: "string" },
    characters: { type: "string", default: "Infinity" },
  },
});
/** The folders that oracle/convert_llm.py writes. */
const CONVERTED = ["fp16", "fp8-weights", "w8a16", "mxfp8", "int4-zeros", "nvfp4", "mxfp4"] as const;
const PART_NAMES = ["cache", "int8", "fp8", "int4", ...CONVERTED] as const;
type PartName = (typeof PART_NAMES)[number];
const parts = flags.only?.split(",").map((it) => oneOf(...PART_NAMES)(it, "--only")) ?? PART_NAMES;

/** Some of the project's own prose and code, kept as it is so that runs can be compared. */
const TEXT = readFileSync(join(import.meta.dirname, "oracle/sample_text.txt"), "utf8").slice(
  0,
  Number(flags.characters),
);
/** Copying and comparing logits takes most of the time, so only every third token's are. Odd, to meet each row of a tile. */
const STRIDE = 3;
const QUESTION = "What is the capital of France?";
const MOST_TOKENS = 12;

/** Each kind of rounding stays below its limit, and a misread scale is far above. FP4's scales are not searched for. */
const MOST_MILLINATS = { bf16: 10, eightBits: 200, int4: 600, fp4: 1000 };

const here = device();
const isGpu = here.kind === "cuda";
const commit = isGpu && existsSync(COMMIT_FILE) ? readFileSync(COMMIT_FILE, "utf8").trim() : currentCommit();
const folder = await openModelFolder(flags.folder ?? name);
await Promise.all([folder.weights(), folder.tokenizer()]);
const scratch = mkdtempSync(join(tmpdir(), "warpfuse-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));

const folderOf = (part: PartName): string => join(scratch, part);
const resultsOf = (part: PartName | "float"): string => join(scratch, `${part}.safetensors`);

/** With a GPU in sight, transformers would run FP8 in kernels from the Hub. Beside a GPU, several runs share the cores. */
const env = {
  ...process.env,
  CUDA_VISIBLE_DEVICES: "",
  OMP_WAIT_POLICY: "PASSIVE",
  ...(isGpu && { OMP_NUM_THREADS: "4" }),
};

async function runTransformers(part: PartName | "float", path: string, ...options: string[]): Promise<void> {
  const program = join(import.meta.dirname, "oracle/real_llm.py");
  const args = [program, path, resultsOf(part), TEXT, `--stride=${STRIDE}`, ...options];
  const running = promisify(execFile)(flags.python, args, { env });
  await running.catch((error) => assert.fail(`transformers failed: ${error.stderr?.slice(-2000) || error.code}`));
}

async function takeResults(part: PartName | "float"): Promise<TensorFile> {
  return loadTensors(resultsOf(part), { device: "cpu" }).finally(() => rmSync(resultsOf(part)));
}

/** Writes a part's folder, and has transformers run it if it can. */
async function prepare(part: PartName): Promise<void> {
  const target = folderOf(part);
  if (part === "int8") {
    cpSync(folder.path, target, { recursive: true, dereference: true, filter: (it) => !it.includes(".safetensors") });
    await quantizeCheckpoint(folder.path, join(target, "model.safetensors"));
  } else if (part === "fp8") {
    await quantizeCheckpointFp8(folder.path, target);
    await runTransformers(part, target);
  } else if (part === "int4") {
    await quantizeCheckpointInt4(folder.path, target, { group: 32 });
    await runTransformers(part, target);
  } else if (part !== "cache") await runTransformers(part, folder.path, "--convert", part, target);
}

// A GPU leaves the cores free, so there all parts are prepared at once. A failure is reported in its part's turn.
const prepared = new Map(isGpu ? parts.map((part) => [part, prepare(part)]) : []);
for (const it of prepared.values()) it.catch(() => {});

await runTransformers("float", folder.path, "--chat", QUESTION, String(MOST_TOKENS));
const { tensors, metadata } = await takeResults("float");
const listOf = async (tensor: Tensor): Promise<number[]> => [...(await (tensor as Tensor<"int32">).toArray())];
const ids = await listOf(tensors.ids);

async function score(model: LanguageModel): Promise<Logits> {
  using all = await model.logits(ids);
  const rows = Math.floor(ids.length / STRIDE);
  return await takeLogits(
    scope(() =>
      all
        .narrow(0, 0, rows * STRIDE)
        .reshape([rows, STRIDE, -1])
        .select(1, STRIDE - 1),
    ),
  );
}

const SIZES = { maxContext: Math.max(ids.length + 1, 256), maxRequests: 1 };
const model = await loadModel(folder.path, SIZES);
const floats = await score(model);
const messages = [{ role: "user" as const, content: QUESTION }];
const reply = await model.generate({ messages, temperature: 0, maxTokens: MOST_TOKENS });
model.dispose();
console.log(`transformers: ${JSON.stringify(metadata.reply)}\nWarpfuse:     ${JSON.stringify(reply.text)}`);

const rows: AccuracyRow[] = [];
const failures: string[] = [];
type Rounding = keyof typeof MOST_MILLINATS;

async function addRow(run: string, got: Logits, against: string, want: Logits, rounding: Rounding): Promise<void> {
  const row = { run, against, ...(await compareLogits(got, want)), commit };
  console.log(JSON.stringify(row));
  rows.push(row);
  if (!(row.millinats < MOST_MILLINATS[rounding]))
    failures.push(`${run}: the KL divergence is ${row.millinats} millinats`);
}

async function logitsOf(path: string, options: LoadModelOptions = {}): Promise<Logits> {
  using quantized = await loadModel(path, { ...SIZES, ...options });
  return await score(quantized);
}

const exact = ["transformers in FP32", await takeLogits(tensors.logits)] as const;
const own = ["Warpfuse in BF16", floats] as const;

async function addOption(run: string, options: LoadModelOptions): Promise<void> {
  await addRow(run, await logitsOf(folder.path, options), ...own, options.quantize === "int4" ? "int4" : "eightBits");
}

/** `apart` is the rounding by which the two may differ on the same weights. Gives transformers' logits. */
async function addFolder(run: string, part: PartName, rounding: Rounding, apart: Rounding): Promise<Logits> {
  const stored = await logitsOf(folderOf(part));
  const dequantized = await takeLogits((await takeResults(part)).tensors.logits);
  await addRow(run, stored, ...own, rounding);
  await addRow("That folder", stored, "transformers on it, dequantised to FP32", dequantized, apart);
  return dequantized;
}

async function addOwnFolder(run: string, part: PartName, rounding: Rounding, apart: Rounding): Promise<void> {
  await addRow("transformers on that folder", await addFolder(run, part, rounding, apart), ...exact, rounding);
}

const PARTS: Record<PartName, () => Promise<unknown>> = {
  cache: () => addOption('`kvCache: "fp8"`', { kvCache: "fp8" }),
  async int8() {
    await addOption('`quantize: "int8"`', { quantize: "int8" });
    await addOption("The same with `rotate: false`", { quantize: "int8", rotate: false });
    await addRow(
      "The INT8 file that `warpfuse quantize` writes",
      await logitsOf(folderOf("int8")),
      ...own,
      "eightBits",
    );
  },
  async fp8() {
    await addOption('`quantize: "fp8"`', { quantize: "fp8" });
    await addOwnFolder("The FP8 folder that it writes", "fp8", "eightBits", "eightBits");
  },
  async int4() {
    await addOption('`quantize: "int4"`', { quantize: "int4" });
    await addOwnFolder("The INT4 folder that `warpfuse quantize` writes with `--group 32`", "int4", "int4", "bf16");
  },
  fp16: () => addFolder("An FP16 folder", "fp16", "bf16", "bf16"),
  "fp8-weights": () => addFolder("An FP8 folder with 16-bit activations", "fp8-weights", "eightBits", "bf16"),
  w8a16: () => addFolder("An INT8 folder with 16-bit activations", "w8a16", "eightBits", "bf16"),
  mxfp8: () => addFolder("An MXFP8 folder", "mxfp8", "eightBits", "bf16"),
  "int4-zeros": () => addFolder("An INT4 folder with zero points", "int4-zeros", "int4", "bf16"),
  nvfp4: () => addFolder("An NVFP4 folder", "nvfp4", "fp4", "bf16"),
  mxfp4: () => addFolder("An MXFP4 folder", "mxfp4", "fp4", "bf16"),
};

await addRow("transformers in BF16", await takeLogits(tensors.bf16), ...exact, "bf16");
await addRow("BF16", floats, ...exact, "bf16");
for (const part of parts) {
  await (prepared.get(part) ?? prepare(part))
    .then(PARTS[part])
    .catch((error) => failures.push(`${part}: ${error.stack}`));
}
saveReport("accuracy", here, { commit, weights: name, rows });

const [theirs, ours] = rows;
assert(failures.length === 0, failures.join("\n"));
assert.deepEqual(reply.ids, await listOf(tensors.greedy), "the greedy replies differ");
assert(ours.percent < Math.max(3, 1.5 * theirs.percent), "the logits are off by more than BF16 explains");
console.log(`oracle: ${name} agrees with transformers on ${here.info.name}, in ${rows.length} comparisons`);
