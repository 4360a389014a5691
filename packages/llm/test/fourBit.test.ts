import { readdirSync, writeFileSync } from "node:fs";
import { join, parse } from "node:path";
import { relativeError } from "@warpfuse/core/kit";
import { declaredFormat } from "@warpfuse/layers";
import { cpu, describeDevices, expectFailure, temporaryFolder } from "@warpfuse/testing";
import { quantizeCheckpointInt4 } from "@warpfuse/w4a16-gemm";
import fc from "fast-check";
import { expect, test } from "vitest";
import { everyMutation, unclearFailures } from "../../core/test/mutations.ts";
import { loadModel } from "../dist/index.js";
import { expectRefusal } from "./expectRefusal.ts";
import { CHATS, packedCase, QWEN_CHAT, seededCase, writeFolder } from "./folders.ts";

const CASES = readdirSync(new URL("fixtures/packed", import.meta.url)).map((it) => parse(it).name);
const DOWN = "model.layers.0.mlp.down_proj";

async function logitsOf(folder, ids, options) {
  using model = await loadModel(folder, { maxContext: 128, ...options });
  return await model.logits(ids);
}

/** A case's folder, with other fields in its `quantization_config` and other tensors. `undefined` removes one. */
async function variant(name, fields = {}, change = (_weights) => ({})) {
  const { config, weights } = await packedCase(name);
  const quantization_config = fields && { ...config.quantization_config, ...fields };
  const tensors = Object.entries({ ...weights, ...change(weights) }).filter(([, it]) => it);
  return writeFolder({ config: { ...config, quantization_config }, weights: Object.fromEntries(tensors) });
}

const eachNamed = (ending, make) => (weights) =>
  Object.fromEntries(Object.entries(weights).flatMap(([name, it]) => (name.endsWith(ending) ? [make(name, it)] : [])));
const withoutIndices = eachNamed("g_idx", (name) => [name, undefined]);
const zerosOfEight = eachNamed("qzeros", (name, it) => [name, it.clone().fill(0x88888888 | 0)]);

describeDevices("four-bit checkpoints", (device) => {
  async function errorOf(name, folder, options = {}) {
    const { ids, logits } = await packedCase(name);
    using got = await logitsOf(folder, ids, { device, ...options });
    return await relativeError(got, logits);
  }

  test.each(CASES)("%s gives transformers' logits for the weights that it stands for", async (name) => {
    const folder = await variant(name);
    const before = device.memory().liveBytes;
    const reports = [];
    expect(await errorOf(name, folder, { onProgress: (it) => reports.push(it) })).toBeLessThan(0.03);
    expect(reports.at(-1).done).toBe(reports[0].total);
    expect(device.memory().liveBytes).toBeLessThanOrEqual(before);
  });

  test.each([
    ["zeros stored as 8", "gptq", {}, zerosOfEight],
    ["those, and no word of symmetry", "gptq", { sym: undefined }, zerosOfEight],
    ["no g_idx", "gptq", {}, withoutIndices],
    ["no g_idx for static groups", "gptq", { desc_act: true, static_groups: true }, withoutIndices],
    ["empty biases", "gptq", {}, () => ({ [`${DOWN}.bias`]: cpu.zeros([64], "float16") })],
    ["64-bit indices", "gptq-act-order", {}, eachNamed("g_idx", (name, it) => [name, it.cast("int64")])],
    ["asymmetry in an override", "gptq-act-order", { sym: true, dynamic: { "+:.*": { sym: false } } }],
    ["a word of symmetry beside its zero points", "awq", { sym: true }],
    ["a list that names the wrong layers", "awq", { version: "GEMM", modules_to_not_convert: ["mlp"] }],
    ["a cache's scale", "modelopt-nvfp4", {}, () => ({ [`${DOWN}.k_scale`]: cpu.zeros([], "float32") })],
  ])("a checkpoint with %s means the same", async (_, name, fields, change) => {
    expect(await errorOf(name, await variant(name, fields, change))).toBeLessThan(0.03);
  });

  test("quantize: int4 gives the bits of the folder that is written, in its groups", async () => {
    const seeded = await seededCase("qwen3.5");
    const source = await writeFolder(seeded);
    const folder = join(temporaryFolder(), "int4");
    const layers = await quantizeCheckpointInt4(source, folder, { device, shardBytes: 2 ** 18 });
    // Sixteen even steps cannot hold normal values closer than 10.7%, and a scale for each group gains a little.
    for (const { group, error } of layers) expect([group, error > 0.08 && error < 0.12]).toEqual([128, true]);
    const ids = seeded.ids.slice(0, 16);
    using onLoad = await logitsOf(source, ids, { device, quantize: "int4" });
    using stored = await logitsOf(folder, ids, { device, quantize: "int4" });
    expect(await onLoad.toArray()).toEqual(await stored.toArray());
  });

  test("qwen-chat in INT4 gives its reply, and its drafts save steps", async () => {
    using model = await loadModel(QWEN_CHAT, { device, quantize: "int4", maxContext: 512, drafts: 3 });
    const [{ ids, greedy }] = CHATS;
    const reply = await model.generate({ ids, temperature: 0, maxTokens: 90 });
    expect(reply.ids).toEqual(greedy);
    expect(reply.usage.steps).toBeLessThan(greedy.length / 2);
  }, 120_000);

  test("a layer whose width 32 does not divide stays float on load, and is named by the converter", async () => {
    const seeded = await seededCase("llama-biases");
    const source = await writeFolder(seeded);
    const folder = join(temporaryFolder(), "int4");
    await expectFailure(quantizeCheckpointInt4(source, folder, { device }), "ERR_SHAPE", /down_proj.* 208 columns/);
    await quantizeCheckpointInt4(source, folder, { device, exclude: /down_proj/ });
    const ids = seeded.ids.slice(0, 8);
    using onLoad = await logitsOf(source, ids, { device, quantize: "int4" });
    using stored = await logitsOf(folder, ids, { device });
    expect(await onLoad.toArray()).toEqual(await stored.toArray());
  });
});

