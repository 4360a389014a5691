import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { listTensors, loadTensors, saveTensors } from "@warpfuse/core";
import { cpu, describeDevices, expectFailure, temporaryFolder } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { quantizeCheckpointFp8, quantizeFp8Weight } from "../dist/index.js";

const [UP, DOWN, GATE] = ["mlp.up_proj", "mlp.down_proj", "linear_attn.in_proj_a"].map((it) => `model.layers.0.${it}`);
const random = (...shape) => cpu.randn(shape, "bfloat16", { seed: shape[0] });
const jsonOf = (folder, name) => JSON.parse(readFileSync(join(folder, name), "utf8"));

/** A float model in `source`, and the name `target` that is free beside it. */
async function modelOf(more = {}, config = { model_type: "qwen3_5_text" }) {
  const root = temporaryFolder();
  const source = join(root, "float");
  const target = join(root, "fp8");
  mkdirSync(source);
  const floats = { [`${GATE}.weight`]: random(2, 256), "model.visual.merger.linear_fc1.weight": random(128, 128) };
  const weights = { [`${UP}.weight`]: random(1280, 256), [`${DOWN}.weight`]: random(256, 128), ...floats, ...more };
  await saveTensors(join(source, "model.safetensors"), weights);
  writeFileSync(join(source, "config.json"), JSON.stringify(config));
  return { root, source, target, weights };
}

describeDevices("quantizeCheckpointFp8", (device) => {
  test("a folder gets blocks, shards, a config and the small files", async () => {
    const { source, target, weights } = await modelOf();
    writeFileSync(join(source, ".blob"), "words");
    symlinkSync(".blob", join(source, "tokenizer.json"));
    writeFileSync(join(source, "pytorch_model.bin"), "");
    const layers = await quantizeCheckpointFp8(source, target, { device, shardBytes: 100_000 });
    for (const { error } of layers) expect(error).toBeCloseTo(0.026, 2);

    const shards = [1, 2].map((it) => `model-0000${it}-of-00002.safetensors`);
    expect(readdirSync(target)).toEqual(["config.json", ...shards, "model.safetensors.index.json", "tokenizer.json"]);
    expect(readFileSync(join(target, "tokenizer.json"), "utf8")).toBe("words");
    expect(jsonOf(target, "config.json")).toEqual({
      model_type: "qwen3_5_text",
      quantization_config: {
        quant_method: "fp8",
        activation_scheme: "dynamic",
        weight_block_size: [128, 128],
        modules_to_not_convert: ["lm_head", GATE, "model.visual.merger.linear_fc1"],
      },
    });
    const { tensors, metadata } = await loadTensors(target, { device: cpu });
    const want = quantizeFp8Weight(weights[`${UP}.weight`], { block: 128 });
    expect(await tensors[`${UP}.weight`].toBytes()).toEqual(await want.weight.toBytes());
    expect(await tensors[`${UP}.weight_scale_inv`].toArray()).toEqual(await want.weightScale.toArray());
    expect(await tensors[`${GATE}.weight`].toBytes()).toEqual(await weights[`${GATE}.weight`].toBytes());
    expect(metadata).toEqual({ format: "pt" });
  });

  test("where one layer has partial blocks, each gets one scale", async () => {
    const { source, target } = await modelOf({ [`${DOWN}.weight`]: random(200, 128) });
    await quantizeCheckpointFp8(source, target, { device });
    expect(jsonOf(target, "config.json").quantization_config.weight_block_size).toBeNull();
    const { entries } = await listTensors(target, (it) => it.endsWith("scale_inv"));
    expect(entries.map(({ shape }) => shape)).toEqual([[], []]);
  });

  test("a file is in ComfyUI's form, with the scale of the whole matrix's largest value", async () => {
    const weight = random(1200, 250);
    weight.narrow(0, 1199, 1).fill(-7);
    const { source, target } = await modelOf({ "a.weight": weight, "zero.weight": cpu.zeros([2, 3], "float64") });
    await quantizeCheckpointFp8(source, `${target}.safetensors`, { device, include: /^(a|zero)$/ });
    const { tensors } = await loadTensors(`${target}.safetensors`, { device: cpu });
    const want = quantizeFp8Weight(weight.reshape([1, 1200 * 250]));
    expect(Buffer.compare(await tensors["a.weight"].toBytes(), await want.weight.toBytes())).toBe(0);
    expect([...(await tensors["a.weight_scale"].toArray())]).toEqual([7 / 448]);
    expect([...(await tensors["zero.weight"].toArray())]).toEqual([0, 0, 0, 0, 0, 0]);
    expect(JSON.parse(Buffer.from(await tensors["a.comfy_quant"].toBytes()))).toEqual({ format: "float8_e4m3fn" });
  });

  test.each([128, 100])("a NaN among %i rows leaves no folder and no memory behind", async (rows) => {
    const { root, source, target } = await modelOf({ [`${DOWN}.weight`]: random(rows, 128).fill(NaN) });
    const before = device.memory().liveBytes;
    await expectFailure(quantizeCheckpointFp8(source, target, { device }), "ERR_FORMAT", "holds Inf or NaN");
    expect(readdirSync(root)).toEqual(["float"]);
    expect(device.memory().liveBytes).toBeLessThanOrEqual(before);
  });
});

test("only an empty folder is replaced, even one that fills meanwhile", async () => {
  const { root, source, target } = await modelOf();
  const convert = (to, options) => quantizeCheckpointFp8(source, to, { device: cpu, include: /down/, ...options });
  for (const taken of [source, join(source, "config.json")])
    await expectFailure(convert(taken), "ERR_FILE", "is not an empty folder");
  mkdirSync(target);
  await convert(target);
  expect(readdirSync(target)).toEqual(["config.json", "model.safetensors"]);

  const late = join(root, "late");
  const onProgress = () => void mkdirSync(join(late, "mine"), { recursive: true });
  await expectFailure(convert(late, { onProgress }), "ERR_FILE", "not empty");
  expect([readdirSync(root), readdirSync(late)]).toEqual([["float", "fp8", "late"], ["mine"]]);
});

test.each([
  [{}, { model_type: "gpt2" }, "ERR_FORMAT", 'but is "gpt2"'],
  [{}, { model_type: "llama", quantization_config: { quant_method: "fp8" } }, "ERR_FORMAT", "already quantised"],
  [{ [`${DOWN}.weight`]: cpu.zeros([2, 2], "float8_e4m3fn") }, undefined, "ERR_FORMAT", "is already float8"],
  [{ "a.weight": cpu.zeros([2, 2], "int8"), "a.weight_scale": random(1) }, undefined, "ERR_DTYPE", "is already INT8"],
])("a folder that is not of a float model of a known family is refused: %#", async (more, config, code, message) => {
  const { root, source, target } = await modelOf(more, config);
  await expectFailure(quantizeCheckpointFp8(source, target, { device: cpu }), code, message);
  expect(readdirSync(root)).toEqual(["float"]);
});
