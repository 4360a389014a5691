import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { listTensors, loadTensors } from "@warpfuse/core";
import { relativeError } from "@warpfuse/core/kit";
import { quantizeCheckpointFp8 } from "@warpfuse/float-gemm";
import { quantizeCheckpoint } from "@warpfuse/int8-gemm-bias";
import { cpu, describeDevices, expectFailure, temporaryFolder } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { loadModel } from "../dist/index.js";
import { expectRefusal } from "./expectRefusal.ts";
import { CHATS, QWEN_CHAT, seededCase, writeFolder } from "./folders.ts";
import { compareFp8 } from "./fp8.ts";

/** From `tools/oracle/make_qwen.py --fp8 --layers LF --heads 2 1 1 2`. Its logits are of unquantised activations. */
const QWEN_FP8 = fileURLToPath(new URL("fixtures/qwen-fp8", import.meta.url));
const jsonOf = (folder, name) => JSON.parse(readFileSync(join(folder, name), "utf8"));
const CONFIG = jsonOf(QWEN_FP8, "config.json");
const [CASE] = jsonOf(QWEN_FP8, "expected.json");
const IDS = [...CASE.ids, ...CASE.greedy];
const { tensors: STORED } = await loadTensors(QWEN_FP8, { device: cpu });
const { 0: WANT } = (await loadTensors(join(QWEN_FP8, "expected.safetensors"), { device: cpu })).tensors;
const DOWN = "model.language_model.layers.0.mlp.down_proj";

const E4M3 = { type: "float", num_bits: 8, symmetric: true };
const compressed = (weights, input_activations) => ({
  quant_method: "compressed-tensors",
  format: "float-quantized",
  config_groups: { group_0: { targets: ["Linear"], weights: { ...E4M3, ...weights }, input_activations } },
});
const WEIGHT_ONLY = compressed({ strategy: "block", block_structure: [128, 128] }, null);

async function errorOf(folder, options, ids = IDS, want = WANT) {
  const model = await loadModel(folder, { maxContext: 256, ...options });
  using logits = await model.logits(ids).finally(() => model.dispose());
  return await relativeError(logits, want);
}

function variant(quantization_config, weights = STORED) {
  return writeFolder({ config: { ...CONFIG, quantization_config }, weights });
}

function withScales(change) {
  const entries = Object.entries(STORED).flatMap(([name, it]) =>
    name.endsWith("_scale_inv") ? Object.entries(change(name.replace(/\.\w+$/, ""), it)) : [[name, it]],
  );
  return Object.fromEntries(entries);
}

describeDevices("quantised checkpoints", (device) => {
  // The test of weight-only FP8 holds the oracle to transformers.
  test("Qwen's FP8 follows the same weights with 16-bit activations, row by row", async () => {
    expect(await compareFp8(QWEN_FP8, device, IDS)).toMatchObject({ faults: [], quantizedCalls: 24 });
  });

  test("Qwen's FP8 needs no option, tells its progress, and frees all", async () => {
    const before = device.memory().liveBytes;
    const reports = [];
    const error = await errorOf(QWEN_FP8, { device, onProgress: (it) => reports.push(it) });
    expect(error).toBe(await errorOf(QWEN_FP8, { device, quantize: "fp8" }));
    expect(reports.at(-1).done).toBe(reports[0].total);
    expect(device.memory().liveBytes).toBeLessThanOrEqual(before);
  });

  test.each(["bfloat16", "float32"])("weight-only FP8 with %s scales is as close as BF16", async (dtype) => {
    const weights = withScales((layer, it) => ({ [`${layer}.weight_scale`]: it.cast(dtype) }));
    expect(await errorOf(await variant(WEIGHT_ONLY, weights), { device })).toBeLessThan(0.03);
  });

  test("static scales of activations and of the KV cache change nothing", async () => {
    const wrong = cpu.tensor([1e-9], [1], "float32");
    const weights = withScales((layer, it) => ({ [`${layer}.weight_scale`]: it, [`${layer}.input_scale`]: wrong }));
    weights["model.language_model.layers.1.self_attn.k_scale"] = wrong;
    const config = compressed({ strategy: "block" }, { ...E4M3, strategy: "tensor", dynamic: false });
    expect(await errorOf(await variant(config, weights), { device })).toBe(await errorOf(QWEN_FP8, { device }));
  });

  test("qwen-chat written as an FP8 folder gives its replies", async () => {
    const folder = join(temporaryFolder(), "fp8");
    await quantizeCheckpointFp8(QWEN_CHAT, folder, { device, shardBytes: 2 ** 20 });
    const model = await loadModel(folder, { device, maxContext: 512 });
    try {
      for (const { ids, greedy } of jsonOf(QWEN_CHAT, "expected.json"))
        expect((await model.generate({ ids, temperature: 0, maxTokens: 90 })).ids).toEqual(greedy);
    } finally {
      model.dispose();
    }
  }, 300_000);

  test("a BF16 draft head in an FP8 folder loads whole, and so saves its steps", async () => {
    const folder = join(temporaryFolder(), "fp8");
    const { ids, greedy, steps } = CHATS[0];
    await quantizeCheckpointFp8(QWEN_CHAT, folder, { device, exclude: /^mtp\./ });
    const { entries } = await listTensors(folder);
    expect(entries.filter(({ name, dtype }) => name.startsWith("mtp.") && dtype === "bfloat16")).toHaveLength(15);
    using model = await loadModel(folder, { device, maxContext: 512, drafts: 3 });
    const reply = await model.generate({ ids, temperature: 0 });
    expect([reply.ids, Math.abs(reply.usage.steps - steps) <= 2]).toEqual([greedy, true]);
  }, 120_000);

  test("a folder of odd widths, with biases and a float layer among its FP8 ones, follows its weights", async () => {
    const seeded = await seededCase("llama-biases");
    const folder = join(temporaryFolder(), "fp8");
    await quantizeCheckpointFp8(await writeFolder(seeded), folder, { device, exclude: /k_proj|1.mlp.up/ });
    expect(await compareFp8(folder, device, seeded.ids)).toMatchObject({ faults: [], quantizedCalls: 24 });
  });

  test("a file of rotated INT8 runs as it is stored", async () => {
    const seeded = await seededCase("qwen3.5");
    const source = await writeFolder(seeded);
    const folder = await writeFolder({ ...seeded, weights: {} });
    await quantizeCheckpoint(source, join(folder, "model.safetensors"), { device, rotate: 64 });
    expect(await errorOf(folder, { device }, seeded.ids, seeded.logits)).toBeLessThan(0.08);
    await expectFailure(loadModel(folder, { device, quantize: "fp8" }), "ERR_ARGUMENT", "is already INT8");
    await expectFailure(loadModel(folder, { device, quantize: "int8", rotate: false }), "ERR_ARGUMENT", "out rotate");
  });
});

