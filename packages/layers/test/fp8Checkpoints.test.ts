import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { loadTensors, saveTensors } from "@warpfuse/core";
import { cpu, describeDevices, expectFailure, temporaryFolder } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { loadFluxSingleBlock, loadGatedDeltaNet, loadMla, ropeTable } from "../dist/index.js";
import { compareWithOracle } from "../testing/fp8Oracle.ts";

const FP8 = "float8_e4m3fn";
const SHAPES = { "modulation.lin": [768, 256], linear1: [896, 256], linear2: [256, 384] };

function described(fields) {
  const json = Buffer.from(JSON.stringify({ format: FP8, ...fields }));
  return { comfy_quant: cpu.fromBytes(json, [json.length], "uint8") };
}

/** Each grid of scales: its shape, and the scale that a weight takes. */
const GRIDS = {
  tensor: { shape: () => [], at: () => 0 },
  rows: { shape: ([rows]) => [rows, 1], at: (row) => row },
  blocks: {
    shape: (sizes) => sizes.map((it) => Math.ceil(it / 128)),
    at: (row, column, width) => (row >> 7) * (width / 128) + (column >> 7),
  },
};

/** Random layers as `stored` in a format, and as the `floats` that those tensors mean. */
async function layersOf(shapes, { grid, scale, dtype = "float32", beside = {} }) {
  const stored = {};
  const floats = {};
  for (const [seed, [name, shape]] of Object.entries(shapes).entries()) {
    const codes = cpu.randn(shape, "float32", { seed, std: grid ? 32 : 1 / 16 }).cast(FP8);
    const { shape: shapeOf, at } = GRIDS[grid ?? "tensor"];
    const count = shapeOf(shape).reduce((a, b) => a * b, 1);
    const scales = Array.from({ length: count }, (_, i) => (grid ? 2 ** (-8 - ((i + seed) % 4)) : 1));
    const width = shape[1];
    const values = (await codes.toArray()).map((it, i) => it * scales[at(Math.floor(i / width), i % width, width)]);
    floats[`l.${name}.weight`] = cpu.tensor(values, shape, "bfloat16");
    const own = { weight: codes, ...(scale && { [scale]: cpu.tensor(scales, shapeOf(shape), dtype) }), ...beside };
    for (const [part, tensor] of Object.entries(own)) stored[`l.${name}.${part}`] = tensor;
  }
  return { stored, floats };
}

async function fileOf(tensors, device, { metadata, quantization_config, names } = {}) {
  const folder = temporaryFolder();
  await saveTensors(join(folder, "model.safetensors"), tensors, { metadata });
  if (quantization_config) writeFileSync(join(folder, "config.json"), JSON.stringify({ quantization_config }));
  return loadTensors(folder, { device, names });
}

const E4M3 = { type: "float", num_bits: 8, symmetric: true };
const compressed = (strategy, input_activations) => ({
  quantization_config: {
    quant_method: "compressed-tensors",
    config_groups: { g: { weights: { ...E4M3, strategy }, input_activations } },
  },
});
const DYNAMIC = { ...E4M3, dynamic: true, strategy: "token" };
const DEEPSEEK = { quant_method: "fp8", fmt: "e4m3", activation_scheme: "dynamic", weight_block_size: [128, 128] };
const TINY = cpu.tensor([1e-9], [], "float32");
const HEADER = JSON.stringify({ layers: Object.fromEntries(Object.keys(SHAPES).map((it) => [it, { format: FP8 }])) });
const BLOCKS = { grid: "blocks", scale: "weight_scale_inv" };
const WHOLE = { grid: "tensor", scale: "weight_scale" };
const OLDER = { grid: "tensor", scale: "scale_weight", beside: { scale_input: TINY } };

