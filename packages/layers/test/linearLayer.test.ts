import { floatGemm, quantizeFp8, quantizeFp8Weight } from "@warpfuse/float-gemm";
import { addRmsNorm, scaledAdd } from "@warpfuse/ops";
import { cpu, describeDevices, expectFailure, expectMatch } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { concat } from "../dist/concat.js";
import { givenMatrix } from "../dist/formats/givenMatrix.js";
import { slice } from "../dist/formats/matrices.js";
import { LinearLayer } from "../dist/index.js";

const BLOCKS = { quantize: "fp8", block: 128 };

/** Each band of 128 rows has its own size, so that a scale in the wrong place shows. */
function floats(device, rows, columns, seed = 1) {
  const bands = Array.from({ length: Math.ceil(rows / 128) }, (_, i) =>
    device.randn([Math.min(128, rows - 128 * i), columns], "bfloat16", {
      seed: 10 * seed + i,
      std: (seed + 2 * i) / columns ** 0.5,
    }),
  );
  return { weight: concat(bands, 0), bias: device.randn([rows], "bfloat16", { seed }) };
}

const asFp8 = ({ weight, bias }, block) => ({ ...quantizeFp8Weight(weight, { block }), bias });

/** The layers' results side by side, in FP32 on the CPU. */
function exact(x, parts) {
  return concat(
    parts.map(({ weight, bias }) => floatGemm({ a: x, weight, bias }, { outDtype: "float32" })),
    x.shape.length - 1,
  );
}

const onCpu = async (tensor) => cpu.tensor(await tensor.toArray(), tensor.shape, tensor.dtype);

describeDevices("LinearLayer", (device) => {
  const input = (...shape) => device.randn(shape, "bfloat16", { seed: 7 });
  async function expectNear(got, x, parts, rowError) {
    const copies = [];
    for (const { weight, bias } of parts) copies.push({ weight: await onCpu(weight), bias: await onCpu(bias) });
    await expectMatch(got, exact(await onCpu(x), copies), { rowError });
  }

  test.each([
    [undefined, 256, {}, 4e-3],
    [true, 256, { quantize: "int8" }, 0.02],
    ["int8", 256, { quantize: "int8" }, 0.02],
    ["fp8", 256, BLOCKS, 0.06],
    ["fp8", 200, { quantize: "fp8" }, 0.06],
  ])("with quantize %s and %i inputs, follows the product and frees all", async (quantize, width, format, error) => {
    const x = input(2, 3, width);
    const weights = floats(device, 300, width);
    const layer = new LinearLayer(weights, { quantize });
    expect(layer.format).toEqual(format);
    const half = layer.forward(x);
    const wide = layer.forward(x, { outDtype: "float32" });
    layer.dispose();
    expect([half.dtype, wide.dtype]).toEqual(["bfloat16", "float32"]);
    await expectNear(half, x, [weights], error);
    await expectMatch(half, wide, { rowError: 4e-3 });
    const before = device.memory().liveBytes;
    new LinearLayer([weights, weights], { quantize }).dispose();
    expect(device.memory().liveBytes).toBeLessThanOrEqual(before);
  });

  test("runs FP32 weights as BF16", async () => {
    const x = input(3, 64);
    const weights = floats(device, 24, 64);
    using layer = new LinearLayer({ ...weights, weight: weights.weight.cast("float32") });
    await expectNear(layer.forward(x), x, [weights], 4e-3);
  });

  test.each([128, undefined])("gives the same bits for floats and for their codes; block: %s", async (block) => {
    using layer = new LinearLayer(asFp8(floats(device, 256, 256), block));
    const x = input(5, 256);
    await expectMatch(layer.forward(quantizeFp8({ x }, { block })), layer.forward(x));
  });

  test("stacks whole and partial blocks, row scales and one scale, each with its own scales", async () => {
    const parts = [256, 136, 128, 40, 8].map((rows, i) => floats(device, rows, 256, i + 1));
    const coded = parts.map((it, i) => asFp8(it, i < 3 ? 128 : undefined));
    coded[3].weightScale = coded[3].weightScale.reshape([40, 1]);
    coded[4] = {
      ...parts[4],
      weight: parts[4].weight.cast("float8_e4m3fn"),
      weightScale: device.tensor([1], [], "bfloat16"),
    };
    using layer = new LinearLayer(coded);
    expect(layer.format).toEqual({});
    const x = input(4, 256);
    await expectNear(layer.forward(x), x, parts, 0.06);
  });

  test("beside FP8 layers, a float one reads the norm's floats", async () => {
    const parts = [floats(device, 256, 128), floats(device, 8, 128, 2)];
    using layer = new LinearLayer([asFp8(parts[0], 128), parts[1]]);
    expect(layer.format).toEqual({ ...BLOCKS, keepFloat: true });
    const norm = { x: input(3, 128), weight: device.zeros([128], "float32").fill(1) };
    const x = addRmsNorm(norm, layer.format);
    const got = layer.forward(x);
    await expectNear(got.narrow(1, 0, 256), x.float, [parts[0]], 0.06);
    await expectNear(got.narrow(1, 256, 8), x.float, [parts[1]], 4e-3);
    expectFailure(() => layer.forward(addRmsNorm(norm, BLOCKS)), "ERR_ARGUMENT", "keepFloat");
  });

  test("cuts on the edges of blocks keep their scales", async () => {
    const whole = floats(device, 300, 256);
    whole.weight.narrow(1, 128, 128).copyFrom(floats(device, 300, 128, 4).weight);
    const x = input(4, 256);
    const weights = givenMatrix(asFp8(whole, 128));
    const resultOf = (parts, a) => new LinearLayer(parts).forward(a, { outDtype: "float32" });
    const want = resultOf(weights, x);
    await expectMatch(resultOf(slice(weights, 0, [128, 172]), x), want.narrow(1, 128, 172), { rowError: 1e-3 });
    const [left, right] = [0, 128].map((first) => resultOf(slice(weights, 1, [first, 128]), x.narrow(1, first, 128)));
    const sum = scaledAdd({ x: left, y: right, scale: device.zeros([300], "float32").fill(1) });
    await expectMatch(sum, want, { rowError: 1e-3 });
  });

  test.each([
    [undefined, 256],
    ["fp8", 256],
    ["fp8", 384],
  ])("SwiGLU of %s weights with %i outputs is the same as floats and as codes", async (quantize, outputs) => {
    using layer = new LinearLayer(floats(device, outputs, 128), { quantize });
    const x = input(3, 128);
    const plain = layer.swiglu(x);
    const coded = layer.swiglu(x, { quantize: "fp8", keepFloat: true });
    expect([plain.data.dtype, coded.data.dtype]).toEqual(["bfloat16", "float8_e4m3fn"]);
    await expectMatch(coded.float, plain.data, { rowError: 0.01 });
  });
});