const groupOf = (weights, more = {}) => ({ config_groups: { own: { targets: ["Linear"], weights, ...more } } });
const INT4 = { type: "int", num_bits: 4, strategy: "group", group_size: 128 };

test.each([
  ["gptq", { bits: 3 }, "bits must be 4 or 8, but is 3"],
  ["gptq", { group_size: 96 }, "group_size must be"],
  ["gptq", { checkpoint_format: "marlin" }, 'but is "marlin"'],
  ["gptq-v2-rows", { format: "gptq" }, "disagree on how zero points are stored"],
  ["gptq-act-order", { packing_format: "exl2" }, "packing_format must be"],
  ["gptq", { pack_dtype: "int16" }, "pack_dtype"],
  ["gptq", { dynamic: { "+:.*down": { bits: 2 } } }, 'dynamic: "+:.*down": bits must be 4'],
  ["gptq", { bits: 8, sym: false }, "with 8 bits, sym must be true"],
  ["gptq", { rotation: "hadamard" }, "rotation is set"],
  ["awq", { version: "gemv" }, 'but is "gemv"'],
  ["auto-round", { data_type: "mx_fp" }, "data_type"],
  ["auto-round", { rotation_config: { block_size: 32 } }, "rotation_config is set"],
  ["pack-quantized", groupOf(INT4, { format: "marlin-24" }), 'but is "marlin-24"'],
  ["pack-quantized", groupOf({ ...INT4, group_size: 16 }), "weights.group_size"],
  ["pack-quantized", groupOf({ ...INT4, num_bits: 3 }), "weights.num_bits"],
  ["modelopt-nvfp4", { quant_algo: "NVFP4_AWQ" }, 'but is "NVFP4_AWQ"'],
  ["modelopt-mixed", { quantized_layers: { mlp: { quant_algo: "W4A8_AWQ" } } }, 'but is "W4A8_AWQ"'],
  ["gptq", { quant_method: "exl3" }, 'but is "exl3"'],
])("%s with %j is refused by its config, with a checkpoint to try", async (name, fields, message) => {
  const folder = await variant(
    name,
    fields,
    eachNamed("", (tensor) => [tensor, undefined]),
  );
  await expectRefusal(folder, "ERR_FORMAT", message);
  await expectRefusal(folder, "ERR_FORMAT", /such as Qwen\/Qwen3.5-27B-GPTQ-Int4$/);
});

