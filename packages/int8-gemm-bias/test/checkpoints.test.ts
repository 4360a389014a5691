import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { listTensors, loadTensors, saveTensors } from "@warpfuse/core";
import { itemBytes } from "@warpfuse/core/kit";
import { cpu, expectFailure, temporaryFolder } from "@warpfuse/testing";
import { describe, expect, test } from "vitest";
import { loadInt8Linear, quantizeCheckpoint } from "../dist/index.js";

const ROTATED = { format: "int8_tensorwise", convrot: true, convrot_groupsize: 16 };
const json = Buffer.from(JSON.stringify(ROTATED));
const description = cpu.fromBytes(json, [json.length], "uint8");
const floats = cpu.randn([3, 5], "bfloat16", { seed: 1 });
const int8 = (name) => ({
  [`${name}.weight`]: cpu.zeros([2, 16], "int8"),
  [`${name}.weight_scale`]: cpu.zeros([2, 1], "float32"),
});
const inHeader = (name) => ({ _quantization_metadata: JSON.stringify({ layers: { [name]: ROTATED } }) });

/** A model's folder. Each shard is its tensors, and perhaps its metadata. */
async function folderOf(...shards) {
  const folder = temporaryFolder();
  const weight_map = {};
  for (const [i, [tensors, metadata]] of shards.entries()) {
    const shard = `model-${i + 1}-of-${shards.length}.safetensors`;
    await saveTensors(join(folder, shard), tensors, { metadata });
    for (const name of Object.keys(tensors)) weight_map[name] = shard;
  }
  writeFileSync(join(folder, "model.safetensors.index.json"), JSON.stringify({ weight_map }));
  return folder;
}

describe("a layer goes by all that its checkpoint holds", () => {
  const load = async (path, prefix = "l") =>
    loadInt8Linear(await loadTensors(path, { device: cpu, names: (it) => /(weight|scale)$/.test(it) }), prefix);

  test.each([
    ["a tensor that was not loaded", [{ ...int8("l"), "l.comfy_quant": description }]],
    ["a tensor of another shard", [int8("l")], [{ "l.comfy_quant": description }]],
    ["another shard's header", [int8("l"), inHeader("m")], [{ other: floats }, inHeader("l")]],
    ["the header, with a prefix", [int8("l"), inHeader("model.l")]],
  ])("its description may be in %s", async (_, ...shards) => {
    const folder = await folderOf(...shards);
    for (const path of [folder, join(folder, `model-1-of-${shards.length}.safetensors`)])
      expect((await load(path)).rotate).toBe(16);
  });

  test("a header's name may lack the prefix, but must fit one layer", async () => {
    expect((await load(await folderOf([int8("a.l"), inHeader("l")]), "a.l")).rotate).toBe(16);
    const twins = await folderOf([{ ...int8("a.l"), ...int8("b.l") }, inHeader("l")]);
    await expectFailure(load(twins, "a.l"), "ERR_FORMAT", "not clear");
    await expectFailure(load(await folderOf([int8("a.l"), inHeader("b.l")]), "a.l"), "ERR_FORMAT", 'but not "a.l"');
  });

  test("a bias that was not loaded is applied, and a zero point refused", async () => {
    const extra = cpu.tensor([1, 2], [2], "float32");
    const layer = await load(await folderOf([int8("l")], [{ "l.bias": extra }]));
    expect([...(await layer.forward(cpu.zeros([1, 16], "float32")).toArray())]).toEqual([1, 2]);
    await expectFailure(load(await folderOf([int8("l")], [{ "l.zero_point": extra }])), "ERR_FORMAT", "a zero point");
  });

  test("renamed tensors are refused while descriptions are left behind", async () => {
    const folder = await folderOf([{ ...int8("l"), "l.comfy_quant": description }]);
    const { metadata } = await loadTensors(folder, { device: cpu, names: Object.keys(int8("l")) });
    await expectFailure(loadInt8Linear({ tensors: int8("m"), metadata }, "m"), "ERR_FORMAT", "was renamed");
  });

  test("config.json must describe dynamic W8A8 with no transform at run time", async () => {
    const folder = await folderOf([int8("l")]);
    const weights = { type: "int", num_bits: 8, symmetric: true, strategy: "channel" };
    function loadWith(activations, more = {}) {
      const input_activations = { ...weights, strategy: "token", dynamic: true, ...activations };
      const config = { quant_method: "compressed-tensors", config_groups: { g: { weights, input_activations } } };
      writeFileSync(join(folder, "config.json"), JSON.stringify({ quantization_config: { ...config, ...more } }));
      return load(folder);
    }
    expect((await loadWith({})).weightFormat).toBe("int8");
    await expectFailure(loadWith({ dynamic: false }), "ERR_FORMAT", "input_activations.dynamic");
    const transform_config = { config_groups: { v: { apply: [{ location: "input" }] } } };
    await expectFailure(loadWith({}, { transform_config }), "ERR_FORMAT", "transform_config");
  });

  test("a foreign format is named", () => {
    const file = { tensors: { "l.qweight": cpu.zeros([2, 2], "int32") }, metadata: {} };
    return expectFailure(loadInt8Linear(file, "l"), "ERR_FORMAT", "GPTQ or AWQ");
  });
});