const FORMATS = {
  "DeepSeek's": { ...BLOCKS, quantization_config: DEEPSEEK },
  "Qwen's, with BF16 scales": { ...BLOCKS, dtype: "bfloat16" },
  "scales of E8M0": { ...BLOCKS, dtype: "float8_e8m0fnu" },
  "scales that were not loaded": { ...BLOCKS, names: (it) => !it.endsWith("_inv") },
  "compressed-tensors' static": {
    ...WHOLE,
    beside: { input_scale: TINY },
    ...compressed("tensor", { ...E4M3, dynamic: false, strategy: "tensor" }),
  },
  "compressed-tensors' channels": { ...WHOLE, grid: "rows", dtype: "float16", ...compressed("channel", DYNAMIC) },
  "compressed-tensors' blocks": { ...WHOLE, grid: "blocks", ...compressed("block", { ...DYNAMIC, strategy: "group" }) },
  "compressed-tensors' weight-only": { ...WHOLE, grid: "rows", ...compressed("channel", null), weightOnly: true },
  comfy_quant: { ...WHOLE, beside: { ...described(), input_scale: TINY } },
  "comfy_quant at full precision": {
    ...WHOLE,
    beside: described({ full_precision_matrix_mult: true }),
    weightOnly: true,
  },
  "ComfyUI's header": { ...WHOLE, metadata: { _quantization_metadata: HEADER } },
  scaled_fp8: { ...OLDER, root: { scaled_fp8: cpu.zeros([0], FP8) } },
  "scaled_fp8 at full precision": { ...OLDER, root: { scaled_fp8: cpu.zeros([2], FP8) }, weightOnly: true },
  "a plain cast": { smallDtype: FP8, weightOnly: true },
};

function smallTensors(dtype = "bfloat16") {
  const make = (length, seed) => cpu.randn([length], "float32", { seed }).cast(FP8).cast(dtype);
  return {
    "l.linear2.bias": make(256, 1),
    "l.norm.query_norm.scale": make(128, 2),
    "l.norm.key_norm.scale": make(128, 3),
  };
}

describeDevices("FP8 checkpoints", (device) => {
  /** Runs a layer from each of two files, the second of which has the floats that the first one's codes mean. */
  async function compare(load, files, run) {
    using model = await load(files[0], "l");
    using oracle = await load(files[1], "l");
    return await compareWithOracle(
      () => run(model),
      () => run(oracle),
    );
  }

  async function compareFlux(format, change = () => {}) {
    const { stored, floats } = await layersOf(SHAPES, format);
    change(stored);
    const files = [
      await fileOf({ ...stored, ...smallTensors(format.smallDtype), ...format.root }, device, format),
      await fileOf({ ...floats, ...smallTensors() }, device),
    ];
    const x = device.randn([1, 5, 256], "bfloat16", { seed: 0 });
    const condition = device.randn([1, 256], "bfloat16", { seed: 1 });
    const angles = ropeTable(device, [0, 1, 2, 3, 4], { axes: [128] });
    return compare(loadFluxSingleBlock, files, (block) => block.forward({ x, condition, ...angles }));
  }

  test.each(Object.entries(FORMATS))("Flux in %s means what its dequantised weights do", async (_, format) => {
    expect(await compareFlux(format)).toMatchObject({ faults: [], quantizedCalls: format.weightOnly ? 0 : 4 });
  });

  test("the oracle finds a band of scales that are 3% off", async () => {
    const { faults } = await compareFlux(BLOCKS, (stored) => {
      stored["l.linear1.weight_scale_inv"]
        .select(0, 6)
        .narrow(0, 1, 1)
        .fill(1.03 * 2 ** -10);
      stored["l.linear1.weight_scale_inv"]
        .select(0, 6)
        .narrow(0, 0, 1)
        .fill(1.03 * 2 ** -9);
    });
    expect(faults).toEqual([expect.stringMatching(/^call 2: row 0 of the result is off by 0\.0[23]/)]);
  });

  test("MLA runs in DeepSeek's blocks, of which kv_a_proj's last is partial", async () => {
    const queries = { q_a_proj: [128, 256], q_b_proj: [384, 128] };
    const shapes = { ...queries, kv_a_proj_with_mqa: [192, 256], kv_b_proj: [512, 128], o_proj: [256, 256] };
    const norm = cpu.zeros([128], "bfloat16").fill(0.5);
    const norms = { "l.q_a_layernorm.weight": norm, "l.kv_a_layernorm.weight": norm };
    const x = device.randn([1, 3, 256], "bfloat16", { seed: 9 });
    const files = [];
    for (const tensors of Object.values(await layersOf(shapes, BLOCKS)))
      files.push(await fileOf({ ...tensors, ...norms }, device, { quantization_config: DEEPSEEK }));
    const angles = ropeTable(device, [0, 1, 2], { axes: [64] });
    const report = await compare(loadMla, files, (layer) => layer.forward({ x, ...angles }));
    expect(report).toMatchObject({ faults: [], quantizedCalls: 4 });
  });

  test("Gated DeltaNet runs in blocks beside its float gates, and frees them", async () => {
    const shapes = { in_proj_qkv: [512, 256], in_proj_z: [256, 256], out_proj: [256, 256] };
    const sizes = { "in_proj_a.weight": [2, 256], "in_proj_b.weight": [2, 256], "conv1d.weight": [512, 1, 4] };
    const rest = Object.entries({ ...sizes, A_log: [2], dt_bias: [2], "norm.weight": [128] }).map(
      ([name, shape], seed) => [`l.${name}`, cpu.randn(shape, "bfloat16", { seed, std: 0.1 })],
    );
    const [slots, cuSeqlens] = [[0], [0, 7]].map((it) => device.tensor(it, [it.length], "int32"));
    const files = [];
    for (const tensors of Object.values(await layersOf(shapes, BLOCKS)))
      files.push(await fileOf({ ...tensors, ...Object.fromEntries(rest) }, device));
    const before = device.memory().liveBytes;
    (await loadGatedDeltaNet(files[0], "l")).dispose();
    expect(device.memory().liveBytes).toBeLessThanOrEqual(before);
    const x = device.randn([7, 256], "bfloat16", { seed: 9 });
    const report = await compare(loadGatedDeltaNet, files, (layer) => {
      using pool = layer.createPool(1);
      layer.prefill({ x, pool, slots, cuSeqlens });
    });
    expect(report).toMatchObject({ faults: [], quantizedCalls: 2 });
  });
});

