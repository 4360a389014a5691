// Has a release write each kind of file that it can, with what it computes from them, for cli's storedFiles.test.ts.
//   node tools/release/writeStoredFiles.ts BUILT_CHECKOUT packages/cli/test/fixtures/COMMIT
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import type { DType, Op, Tensor, TensorSketch } from "../../packages/core/dist/index.js";

type Core = typeof import("../../packages/core/dist/index.js");
type TuningCache = typeof import("../../packages/core/dist/op/tuningCache.js");
type Int8 = typeof import("../../packages/int8-gemm-bias/dist/index.js");
type Layers = typeof import("../../packages/layers/dist/index.js");
type Llm = typeof import("../../packages/llm/dist/index.js");

interface TunedCall {
  readonly from: string;
  readonly op: string;
  readonly inputs: Readonly<Record<string, TensorSketch>>;
  readonly options: object;
  /** Stands for the winner of a search, which needs a GPU. The plan fills in the other tuned knobs. */
  readonly config: Readonly<Record<string, string | number>>;
}

const [checkout, target] = process.argv.slice(2).map((it) => resolve(it));
const built = (name: string, file = "index"): string => join(checkout, "packages", name, "dist", `${file}.js`);
const { device, DTYPES, H100, loadTensors, saveTensors }: Core = await import(built("core"));
const cpu = device("cpu");
const scratch = mkdtempSync(join(tmpdir(), "warpfuse-"));

const sketch = (dtype: DType, ...shape: number[]): TensorSketch => ({ dtype, shape });
const half = (...shape: number[]): TensorSketch => sketch("bfloat16", ...shape);
const CALLS: readonly TunedCall[] = [
  {
    from: "gelu-cat",
    op: "geluCat",
    inputs: { attention: half(4096, 3072), mlp: half(4096, 12288) },
    options: {},
    config: { waves: 4 },
  },
  {
    from: "int8-gemm-bias",
    op: "int8Gemm",
    inputs: {
      a: sketch("int8", 4096, 3072),
      aScale: sketch("float32", 4096),
      weight: sketch("int8", 3072, 3072),
      weightScale: sketch("float32", 3072),
    },
    options: {},
    config: { tile: "128x128", band: 2 },
  },
  {
    from: "int8-gemm-bias",
    op: "quantizeInt8",
    inputs: { x: half(4096, 3072) },
    options: { rotate: 256 },
    config: { lookahead: 2 },
  },
  {
    from: "sdpa-d192",
    op: "sdpa",
    inputs: { q: half(2, 2048, 16, 192), k: half(2, 2048, 16, 192), v: half(2, 2048, 16, 128) },
    options: { causal: true },
    config: { scheduler: "natural" },
  },
  {
    from: "swiglu-mxfp8",
    op: "swigluMxfp8",
    inputs: { x: half(4096, 4096) },
    options: { layout: "both" },
    config: {},
  },
  {
    from: "gdn-verify",
    op: "gdnVerify",
    inputs: {
      q: half(32, 16, 128),
      k: half(32, 16, 128),
      v: half(32, 48, 128),
      a: half(32, 48),
      b: half(32, 48),
      aLog: half(48),
      dtBias: half(48),
      state: sketch("float32", 32, 48, 128, 128),
      slots: sketch("int32", 8, 4),
      accepted: sketch("int32", 8),
    },
    options: {},
    config: { warps: 2 },
  },
];

async function writeTuningCache(): Promise<void> {
  const module = ["op", "tune"].map((it) => built("core", `${it}/tuningCache`)).find(existsSync) as string;
  const { writeTuned }: TuningCache = await import(module);
  process.env.WARPFUSE_CACHE_DIR = join(target, "cache");
  const calls: TunedCall[] = [];
  for (const call of CALLS) {
    const op: Op = (await import(built(call.from)))[call.op];
    const { tuning } = op.definition;
    if (!tuning) throw new Error(`${call.op} is not tuned`);
    const planned = op.planFor(H100, call.inputs, { ...call.options, config: call.config }).config;
    const config = Object.fromEntries(Object.entries(planned).filter(([knob]) => tuning.knobs.includes(knob)));
    // Only a plan has the checked call from which the key is made.
    const describe = tuning.problem;
    let problem = {};
    Object.assign(tuning, { problem: (...args: Parameters<typeof describe>) => (problem = describe(...args)) });
    op.planFor(H100, call.inputs, { ...call.options });
    await writeTuned({ op: call.op, version: tuning.version, gpu: H100.name, problem }, config);
    calls.push({ ...call, config } as TunedCall);
  }
  writeFileSync(join(target, "calls.json"), `${JSON.stringify(calls)}\n`);
}

