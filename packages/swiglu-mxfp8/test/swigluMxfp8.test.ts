import { scope } from "@warpfuse/core";
import {
  cpu,
  describeDevices,
  describeGpu,
  expectFailure,
  expectMatch,
  runGuarded,
  testCaseFiles,
  testRandomCalls,
} from "@warpfuse/testing";
import { expect, test } from "vitest";
import * as library from "../dist/index.js";

const { swigluMxfp8, swigluMxfp8Backward, quantizeMxfp8, dequantizeMxfp8 } = library;
const random = (shape, seed, dtype = "bfloat16") => cpu.randn(shape, dtype, { seed, std: 4 });

testCaseFiles(new URL("cases/", import.meta.url), library);

describeDevices("MXFP8", (device) => {
  test("both equals the two single forms", async () => {
    const inputs = { x: random([150, 320], 1).to(device), grad: random([150, 160], 2).to(device) };
    const both = swigluMxfp8Backward(inputs, { layout: "both" });
    const single = { ...swigluMxfp8Backward(inputs), ...swigluMxfp8Backward(inputs, { layout: "colwise" }) };
    expect(Object.keys(both)).toEqual(["rowData", "rowScales", "colData", "colScales"]);
    for (const name of Object.keys(both)) await expectMatch(both[name], single[name], {}, name);
  });

  test.each(["swizzled", "linear"])(
    "dequantising %s results gives x back, to E4M3's precision",
    async (scaleLayout) => {
      const x = random([77, 96], 1).to(device);
      const { rowData, rowScales, colData, colScales } = quantizeMxfp8({ x }, { layout: "both", scaleLayout });
      await expectMatch(dequantizeMxfp8({ data: rowData, scales: rowScales }), x, { rowError: 0.05 });
      await expectMatch(dequantizeMxfp8({ data: colData, scales: colScales }), x.permute(1, 0), { rowError: 0.05 });
    },
  );

  test.each([[[2, 35]], [[3, 1, 5]], [[]]])("leading axes %j give the bytes of one matrix", async (leading) => {
    const rows = leading.reduce((a, b) => a * b, 1);
    const x = random([rows, 128], 1);
    const grad = random([rows, 64], 2);
    const reshaped = (it) => it.reshape([...leading, it.shape.at(-1)]);
    for (const scaleLayout of ["swizzled", "linear"]) {
      for (const [op, flat] of [
        [swigluMxfp8, { x }],
        [swigluMxfp8Backward, { x, grad }],
        [quantizeMxfp8, { x }],
      ]) {
        const options = { layout: "both", scaleLayout };
        const want = await runGuarded(device, op, { inputs: flat, options });
        const inputs = Object.fromEntries(Object.entries(flat).map(([name, it]) => [name, reshaped(it)]));
        const values = reshaped(dequantizeMxfp8({ data: want.rowData, scales: want.rowScales }));
        const rowScales = scaleLayout === "linear" ? reshaped(want.rowScales) : want.rowScales;
        for (const placement of ["contiguous", "permuted", 3]) {
          const got = await runGuarded(device, op, { inputs, options }, placement);
          for (const [name, it] of Object.entries({ ...want, rowData: reshaped(want.rowData), rowScales }))
            await expectMatch(got[name], it, {}, `${op.name} ${scaleLayout} ${name}`);
          const back = { data: got.rowData, scales: got.rowScales };
          await expectMatch((await runGuarded(device, dequantizeMxfp8, { inputs: back }, placement)).out, values);
        }
      }
    }
  });

  test("FP32 subnormals keep the bits that BF16 would lose", async () => {
    const x = device.tensor(
      Array.from({ length: 32 }, (_, i) => (i % 16) * 2 ** -136),
      [1, 32],
      "float32",
    );
    const { rowData, colData, rowScales } = quantizeMxfp8({ x }, { layout: "both", scaleLayout: "linear" });
    const codes = Array.from({ length: 32 }, (_, i) => i % 16);
    for (const data of [rowData, colData]) expect([...(await data.toBytes())]).toEqual(codes);
    expect([...(await rowScales.toBytes())]).toEqual([0]);
  });
});