describe("the converter", () => {
  async function convert(source, options = {}) {
    const target = join(temporaryFolder(), "out.safetensors");
    const skipped = {};
    const onSkip = ({ name, reason }) => Object.assign(skipped, { [name]: reason });
    const layers = await quantizeCheckpoint(source, target, { device: cpu, onSkip, ...options });
    return { target, skipped, names: layers.map(({ name }) => name) };
  }

  test("reports every matrix that it leaves, and aligns every tensor", async () => {
    const folder = await folderOf(
      [{ "a.weight": floats, "b.weight": floats.cast("float64"), "c.weight": floats, "d.weight": floats }],
      [{ "conv.weight": floats.reshape([3, 5, 1]), ...int8("e"), "a.bias": cpu.zeros([3], "float32") }],
    );
    const { target, names, skipped } = await convert(folder, { include: [/^[ab]/, /^[ce]/], exclude: /c$/ });
    expect(names.sort()).toEqual(["a", "b"]);
    expect(skipped).toEqual({ c: "excluded", d: "not included", conv: "more than two axes", e: "already quantised" });
    const { entries } = await listTensors(target);
    expect(entries).toHaveLength(12);
    expect(entries.filter(({ byteOffset, dtype }) => byteOffset % itemBytes(dtype) !== 0)).toEqual([]);
  });

  test.each([
    [{ "f.weight": floats.cast("float8_e4m3fn"), "f.weight_scale_inv": cpu.zeros([1], "float32") }, "ERR_DTYPE", "FP8"],
    [{ "f.weight": floats, "f.lora_A.weight": floats }, "ERR_FORMAT", "LoRA"],
  ])("refuses a layer that would not load, unless it is excluded: %#", async (tensors, code, message) => {
    const folder = await folderOf([{ "a.weight": floats, ...tensors }]);
    await expectFailure(convert(folder), code, message);
    expect(await convert(folder, { exclude: /^f$/ })).toMatchObject({ names: ["a"], skipped: { f: "excluded" } });
  });

  test("keeps a tensor that the index leaves out", async () => {
    const folder = await folderOf([{ "a.weight": floats }]);
    await saveTensors(join(folder, "model-1-of-1.safetensors"), { "a.weight": floats, stray: floats });
    expect((await listTensors((await convert(folder)).target)).entries.map(({ name }) => name)).toContain("stray");
  });

  test("copies a tensor whose dtype it cannot hold", async () => {
    const path = join(temporaryFolder(), "in.safetensors");
    await saveTensors(path, { "a.weight": floats, ids: cpu.tensor([258], [1], "int16") });
    writeFileSync(path, readFileSync(path, "latin1").replace('"I16"', '"U16"'), "latin1");
    const { target } = await convert(path);
    const [{ dtype, shape, byteOffset }] = (await listTensors(target)).unreadable;
    expect([dtype, shape, readFileSync(target).readUInt16LE(byteOffset)]).toEqual(["U16", [1], 258]);
  });

  test.each([
    ["model-1-of-1.safetensors", "is the input"],
    ["x.index.json", "names another format"],
  ])("does not write %s", async (name, message) => {
    const folder = await folderOf([{ "a.weight": floats }]);
    await expectFailure(quantizeCheckpoint(folder, join(folder, name), { device: cpu }), "ERR_ARGUMENT", message);
    expect(readdirSync(folder)).toHaveLength(2);
  });
});
