import { join } from "node:path";
import { graphed, loadTensors } from "@warpfuse/core";
import { disposeAll, relativeError } from "@warpfuse/core/kit";
import { quantizeFp8Weight } from "@warpfuse/float-gemm";
import { quantizeCheckpoint } from "@warpfuse/int8-gemm-bias";
import { scaledAdd } from "@warpfuse/ops";
import { cpu, describeDevices, expectFailure, expectMatch, freeDropped, temporaryFolder } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { concat } from "../dist/concat.js";
import { loadFluxSingleBlock, loadGatedDeltaNet, loadMla, ropeTable } from "../dist/index.js";
import { compareWithOracle } from "../testing/fp8Oracle.ts";
import { LAYERS, pathOf, resultOf } from "./layerCases.ts";

/** The floats that a matrix stands for once `quantize: "fp8"` has rounded it. */
async function roundedToFp8(floats) {
  const [, columns] = floats.shape;
  const block = columns % 128 === 0 ? 128 : undefined;
  const { weight, weightScale } = quantizeFp8Weight(floats, { block });
  const scales = await weightScale.toArray();
  const scaleAt = (row, column) => scales[block ? (row >> 7) * (columns >> 7) + (column >> 7) : row];
  const values = (await weight.toArray()).map((it, i) => it * scaleAt(Math.floor(i / columns), i % columns));
  return floats.device.tensor(values, floats.shape, "bfloat16");
}