const QWEN = CONFIG.quantization_config;

test.each([
  [{ quant_method: "hqq" }, '"modelopt" or "fp8", but is "hqq"'],
  [{ ...QWEN, weight_block_size: [1, 32] }, "weight_block_size must be [128, 128], but is [1, 32]"],
  [{ ...QWEN, fmt: "e5m2" }, "fmt must be"],
  [{ ...QWEN, novelty: 1 }, '"novelty" is unknown'],
  [compressed({ strategy: "group" }, null), "weights.strategy"],
  [compressed({ block_structure: [64, 64] }, null), "weights.block_structure"],
  [compressed({ num_bits: 4 }, null), "weights.num_bits"],
  [compressed({}, { type: "int" }), "input_activations.type"],
])("the quantization_config %j is refused with no weights at hand", async (config, message) => {
  await expectRefusal(await variant(config, {}), "ERR_FORMAT", message);
});

test.each([
  [`${DOWN}.weight_scale_inv`, undefined, "ERR_FORMAT", "is scaled FP8, but has no"],
  [`${DOWN}.weight_scale_inv`, cpu.zeros([2, 1], "float32"), "ERR_SHAPE", "[1, 2], but has [2, 1]"],
  [`${DOWN}.weight_scale_inv`, cpu.zeros([1, 2], "uint8"), "ERR_DTYPE", "but is uint8"],
  [`${DOWN}.weight_scale`, cpu.zeros([1], "float32"), "ERR_FORMAT", "two scales"],
  [`${DOWN}.weight_zero_point`, cpu.zeros([1], "float32"), "ERR_FORMAT", "a zero point"],
  [`${DOWN}.bias`, cpu.zeros([128], "float32"), "ERR_FORMAT", "has no place"],
  [`${DOWN}.weight`, cpu.zeros([128, 256], "bfloat16"), "ERR_FORMAT", "beside no FP8"],
  [`${DOWN}.weight`, cpu.zeros([128, 256], "float8_e5m2"), "ERR_DTYPE", "but is float8_e5m2"],
  [`${DOWN}.weight`, cpu.zeros([120, 256], "float8_e4m3fn"), "ERR_SHAPE", "[128, 256]"],
  ["lm_head.weight", cpu.zeros([448, 128], "float8_e4m3fn"), "ERR_DTYPE", '"lm_head.weight" must be'],
])("a wrong %s is refused before the load: %#", async (name, tensor, code, message) => {
  const weights = Object.fromEntries(Object.entries({ ...STORED, [name]: tensor }).filter(([, it]) => it));
  await expectRefusal(await variant(QWEN, weights), code, message);
});

test("an FP8 checkpoint is not quantised again", () =>
  expectRefusal(QWEN_FP8, "ERR_ARGUMENT", "already FP8", { quantize: "int8" }));
