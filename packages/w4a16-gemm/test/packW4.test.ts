import { cpu, describeDevices, expectFailure, expectMatch, runGuarded } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { columnOrder, packW4, quantizeW4, unpackW4, w4a16Gemm } from "../dist/index.js";
import { repack } from "../dist/repack.js";
import { FORMATS, moved, packedOf, seededLayer, storedAs } from "./layers.ts";

/** The weight's values, row by row, as the CPU multiplies them. */
async function valuesOf(packed) {
  const k = 2 * packed.weight.shape[1];
  const identity = new Float32Array(k * k).map((_, i) => Number(i % (k + 1) === 0));
  const a = cpu.tensor(identity, [k, k], "bfloat16");
  const transposed = w4a16Gemm({ a, ...moved(packed, cpu) }, { outDtype: "float32" });
  return Array.from(await transposed.permute(1, 0).toArray());
}

const plain = (values) => Array.from(values, (it) => Math.fround(it) + 0);
const squaredError = (got, want) => got.reduce((sum, it, i) => sum + (it - want[i]) ** 2, 0);

describeDevices("packW4", (device) => {
  test.each(Object.keys(FORMATS))("keeps every value of %s, with a short last group", async (name) => {
    const layer = await seededLayer(13, 160, FORMATS[name]);
    expect(await valuesOf(packW4(moved(storedAs("rows", layer), device)))).toEqual(plain(layer.values));
  });

  test.each(["gptq", "gptq_v2", "awq"])("reads the %s layout", async (layout) => {
    const layer = await seededLayer(24, 192, FORMATS["INT4 by 64 with zeros"]);
    expect(await valuesOf(packW4(moved(storedAs(layout, layer), device), { layout }))).toEqual(plain(layer.values));
  });

  test.each(["padded", "unaligned", "permuted"])("stays inside %s tensors", async (placement) => {
    const layer = await seededLayer(24, 96, FORMATS["INT4 by 64 with zeros"]);
    const want = packedOf(layer);
    for (const layout of ["rows", "gptq", "awq"]) {
      const globalScale = cpu.tensor([3], [1], "float32");
      const inputs = { ...storedAs(layout, layer), scales: layer.scales, globalScale };
      const got = await runGuarded(device, repack, { inputs, options: { layout } }, placement);
      for (const name of ["weight", "zeros"]) await expectMatch(got[name], want[name]);
    }
    const { out } = await runGuarded(device, unpackW4, { inputs: { weight: want.weight } }, placement);
    await expectMatch(out, storedAs("rows", layer).codes);
  });

  test("takes bytes of codes and of MXFP4's scales, and either global scale", async () => {
    const layer = await seededLayer(5, 64, FORMATS.MXFP4);
    const { codes, scales } = moved(storedAs("rows", layer), device);
    const bytes = { codes: codes.view("uint8"), scales: scales.view("uint8") };
    const four = device.tensor([4], [], "float32");
    expect(await valuesOf(packW4({ ...bytes, globalScale: four }))).toEqual(plain(layer.values.map((it) => it * 4)));
    const divided = packW4({ ...bytes, inverseGlobalScale: four });
    expect(await valuesOf(divided)).toEqual(plain(layer.values.map((it) => it / 4)));
  });

  test("gives each column the scale that g_idx names", async () => {
    const layer = await seededLayer(8, 96, FORMATS["INT4 by 32 with FP16 scales and zeros"]);
    const groupOf = Array.from({ length: 96 }, (_, column) => (2 * column + 1) % 3);
    const scales = await layer.scales.toArray();
    const want = layer.codes.map((code, i) => {
      const at = Math.floor(i / 96) * 3 + groupOf[i % 96];
      return (code - layer.zeros[at]) * scales[at];
    });
    const order = await columnOrder(device.tensor(groupOf, [96], "int32"), 32);
    const packed = packW4({ ...moved(storedAs("gptq", layer), device), order }, { layout: "gptq" });
    expect(await valuesOf(packed)).toEqual(plain(want));
  });
});

describeDevices("quantizeW4", (device) => {
  test.each([32, 64, 128])("has less error than the largest value's scale, in groups of %i", async (group) => {
    const weight = cpu.randn([9, 256], "bfloat16", { seed: group });
    const floats = await weight.toArray();
    const rounded = floats.map((it, i) => {
      const first = i - (i % group);
      const scale = Math.max(...floats.subarray(first, first + group).map(Math.abs)) / 7.5;
      return Math.min(Math.round(it / scale), 7) * scale;
    });
    const got = await valuesOf(quantizeW4({ weight: weight.to(device) }, { group }));
    expect(squaredError(got, floats)).toBeLessThan(0.9 * squaredError(rounded, floats));
  });

  test.each(["bfloat16", "float16", "float32"])("gives the CPU's bits for %s", async (dtype) => {
    const weight = cpu.randn([37, 416], dtype, { seed: 2, std: 0.02 });
    for (const [group, placement] of Object.entries({ 32: "unaligned", 64: "padded", 128: "contiguous" })) {
      const options = { group: Number(group) };
      const got = await runGuarded(device, quantizeW4, { inputs: { weight }, options }, placement);
      for (const [name, want] of Object.entries(quantizeW4({ weight }, options))) await expectMatch(got[name], want);
    }
  });

  test("gives zeros scale 0, and a group with Inf or NaN a NaN", async () => {
    const values = new Float32Array(128).fill(0).with(40, Infinity).with(70, NaN).with(100, -2);
    const { scales } = quantizeW4({ weight: device.tensor(values, [1, 128], "float32") }, { group: 32 });
    expect(Array.from(await scales.toArray())).toEqual([0, NaN, NaN, 0.25]);
  });
});

test("columnOrder needs no order for sorted groups, and refuses uneven ones", async () => {
  expect(await columnOrder(cpu.tensor([0, 0, 1, 1, 2], [5], "int32"), 2)).toBeUndefined();
  await expectFailure(columnOrder(cpu.tensor([0, 1, 1, 1], [4], "int32"), 2), "ERR_ARGUMENT", /2 columns to each/);
});

test("packW4 refuses tensors that do not belong together", async () => {
  const stored = storedAs("rows", await seededLayer(8, 256, FORMATS["INT4 by 64 with zeros"]));
  const { codes, scales, zeros } = stored;
  expectFailure(() => packW4(stored, { layout: "gptq" }), "ERR_SHAPE", /scales must be a matrix for 32 weight rows/);
  expectFailure(() => packW4({ codes, scales: scales.narrow(1, 0, 3) }), "ERR_SHAPE", /there are 3 for a row/);
  expectFailure(() => packW4({ codes: codes.narrow(1, 0, 2), scales }), "ERR_SHAPE", /multiple of 32, but is 16/);
  expectFailure(() => packW4({ codes, scales: cpu.empty([8, 8], "uint8"), zeros }), "ERR_ARGUMENT", /take no zeros/);
  expectFailure(() => packW4({ codes, scales, gIdx: zeros }), "ERR_ARGUMENT", /gIdx/);
});