function quantize(source: string, name: string, ...flags: string[]): string {
  const command = [join(checkout, "packages/cli/bin/warpfuse.js"), "quantize", source, "-o", join(target, name)];
  execFileSync(process.execPath, [...command, "--device=cpu", ...flags], { stdio: "inherit" });
  return join(target, name);
}

let seed = 0;
const random = (...shape: number[]): Tensor<"bfloat16"> => cpu.randn(shape, "bfloat16", { seed: ++seed, std: 0.1 });

/** One layer of Llama, whose widths take FP8's blocks. It has the toy model's vocabulary. */
async function writeLlama(): Promise<string> {
  const toy = JSON.parse(readFileSync(join(checkout, "packages/llm/test/fixtures/qwen-chat/config.json"), "utf8"));
  const { vocab_size } = toy.text_config ?? toy;
  const sizes = { hidden_size: 128, intermediate_size: 128, num_hidden_layers: 1, num_attention_heads: 2, vocab_size };
  const projections = [..."qkvo"].map((it) => `self_attn.${it}`).concat("mlp.gate", "mlp.up", "mlp.down");
  const norms = ["layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"];
  const folder = join(scratch, "llama");
  mkdirSync(folder);
  const config = { model_type: "llama", tie_word_embeddings: true, ...sizes };
  writeFileSync(join(folder, "config.json"), JSON.stringify(config));
  await saveTensors(join(folder, "model.safetensors"), {
    "model.embed_tokens.weight": random(vocab_size, 128),
    ...Object.fromEntries(projections.map((it) => [`model.layers.0.${it}_proj.weight`, random(128, 128)])),
    ...Object.fromEntries(norms.map((it) => [`model.${it}.weight`, cpu.empty([128], "bfloat16").fill(1)])),
  });
  for (const file of ["tokenizer.json", "tokenizer_config.json"])
    writeFileSync(join(folder, file), readFileSync(join(checkout, "packages/llm/test/fixtures/qwen-chat", file)));
  return folder;
}

mkdirSync(target, { recursive: true });
await writeTuningCache();
const ofEachDType = DTYPES.map((it) => [it, cpu.tensor([1, 2, 4, 8, 16, 32], [2, 3], it)]);
await saveTensors(join(target, "tensors.safetensors"), Object.fromEntries(ofEachDType), { metadata: { by: "é" } });

const floats = join(scratch, "layer.safetensors");
await saveTensors(floats, { "mlp.weight": random(16, 256), "mlp.bias": random(16) });
const x = random(2, 256);
const results: Record<string, Tensor> = { x };
const { loadInt8Linear }: Int8 = await import(built("int8-gemm-bias"));
for (const [name, ...flags] of [["int8"], ["int8-rotated", "--rotate=256"]]) {
  const file = await loadTensors(quantize(floats, `${name}.safetensors`, ...flags), { device: cpu });
  results[name] = (await loadInt8Linear(file, "mlp")).forward(x);
}

if (existsSync(built("llm"))) {
  const { LinearLayer }: Layers = await import(built("layers"));
  const { tensors } = await loadTensors(quantize(floats, "fp8.safetensors", "--format=fp8"), { device: cpu });
  const weights = {
    weight: tensors["mlp.weight"],
    weightScale: tensors["mlp.weight_scale"],
    bias: tensors["mlp.bias"],
  };
  results.fp8 = new LinearLayer(weights as ConstructorParameters<typeof LinearLayer>[0]).forward(x);

  const { loadModel }: Llm = await import(built("llm"));
  const llama = await writeLlama();
  const logitsIn = async (format: string): Promise<Tensor> => {
    using model = await loadModel(quantize(llama, `${format}-llama`, `--format=${format}`), { device: cpu });
    return await model.logits([5, 60, 200]);
  };
  results.logits = await logitsIn("fp8");
  if (existsSync(built("w4a16-gemm"))) results.int4Logits = await logitsIn("int4");
}
await saveTensors(join(target, "results.safetensors"), results);
rmSync(scratch, { recursive: true });