describeDevices("layers", (device) => {
  const open = (name) => loadTensors(pathOf(name), { device });

  test.each(Object.keys(LAYERS))("%s is within twice PyTorch's own BF16 error, and near it in INT8", async (name) => {
    const before = device.memory().liveBytes;
    const file = await open(name);
    for (const [options, limit] of [
      [{}, 2 * file.metadata.torchError],
      [{ quantize: true }, 0.04],
      [{ quantize: true, rotate: 64 }, 0.04],
    ]) {
      using got = await resultOf(name, file, options);
      expect(await relativeError(got, file.tensors.want)).toBeLessThan(limit);
    }
    disposeAll(file.tensors);
    expect(device.memory().liveBytes).toBeLessThanOrEqual(before);
  });

  test.each(Object.entries({ flux: 7, gdn: 2, mla: 4, "qwen3-next": 2 }))(
    "%s in FP8 follows its rounded weights, row by row",
    async (name, quantizedCalls) => {
      const [load, run] = LAYERS[name];
      const file = await open(name);
      const tensors = { ...file.tensors };
      for (const [key, it] of Object.entries(tensors)) {
        const isQuantized = it.shape.length === 2 && key.endsWith(".weight") && !/in_proj_(a|b|ba)\./.test(key);
        if (isQuantized) tensors[key] = await roundedToFp8(it);
      }
      using model = await load(file, "layer", { quantize: "fp8" });
      using oracle = await load({ tensors, metadata: {} }, "layer");
      const report = await compareWithOracle(
        () => run(model, tensors),
        () => run(oracle, tensors),
      );
      expect(report).toMatchObject({ faults: [], quantizedCalls });
    },
  );

  test.each(Object.keys(LAYERS))("%s loads from an INT8 checkpoint, whole or in part", async (name) => {
    const path = join(temporaryFolder(), "int8");
    const floats = await open(name);
    await quantizeCheckpoint(pathOf(name), path, { device, rotate: 16 });
    await expectMatch(
      await resultOf(name, await loadTensors(path, { device })),
      await resultOf(name, floats, { quantize: true, rotate: 16 }),
    );
    await quantizeCheckpoint(pathOf(name), path, { device, include: /to_k|proj_z|proj_ba|q_a_proj/ });
    expect(
      await relativeError(await resultOf(name, await loadTensors(path, { device })), floats.tensors.want),
    ).toBeLessThan(0.03);
  });

  test("Flux in ComfyUI's naming, and under a graph, gives the same bits", async () => {
    const file = await open("flux");
    const named = (name) => file.tensors[`layer.${name}`];
    const tensors = {
      "b.norm.query_norm.scale": named("attn.norm_q.weight"),
      "b.norm.key_norm.scale": named("attn.norm_k.weight"),
    };
    const sources = {
      "modulation.lin": ["norm.linear"],
      linear1: ["attn.to_q", "attn.to_k", "attn.to_v", "proj_mlp"],
      linear2: ["proj_out"],
    };
    for (const [name, parts] of Object.entries(sources)) {
      for (const kind of ["weight", "bias"])
        tensors[`b.${name}.${kind}`] = concat(
          parts.map((it) => named(`${it}.${kind}`)),
          0,
        ).clone();
    }
    using block = await loadFluxSingleBlock({ tensors, metadata: {} }, "b");
    using step = graphed((x) => LAYERS.flux[1](block, { ...file.tensors, x }));
    await step.warmUp(file.tensors.x);
    await expectMatch(step(file.tensors.x), await resultOf("flux", file));
    expect(step.audit().hits).toBe(1);
  });

  test("the case with a convolution's bias fails without it", async () => {
    const file = await open("qwen3-next");
    file.tensors["layer.conv1d.bias"].fill(0);
    expect(await relativeError(await resultOf("qwen3-next", file), file.tensors.want)).toBeGreaterThan(0.1);
  });

  test.each([false, true])("Flux clips its residual in FP16, as diffusers does; INT8: %s", async (quantize) => {
    const zeros = (...shape) => device.zeros(shape, "float16");
    const tensors = {
      "b.modulation.lin.weight": zeros(384, 128),
      "b.modulation.lin.bias": zeros(384),
      "b.linear1.weight": zeros(896, 128),
      "b.linear2.weight": zeros(128, 640),
      "b.linear2.bias": zeros(128),
      "b.norm.query_norm.scale": zeros(128),
      "b.norm.key_norm.scale": zeros(128),
    };
    tensors["b.modulation.lin.bias"].narrow(0, 256, 128).fill(4);
    const x = device.randn([1, 2, 128], "float16", { seed: 1 });
    const want = x.clone();
    for (const [channel, sign] of [
      [5, 1],
      [9, -1],
    ]) {
      tensors["b.linear2.bias"].narrow(0, channel, 1).fill(sign * 20_000);
      want.narrow(2, channel, 1).fill(sign * 65504);
    }
    using block = await loadFluxSingleBlock({ tensors, metadata: {} }, "b", { quantize });
    const rest = { condition: zeros(1, 128), ...ropeTable(device, [0, 1], { axes: [128] }) };
    await expectMatch(block.forward({ x: block.forward({ x, ...rest }), ...rest }), want);
  });

  test("MLA with the config's YaRN follows transformers, and needs it in both places", async () => {
    const file = await open("mla-yarn");
    const { x, want } = file.tensors;
    const { torchError } = file.metadata;
    const [ropeScaling, positions] = ["ropeScaling", "positions"].map((it) => JSON.parse(file.metadata[it]));
    async function errorWith(ofLayer, ofTable) {
      using layer = await loadMla(file, "layer", ofLayer);
      return relativeError(layer.forward({ x, ...ropeTable(device, positions, { axes: [64], ...ofTable }) }).out, want);
    }
    expect(await errorWith({ ropeScaling }, { ropeScaling })).toBeLessThan(2 * torchError);
    expect(await errorWith({ ropeScaling: null }, { ropeScaling })).toBeGreaterThan(0.1);
    expect(await errorWith({ ropeScaling }, {})).toBeGreaterThan(0.1);
    await expectFailure(loadMla(file, "layer", { ropeScaling, scale: 1 }), "ERR_ARGUMENT", "give one of the two");
  });

  test("MLA in chunks follows MLA in one", async () => {
    const file = await open("mla");
    const { x, cos, sin, want } = file.tensors;
    using layer = await loadMla(file, "layer");
    const chunk = (first, count, past) =>
      layer.forward({
        x: x.narrow(1, first, count),
        cos: cos.narrow(0, first, count),
        sin: sin.narrow(0, first, count),
        past,
      });
    const last = chunk(8, 4, chunk(5, 3, chunk(0, 5)));
    expect([last.latent.shape, last.ropeKey.shape]).toEqual([
      [2, 12, 32],
      [2, 12, 1, 64],
    ]);
    expect(await relativeError(last.out, want.narrow(1, 8, 4))).toBeLessThan(2 * file.metadata.torchError);
  });

  test.each([
    ["gdn", false],
    ["gdn", true],
    ["qwen3-next", false],
    ["qwen3-next", true],
    ["mla", false],
    ["mla", true],
  ])("the partial results of four %s ranks sum to the whole; INT8 file: %s", async (name, isInt8) => {
    const path = isInt8 ? join(temporaryFolder(), "int8") : pathOf(name);
    if (isInt8) await quantizeCheckpoint(pathOf(name), path, { device, rotate: 16 });
    const file = await loadTensors(path, { device });
    const sum = device.zeros(file.tensors.want.shape, "float32");
    const ones = device.empty([64], "float32").fill(1);
    const allReduce = (y) => scaledAdd({ x: sum, y, scale: ones }, { out: sum });
    for (const rank of [0, 1, 2, 3]) await resultOf(name, file, { communicator: { rank, size: 4, allReduce } });
    expect(await relativeError(sum, file.tensors.want)).toBeLessThan(isInt8 ? 0.04 : 2 * file.metadata.torchError);
  });
});