describeGpu("MXFP8", (gpu) => {
  const forms = [
    ["forward", swigluMxfp8, (m, k) => ({ x: random([m, 2 * k], 1) })],
    ["backward", swigluMxfp8Backward, (m, k) => ({ x: random([m, 2 * k], 1), grad: random([m, k], 2) })],
    ...["bfloat16", "float16", "float32"].map((dtype) => [
      dtype,
      quantizeMxfp8,
      (m, k) => ({ x: random([m, k], 1, dtype) }),
    ]),
  ];
  test.each(forms)("every tile of the %s form matches the reference on ragged shapes", async (_, op, make) => {
    for (const [m, k, scaleLayout] of [
      [1, 32, "swizzled"],
      [131, 160, "swizzled"],
      [164, 128, "linear"],
      [144, 224, "swizzled"],
    ]) {
      const inputs = make(m, k);
      const want = op(inputs, { layout: "both", scaleLayout });
      for (const tile of op.knobs.tile.values) {
        const layout = parseInt(tile, 10) < 32 ? "rowwise" : "both";
        const got = await runGuarded(gpu, op, {
          inputs,
          options: { layout, scaleLayout, config: { tile, lookahead: 4 } },
        });
        for (const name of Object.keys(got)) {
          await expectMatch(
            got[name],
            want[name],
            { steps: op === quantizeMxfp8 ? 0 : 1e-5 },
            `${name}, ${m} x ${k}, ${tile}`,
          );
        }
      }
    }
  });

  test("backward passes 2^31 elements in its inputs and its results [large]", async () => {
    const m = 131_200;
    const k = 8192;
    using x = gpu.randn([m, 2 * k], "bfloat16", { seed: 1 });
    using grad = gpu.randn([m, k], "bfloat16", { seed: 2 });
    using whole = swigluMxfp8Backward({ x, grad }, { layout: "both" });
    const last = (tensor, dim = 0) => tensor.narrow(dim, m - 128, 128);
    using tail = scope(() => swigluMxfp8Backward({ x: last(x), grad: last(grad) }, { layout: "both" }));
    await expectMatch(last(whole.rowData), tail.rowData);
    await expectMatch(last(whole.colData, 1), tail.colData);
    await expectMatch(whole.rowScales.reshape([m / 128, 128 * 512]).select(0, m / 128 - 1), tail.rowScales);
    await expectMatch(
      whole.colScales.reshape([128, m / 128, 512]).select(1, m / 128 - 1),
      tail.colScales.reshape([128, 512]),
    );
  });
});

test("says what is wrong with a shape or an option", () => {
  const x = random([4, 64], 1);
  expectFailure(() => swigluMxfp8({ x: random([4, 96], 1) }), "ERR_SHAPE", "K a multiple of 32, but has 96");
  expectFailure(() => quantizeMxfp8({ x: random([4, 40], 1) }), "ERR_SHAPE", "a multiple of 32 columns, but has 40");
  expectFailure(
    () => swigluMxfp8Backward({ x, grad: x }),
    "ERR_SHAPE",
    "grad must have shape [4, 32], but has [4, 64]",
  );
  expectFailure(
    () => swigluMxfp8Backward({ x: x.reshape([2, 2, 64]), grad: x.narrow(1, 0, 32) }),
    "ERR_SHAPE",
    "[2, 2, 32]",
  );
  expectFailure(() => quantizeMxfp8({ x: random([], 1) }), "ERR_SHAPE", "is a scalar");
  expectFailure(() => swigluMxfp8({ x }, { layout: "rows" }), "ERR_ARGUMENT", '"rowwise", "colwise" or "both"');
  const { rowData: data, rowScales } = quantizeMxfp8({ x });
  expectFailure(
    () => dequantizeMxfp8({ data, scales: rowScales.narrow(0, 0, 8) }),
    "ERR_SHAPE",
    "shape [512], but has [8]",
  );
});

for (const op of [swigluMxfp8, swigluMxfp8Backward, quantizeMxfp8]) {
  const oneStepOff = { steps: op === quantizeMxfp8 ? 0 : 1e-5 };
  testRandomCalls(
    op,
    ({ integer, oneOf }) => {
      const m = integer(1, 200);
      const k = 32 * integer(1, 5);
      const inputs = { x: random([m, 2 * k], 1), ...(op === swigluMxfp8Backward && { grad: random([m, k], 2) }) };
      return {
        inputs,
        options: {
          layout: oneOf("rowwise", "colwise", "both"),
          rounding: oneOf("rceil", "floor"),
          scaleLayout: oneOf("swizzled", "linear"),
        },
      };
    },
    { rowData: oneStepOff, colData: oneStepOff },
  );
}

testRandomCalls(dequantizeMxfp8, ({ integer, oneOf }) => {
  const x = random([integer(1, 200), 32 * integer(1, 5)], 1);
  const { colData, colScales } = quantizeMxfp8({ x }, { layout: "colwise", scaleLayout: oneOf("swizzled", "linear") });
  return { inputs: { data: colData, scales: colScales } };
});
