import { readdirSync } from "node:fs";
import { join } from "node:path";
import { loadTensors, saveTensors, scope } from "@warpfuse/core";
import { cpu, describeDevices, expectFailure, expectMatch, temporaryFolder } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { loadInt8Linear, quantizeCheckpoint, quantizeLinear } from "../dist/index.js";

const jsonTensor = (value) => {
  const bytes = Buffer.from(typeof value === "string" ? value : JSON.stringify(value));
  return cpu.fromBytes(bytes, [bytes.length], "uint8");
};
const fileWith = (more, metadata = {}) => ({
  tensors: { "l.weight": cpu.zeros([2, 256], "int8"), "l.weight_scale": cpu.zeros([2, 1], "bfloat16"), ...more },
  metadata,
});
const inHeader = (layers) => ({ _quantization_metadata: JSON.stringify({ format_version: "1.0", layers }) });

test("a header's description is read again once it has changed", async () => {
  const file = fileWith({});
  for (const rotate of [16, 64]) {
    Object.assign(file.metadata, inHeader({ l: { format: "convrot_w4a4", convrot_groupsize: rotate } }));
    expect((await loadInt8Linear(file, "l")).rotate).toBe(rotate);
  }
});

test.each([
  [{ format: "int8_tensorwise" }, "int8", undefined],
  [{ format: "int8_tensorwise", convrot: true }, "int8", 256],
  [{ format: "int8_tensorwise", params: { convrot: true, convrot_groupsize: 64 } }, "int8", 64],
  [{ format: "int8_tensorwise", convrot: false, convrot_groupsize: 64 }, "int8", undefined],
  [{ format: "convrot_w4a4" }, "int4", 256],
  [{ convrot: true, convrot_groupsize: 4, per_row: true }, "int8", 4],
])("%j is read from a tensor or from the header", async (description, weightFormat, rotate) => {
  for (const file of [
    fileWith({ "l.comfy_quant": jsonTensor(description) }),
    fileWith({}, inHeader({ l: description })),
  ]) {
    const layer = await loadInt8Linear(file, "l");
    expect([layer.weightFormat, layer.rotate, layer.inFeatures]).toEqual([
      weightFormat,
      rotate,
      weightFormat === "int4" ? 512 : 256,
    ]);
  }
});

test.each([
  [{ "l.comfy_quant": jsonTensor({ format: "nvfp4" }) }, "ERR_FORMAT", 'the format "nvfp4"'],
  [{ "l.comfy_quant": jsonTensor("{") }, "ERR_FORMAT", "not valid JSON"],
  [{ "l.comfy_quant": jsonTensor({ format: "int8_tensorwise", convrot: "true" }) }, "ERR_FORMAT", "true or false"],
  [
    { "l.comfy_quant": jsonTensor({ format: "convrot_w4a4", convrot_groupsize: 32 }) },
    "ERR_FORMAT",
    "convrot_groupsize",
  ],
  [
    { "l.comfy_quant": jsonTensor({ format: "convrot_w4a4", convrot_groupsize: 1024 }) },
    "ERR_SHAPE",
    "does not divide",
  ],
  [{ "l.weight_zero_point": cpu.zeros([2], "int8") }, "ERR_FORMAT", '"l.weight_zero_point" is a zero point'],
  [{ "l.input_scale": cpu.zeros([1], "float32") }, "ERR_FORMAT", '"l.input_scale" is a static input scale'],
  ...["v_input.weight", "lora_A.weight", "weight_offset", "weight_scale_inv", "novelty"].map((name) => [
    { [`l.${name}`]: cpu.zeros([1], "float32") },
    "ERR_FORMAT",
    `"l.${name}" is`,
  ]),
  ...["full_precision_matrix_mult", "novelty"].map((field) => [
    { "l.comfy_quant": jsonTensor({ format: "int8_tensorwise", [field]: true }) },
    "ERR_FORMAT",
    field,
  ]),
  [{ "l.weight": cpu.zeros([2, 256], "float8_e4m3fn") }, "ERR_DTYPE", "FP8 layers load with @warpfuse/layers"],
  [{ "l.weight_scale": cpu.zeros([2, 2], "float32") }, "ERR_SHAPE", "but has [2, 2]"],
])("refuses what it would misread: %#", (more, code, message) =>
  expectFailure(loadInt8Linear(fileWith(more), "l"), code, message),
);