test("a rank keeps only its share of the weights", async () => {
  async function bytesKept(size) {
    await freeDropped();
    const before = cpu.memory().liveBytes;
    const file = await loadTensors(pathOf("gdn"), { device: cpu });
    using _ = await loadGatedDeltaNet(file, "layer", { communicator: { rank: 0, size, allReduce: (x) => x } });
    disposeAll(file.tensors);
    return cpu.memory().liveBytes - before;
  }
  expect((await bytesKept(4)) / (await bytesKept(1))).toBeCloseTo(0.25, 1);
});

test("a surplus argument is refused", async () => {
  const open = async (name) => [LAYERS[name][0], await loadTensors(pathOf(name), { device: cpu })];
  const loaded = await Promise.all(["flux", "gdn", "mla"].map(open));
  for (const [load, file] of loaded)
    await expectFailure(load(file, "layer", {}, { quantize: true }), "ERR_ARGUMENT", "takes 3 arguments");
  const [flux, gdn, mla] = await Promise.all(loaded.map(([load, file]) => load(file, "layer")));
  const pool = gdn.createPool(4);
  const out = cpu.zeros([1], "bfloat16");
  for (const [owner, method] of [
    [flux, "forward"],
    [mla, "forward"],
    [gdn, "verify"],
    [pool, "commit"],
  ])
    expectFailure(() => owner[method]({}, { out }), "ERR_ARGUMENT", `${method}: takes 1 argument`);
  expectFailure(() => gdn.prefill({}, {}, { out }), "ERR_ARGUMENT", "prefill: takes 2 arguments");
  expectFailure(() => pool.clear(0, 1), "ERR_ARGUMENT", "clear: takes 1 argument");
  expectFailure(() => gdn.createPool(4, {}, { deferred: true }), "ERR_ARGUMENT", "createPool: takes 2 arguments");
});

test("says what does not fit", async () => {
  const file = await loadTensors(pathOf("gdn"), { device: cpu });
  const three = { communicator: { rank: 0, size: 3, allReduce: (x) => x } };
  await expectFailure(loadGatedDeltaNet(file, "layer", three), "ERR_SHAPE", "3 ranks cannot share 4 key heads equally");
  await expectFailure(loadMla(file, "layer"), "ERR_FORMAT", 'loadMla: there is no tensor named "layer.o_proj.weight"');
  await expectFailure(loadGatedDeltaNet(file, "layer", { quantise: true }), "ERR_ARGUMENT", '"quantise" is unknown');
  await expectFailure(
    loadGatedDeltaNet(file, "layer", { quantize: true, rotate: 100 }),
    "ERR_ARGUMENT",
    "rotate must be",
  );
  await expectFailure(loadGatedDeltaNet(file, "layer", { eps: -1 }), "ERR_ARGUMENT", "eps must be at least 0");
  const scaled = { ...file, tensors: { ...file.tensors, "layer.out_proj.weight_scale": cpu.zeros([1], "float32") } };
  await expectFailure(loadGatedDeltaNet(scaled, "layer"), "ERR_DTYPE", '"layer.out_proj.weight" must be int8');
  const wrong = {
    ...file,
    tensors: { ...file.tensors, "layer.in_proj_a.weight": file.tensors["layer.in_proj_z.weight"] },
  };
  await expectFailure(
    loadGatedDeltaNet(wrong, "layer"),
    "ERR_SHAPE",
    '"layer.in_proj_a.weight" must have shape [8, 64]',
  );
});