test.each([
  [{ beside: described() }, "ERR_FORMAT", "is scaled FP8, but has no"],
  [{ beside: { input_scale: TINY } }, "ERR_FORMAT", "is scaled FP8, but has no"],
  [{ ...WHOLE, beside: described({ convrot: true }) }, "ERR_FORMAT", '"convrot" is unknown'],
  [{ ...WHOLE, beside: described({ format: "mxfp8" }) }, "ERR_FORMAT", 'the format "mxfp8"'],
  [{ ...WHOLE, beside: { weight_scale_2: TINY } }, "ERR_FORMAT", "NVFP4"],
  [{ ...WHOLE, quantization_config: { quant_method: "fbgemm_fp8" } }, "ERR_FORMAT", "quant_method"],
  [{ ...WHOLE, beside: { bias: cpu.zeros([3], "float32") } }, "ERR_SHAPE", '"l.linear2.bias"'],
  [{ ...BLOCKS, shapes: { linear2: [256, 192] } }, "ERR_SHAPE", "multiple of 128 columns, not 192"],
])("FP8 that would be misread is refused: %#", async (format, code, message) => {
  const { stored } = await layersOf(format.shapes ?? SHAPES, format);
  await expectFailure(loadFluxSingleBlock(await fileOf(stored, cpu, format), "l"), code, message);
});

test("renamed codes whose scales were left in the file are not taken as a plain cast", async () => {
  const { stored } = await layersOf(SHAPES, OLDER);
  const { tensors, metadata } = await fileOf(stored, cpu, { names: (it) => it.endsWith(".weight") });
  const renamed = Object.fromEntries(Object.entries(tensors).map(([name, it]) => [`m${name}`, it]));
  await expectFailure(loadFluxSingleBlock({ tensors: renamed, metadata }, "ml"), "ERR_FORMAT", "was renamed");
});