test("a cut inside a block is refused by name", () => {
  const weights = { ...givenMatrix(asFp8(floats(cpu, 300, 256), 128)), name: "o_proj.weight" };
  expectFailure(() => slice(weights, 0, [0, 192]), "ERR_SHAPE", '"o_proj.weight" cannot be cut at row 192');
  expectFailure(() => slice(weights, 0, [64, 64]), "ERR_SHAPE", "at row 64");
  expectFailure(() => slice(weights, 1, [192, 64]), "ERR_SHAPE", "at column 192");
});

test("LinearLayer refuses what it would misread", () => {
  const plain = floats(cpu, 256, 256);
  const coded = asFp8(plain, 128);
  const refused = (weights, options, ...failure) => expectFailure(() => new LinearLayer(weights, options), ...failure);
  refused({ weight: coded.weight }, {}, "ERR_DTYPE", "without a weightScale");
  refused({ ...coded, weight: plain.weight }, {}, "ERR_DTYPE", "with a weightScale");
  refused({ ...coded, weightScale: cpu.zeros([4, 2], "float32") }, {}, "ERR_SHAPE", "weightScale");
  refused({ ...coded, rotate: 16 }, {}, "ERR_ARGUMENT", "for integers");
  refused({ ...plain, scale: coded.weightScale }, {}, "ERR_ARGUMENT", '"scale" is unknown');
  refused([plain, floats(cpu, 8, 128)], {}, "ERR_SHAPE", "equally wide");
  refused([], {}, "ERR_ARGUMENT", "at least one layer");
  refused(plain, { quantize: "fp4" }, "ERR_ARGUMENT", "quantize must be");
  refused(plain, { quantize: "fp8", rotate: 64 }, "ERR_ARGUMENT", "rotate needs");
  const codes = quantizeFp8({ x: cpu.zeros([1, 256], "bfloat16") });
  expectFailure(() => new LinearLayer(plain).forward(codes), "ERR_ARGUMENT", "x must be floats");
  expectFailure(() => new LinearLayer(coded).forward(codes), "ERR_SHAPE", "aScale goes by rows");
});