test("names a missing layer, and one that is there", async () => {
  await expectFailure(loadInt8Linear(fileWith({}), "m"), "ERR_FORMAT", '"m.weight", but there is "l.weight"');
});

describeDevices("Int8Linear", (device) => {
  test.each([
    [24, undefined],
    [256, 256],
  ])("approximates the float layer with %i columns, rotated by %s", async (k, rotate) => {
    const [x, weight, bias] = [[3, k], [40, k], [40]].map((shape, seed) => device.randn(shape, "float32", { seed }));
    const [xs, ws, bs] = await Promise.all([x, weight, bias].map((it) => it.toArray()));
    const want = Array.from({ length: 120 }, (_, i) =>
      ws
        .subarray((i % 40) * k, ((i % 40) + 1) * k)
        .reduce((sum, w, j) => sum + w * xs[Math.floor(i / 40) * k + j], bs[i % 40]),
    );
    const before = device.memory().liveBytes;
    const layer = scope(() => quantizeLinear({ weight, bias }, { rotate }));
    const out = layer.forward(x);
    expect(out.dtype).toBe("float32");
    using wanted = cpu.tensor(want, [3, 40], "float32");
    await expectMatch(out, wanted, { rowError: 0.02 });
    expectFailure(() => layer.forward(bias), "ERR_SHAPE", `x must have shape [${k}]`);
    for (const it of [layer, out, wanted]) it.dispose();
    expect(device.memory().liveBytes).toBeLessThanOrEqual(before);
  });

  test("a converted checkpoint loads as the layers that quantizeLinear makes, and outlives its file's tensors", async () => {
    const [source, target] = ["in", "out"].map((name) => join(temporaryFolder(), `${name}.safetensors`));
    const shapes = {
      "a.weight": [40, 128],
      "a.bias": [40],
      "b.weight": [5, 24],
      "norm.weight": [8],
      "embed_tokens.weight": [9, 64],
    };
    const floats = Object.fromEntries(
      Object.entries(shapes).map(([name, shape], seed) => [name, device.randn(shape, "bfloat16", { seed })]),
    );
    await saveTensors(source, floats, { metadata: { note: "kept" } });
    const layers = await quantizeCheckpoint(source, target, { device, rotate: 64 });
    expect(layers.map(({ name, rotate }) => [name, rotate])).toEqual([
      ["a", 64],
      ["b", undefined],
    ]);
    for (const { error } of layers) expect(error).toSatisfy((it) => it > 0.003 && it < 0.01);

    const file = await loadTensors(target, { device });
    expect(file.metadata).toEqual({ note: "kept" });
    for (const name of ["a.bias", "norm.weight", "embed_tokens.weight"])
      await expectMatch(file.tensors[name], floats[name]);
    const loading = loadInt8Linear(file, "a");
    for (const tensor of Object.values(file.tensors)) tensor.dispose();
    const x = device.randn([2, 128], "bfloat16", { seed: 9 });
    await expectMatch(
      (await loading).forward(x),
      quantizeLinear({ weight: floats["a.weight"], bias: floats["a.bias"] }, { rotate: 64 }).forward(x),
    );
  });
});

test("a weight that is not finite stops the conversion, and leaves no file", async () => {
  const folder = temporaryFolder();
  await saveTensors(join(folder, "in.safetensors"), { "a.weight": cpu.tensor([1, NaN], [1, 2], "float32") });
  await expectFailure(
    quantizeCheckpoint(join(folder, "in.safetensors"), join(folder, "out"), { device: cpu }),
    "ERR_FORMAT",
    '"a.weight" holds Inf or NaN',
  );
  expect(readdirSync(folder)).toEqual(["in.safetensors"]);
});

test("the converter refuses its own source and a misspelt option", async () => {
  const path = join(temporaryFolder(), "in.safetensors");
  await saveTensors(path, { "a.weight": cpu.zeros([1, 4], "float32") });
  await expectFailure(quantizeCheckpoint(path, path, { device: cpu }), "ERR_ARGUMENT", "is the input");
  await expectFailure(quantizeCheckpoint(path, join(path, "x"), { device: cpu }), "ERR_FILE", "not a directory");
  await expectFailure(quantizeCheckpoint(path, `${path}2`, { rotation: 4 }), "ERR_ARGUMENT", '"rotation" is unknown');
});
