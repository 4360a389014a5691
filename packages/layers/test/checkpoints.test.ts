import { join } from "node:path";
import { listTensors, loadTensors, saveTensors } from "@warpfuse/core";
import { relativeError } from "@warpfuse/core/kit";
import { quantizeCheckpoint } from "@warpfuse/int8-gemm-bias";
import { cpu, describeDevices, expectFailure, expectMatch, temporaryFolder } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { concat, split } from "../dist/concat.js";
import {
  checkWeights,
  fileWeights,
  loadFluxSingleBlock,
  loadGatedDeltaNet,
  loadWeights,
  ProjectionRule,
  TensorRule,
} from "../dist/index.js";

const open = (name, options) => loadTensors(new URL(`cases/${name}.safetensors`, import.meta.url), options);
const ints = (device, values) => device.tensor(values, [values.length], "int32");

describeDevices("float weights", (device) => {
  async function stored(name, dtypes) {
    const file = await open(name, { device });
    for (const [i, it] of Object.keys(file.tensors)
      .filter((key) => key.startsWith("layer."))
      .entries())
      file.tensors[it] = file.tensors[it].cast(dtypes[i % dtypes.length]);
    return file;
  }
  const MIXED = ["float16", "bfloat16", "float32", "float64", "bfloat16"];

  test.each([
    [["float32"], undefined, "bfloat16"],
    [["float64"], undefined, "bfloat16"],
    [MIXED, undefined, "bfloat16"],
    [["float16"], undefined, "float16"],
    [["float32"], "float16", "float16"],
  ])("Flux stored as %j, with the dtype %s, runs in %s", async (dtypes, dtype, running) => {
    const file = await stored("flux", dtypes);
    using block = await loadFluxSingleBlock(file, "layer", { dtype });
    const { x, condition, cos, sin, want } = file.tensors;
    const out = block.forward({ x: x.cast(running), condition: condition.cast(running), cos, sin });
    expect(await relativeError(out, want)).toBeLessThan(2 * file.metadata.torchError);
  });

  test.each([[["float32"]], [MIXED]])("Gated DeltaNet stored as %j runs in BF16", async (dtypes) => {
    const file = await stored("gdn", dtypes);
    using layer = await loadGatedDeltaNet(file, "layer");
    using pool = layer.createPool(2);
    const { x, want } = file.tensors;
    const out = layer.prefill({ x, pool, slots: ints(device, [1]), cuSeqlens: ints(device, [0, x.shape[0]]) });
    expect(await relativeError(out, want)).toBeLessThan(2 * file.metadata.torchError);
  });
});

test.each(["proj_out.lora_A.weight", "proj_out.weight_scale_inv", "attn.norm_q.bias", "attn.to_out.0.weight"])(
  "a layer with %s is refused by that name, and keeps nothing",
  async (name) => {
    const file = await open("flux", { device: cpu });
    file.tensors[`layer.${name}`] = cpu.zeros([1], "float32");
    const before = cpu.memory().liveBytes;
    await expectFailure(loadFluxSingleBlock(file, "layer", { quantize: true }), "ERR_FORMAT", `"layer.${name}" is`);
    expect(cpu.memory().liveBytes).toBeLessThanOrEqual(before);
  },
);

test("a bias that was left in the file is not taken as absent", async () => {
  const file = await open("flux", { device: cpu, names: (it) => it !== "layer.proj_out.bias" });
  await expectFailure(loadFluxSingleBlock(file, "layer"), "ERR_FORMAT", 'proj_out.bias" is in the checkpoint');
});

test("an error from within a block names the call once", async () => {
  const file = await open("flux", { device: cpu });
  using block = await loadFluxSingleBlock(file, "layer");
  const { x, condition, cos, sin } = file.tensors;
  const call = () => block.forward({ x, condition: condition.cast("float16"), cos, sin });
  expectFailure(call, "ERR_DTYPE", /^forward: (?!forward)/);
});

test("a wrong prefix gets the one that is there", async () => {
  const file = await open("flux", { device: cpu });
  await expectFailure(loadFluxSingleBlock(file, "model.layer"), "ERR_FORMAT", 'there is one under "layer"');
});

test("a table names a foreign format, another prefix, and a tensor that it cannot read", async () => {
  const table = new TensorRule("model.l.weight", [2]);
  const entry = (name, dtype = "float32") => ({ name, dtype, shape: [2] });
  const check = (entries, unreadable) => checkWeights(table, fileWeights({ entries, unreadable }));
  await expectFailure(check([entry("model.l.qweight")]), "ERR_FORMAT", "GPTQ or AWQ");
  await expectFailure(check([entry("l.weight")]), "ERR_FORMAT", 'but holds "l.weight"');
  await expectFailure(check([entry("model.l.weight")], [entry("model.l.codes", "F4")]), "ERR_FORMAT", "model.l.codes");
});

describeDevices("a share", (device) => {
  const swapped = (it, dim) => concat(split(it, dim, [it.shape[dim] / 2, it.shape[dim] / 2]).reverse(), dim);

  test.each([
    [0, "float"],
    [1, "float"],
    [0, "INT8"],
    [1, "INT8"],
  ])("may swap the halves of axis %i of %s weights", async (dim, format) => {
    const weight = device.randn([32, 64], "bfloat16", { seed: 1 });
    const bias = device.randn([32], "bfloat16", { seed: 2 });
    const x = device.randn([3, 64], "bfloat16", { seed: 3 });
    const floats = join(temporaryFolder(), "floats.safetensors");
    await saveTensors(floats, { "l.weight": weight, "l.bias": bias });
    const path = format === "float" ? floats : `${floats}.int8`;
    if (path !== floats) await quantizeCheckpoint(floats, path, { device, rotate: 16 });
    const half = weight.shape[dim] / 2;
    const share = { dim, stretches: [half, 0].map((first) => [first, half]) };
    const table = [{}, { l: share }].map((shares) => new ProjectionRule("", { l: 32 }, 64, { hasBias: true, shares }));
    using loaded = await loadWeights(table, fileWeights(await listTensors(path)), { device });
    const [whole, moved] = loaded.weights;
    const got = dim === 0 ? swapped(moved.forward(x), 1) : moved.forward(swapped(x, 1));
    await expectMatch(got, whole.forward(x), { rowError: 4e-3 });
  });
});