test.each([
  ["gptq", "qzeros", cpu.zeros([2, 4], "int32"), "ERR_FORMAT", "of 2 bits"],
  ["gptq", "scales", undefined, "ERR_FORMAT", "lacks"],
  ["gptq", "g_idx", cpu.zeros([128], "int32"), "ERR_FORMAT", "must give 64 columns to each group"],
  ["gptq", "bias", cpu.zeros([64], "float16").fill(1), "ERR_FORMAT", "has no place"],
  ["gptq", "qweight", cpu.zeros([12, 64], "int32"), "ERR_SHAPE", ""],
  ["gptq", "scales", cpu.zeros([2, 0], "float16"), "ERR_SHAPE", "is empty"],
  ["gptq-act-order", "g_idx", undefined, "ERR_FORMAT", "which desc_act: true needs"],
  ["gptq-dynamic", "g_idx", cpu.zeros([128], "int32").fill(-1), "ERR_FORMAT", "which desc_act: true needs"],
  [
    "gptq-v2-rows",
    "g_idx",
    cpu.fromBytes(new BigInt64Array(128).fill(2n ** 32n), [128], "int64"),
    "ERR_FORMAT",
    "no index",
  ],
  ["pack-quantized", "weight_zero_point", undefined, "ERR_FORMAT", "lacks"],
  ["pack-quantized", "weight_shape", cpu.zeros([2], "int64"), "ERR_SHAPE", "must hold [64, K]"],
  ["awq", "qzeros", undefined, "ERR_FORMAT", "lacks"],
  ["pack-quantized", "weight_packed", cpu.zeros([64, 32], "int32"), "ERR_FORMAT", "of 8 bits with zero points"],
  ["pack-quantized", "weight_zero_point", cpu.zeros([64, 4], "int8"), "ERR_DTYPE", "must be int32"],
  ["nvfp4", "weight_global_scale", undefined, "ERR_FORMAT", "lacks"],
  ["nvfp4", "weight_scale", cpu.zeros([64, 4], "float8_e4m3fn"), "ERR_SHAPE", "[64, 8]"],
  ["modelopt-nvfp4", "pre_quant_scale", cpu.zeros([128], "float32"), "ERR_FORMAT", "a smoothing scale"],
  ["mxfp8", "weight_scale", cpu.zeros([64, 2], "uint8"), "ERR_SHAPE", "[64, 4]"],
])("%s with a wrong %s is refused before the load", async (name, role, tensor, code, message) => {
  const change = () => ({ [`${DOWN}.${role}`]: tensor, ...(role === "qweight" && { [`${DOWN}.g_idx`]: undefined }) });
  await expectRefusal(await variant(name, {}, change), code, message);
});

test("compressed-tensors' scattered groups are refused without their map", async () => {
  const folder = await variant("pack-quantized", groupOf({ ...INT4, actorder: "group" }));
  await expectRefusal(folder, "ERR_FORMAT", 'weight_g_idx", which actorder: "group" needs');
});

test.each(["auto-round", "gptq-dynamic", "pack-quantized", "modelopt-mixed"])(
  "a damaged quantization_config of %s is refused, or declares a format",
  async (name) => {
    const { config } = await packedCase(name);
    const failures = await unclearFailures(everyMutation(config.quantization_config), (text) => {
      const quantization_config = JSON.parse(text || "null");
      expect(declaredFormat({ quantization_config }) === undefined).toBe(quantization_config === null);
    });
    expect(failures).toEqual([]);
  },
);

test.each(["gptq-act-order", "awq", "pack-quantized", "nvfp4", "modelopt-nvfp4", "mxfp4"])(
  "a tensor of %s that is lost, or has another size or type, is refused",
  async (name) => {
    const { weights } = await packedCase(name);
    // Any of these may be left out.
    const needed = Object.keys(weights).filter((it) => it.startsWith(DOWN) && !/input_|weight_shape/.test(it));
    const changes = fc.record({
      key: fc.constantFrom(...needed),
      axis: fc.constantFrom(0, -1),
      resize: fc.constantFrom(
        () => 0,
        (it) => it + 1,
        (it) => 3 * it + 32,
      ),
      kind: fc.constantFrom("lost", "size", "size", "type"),
    });
    for (const { key, axis, resize, kind } of fc.sample(changes, { seed: 1, numRuns: 10 })) {
      const { dtype } = weights[key];
      const shape = weights[key].shape.length > 0 ? weights[key].shape : [1];
      using tensor =
        kind === "type" ? cpu.zeros(shape, "bool") : cpu.zeros(shape.with(axis, resize(shape.at(axis))), dtype);
      const folder = await variant(name, {}, () => ({ [key]: kind === "lost" ? undefined : tensor }));
      await expect(loadModel(folder, { device: cpu }), `${kind} of ${key}`).rejects.toMatchObject({
        name: "WarpfuseError",
        message: expect.stringContaining(DOWN),
      });
    }
  },
);

test("GPTQ's tensors are refused without their config, and no checkpoint is quantised twice", async () => {
  await expectRefusal(await variant("gptq", null), "ERR_FORMAT", "needs the quantization_config");
  await expectRefusal(await variant("gptq"), "ERR_ARGUMENT", "already W4A16", { quantize: "fp8" });
  await expectRefusal(await variant("nvfp4"), "ERR_ARGUMENT", "already NVFP4", { quantize: "int4" });
});

test("ModelOpt's own file stands in for a quantization_config", async () => {
  const { ids, logits } = await packedCase("modelopt-nvfp4");
  const folder = await variant("modelopt-nvfp4", null);
  const describeAs = (quant_algo) =>
    writeFileSync(join(folder, "hf_quant_config.json"), JSON.stringify({ quantization: { quant_algo } }));
  describeAs("NVFP4");
  expect(await relativeError(await logitsOf(folder, ids, { device: cpu }), logits)).toBeLessThan(0.03);
  describeAs("W4A16_AWQ");
  await expectRefusal(folder, "ERR_FORMAT", 'but is "W4A16_AWQ"');
});
