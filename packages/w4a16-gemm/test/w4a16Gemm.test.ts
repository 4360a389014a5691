import { H100, RTX_4090 } from "@warpfuse/core";
import { plainReference } from "@warpfuse/core/kit";
import {
  cpu,
  describeDevices,
  describeGpu,
  expectFailure,
  expectMatch,
  runGuarded,
  runnableConfigs,
  testCaseFiles,
} from "@warpfuse/testing";
import { expect, test } from "vitest";
import * as library from "../dist/index.js";
import { FORMATS, moved, packedOf, seededLayer } from "./layers.ts";

const { w4a16Gemm } = library;

testCaseFiles(new URL("cases/", import.meta.url), library);

/**
 * A GPU rounds scales and weights to `a`'s dtype, and the result is rounded once more. An activation can double that.
 */
function toleranceFor({ a }, { activation } = {}) {
  return { rowError: (a.dtype === "bfloat16" ? 6e-3 : 1e-3) * (activation ? 2 : 1) };
}

async function operands(m, n, k, format = "INT4 by 128", dtype = "bfloat16") {
  const packed = packedOf(await seededLayer(n, k, FORMATS[format], n + k));
  return { a: cpu.randn([m, k], dtype, { seed: m }), ...packed };
}

async function expectRight(device, inputs, options = {}, placement = "contiguous") {
  const { config, ...meaning } = options;
  const residual = inputs.residual?.cast("float32");
  const want = plainReference(w4a16Gemm)({ ...inputs, residual }, { ...meaning, outDtype: "float32" });
  const { out } = await runGuarded(device, w4a16Gemm, { inputs, options }, placement);
  await expectMatch(out, want, toleranceFor(inputs, options), JSON.stringify(config));
}

const ROWS = [1, 7, 13, 30, 50, 70];

describeDevices("w4a16Gemm", (device) => {
  for (const dtype of ["bfloat16", "float16"]) {
    test.each(Object.keys(FORMATS))(`multiplies ${dtype} by %s`, async (format) => {
      for (const m of ROWS) await expectRight(device, await operands(m, 43, 416, format, dtype));
    });
  }

  test.each(ROWS)("has every epilogue for %i rows", async (m) => {
    const vector = (seed) => cpu.randn([150], "float32", { seed });
    const inputs = { ...(await operands(m, 150, 96, "INT4 by 64 with zeros")), bias: vector(1), rowScale: vector(2) };
    await expectRight(device, inputs, { activation: "swiglu" }, "padded");
    await expectRight(device, inputs, { activation: "gelu", outDtype: "float32" }, "unaligned");
    const residual = cpu.randn([m, 150], "bfloat16", { seed: 3 });
    await expectRight(device, { ...inputs, gate: vector(4), residual }, {}, "permuted");
  });

  test.each([2, 70])("takes the columns of %i rows in the given order", async (m) => {
    const columns = Array.from({ length: 320 }, (_, i) => (7 * i) % 320);
    await expectRight(device, { ...(await operands(m, 40, 320)), order: cpu.tensor(columns, [320], "int32") });
  });

  test("refuses an order that names a column past the end", async () => {
    const order = cpu.tensor(new Int32Array(64).fill(64), [64], "int32");
    const inputs = moved({ ...(await operands(2, 8, 64)), order }, device);
    await expectFailure((async () => w4a16Gemm(inputs).toArray())(), "ERR_INDEX", /columns from 0 to 63/);
  });

  test.each([3, 70])("sums slices of a packed weight into the residual, for %i rows", async (m) => {
    const inputs = await operands(m, 48, 384);
    const { a, weight, scales } = moved(inputs, device);
    const out = device.empty([m, 40], "float32").fill(0);
    for (const [first, groups] of [
      [0, 1],
      [1, 2],
    ]) {
      const part = (it, perGroup) => it.narrow(1, first * perGroup, groups * perGroup);
      const slice = { weight: part(weight, 64).narrow(0, 5, 40), scales: part(scales, 1).narrow(0, 5, 40) };
      w4a16Gemm({ a: part(a, 128), ...slice, residual: out }, { out, outDtype: "float32" });
    }
    await expectMatch(out, w4a16Gemm(inputs, { outDtype: "float32" }).narrow(1, 5, 40), toleranceFor(inputs));
  });
});

const CONFIGS = [
  ...[16, 32, 48].flatMap((height) => [2, 5, 12].map((warps) => ({ tile: "few-rows", height, warps }))),
  ...[1, 2].map((blocks) => ({ tile: "portable", blocks })),
  ...[48, 128, 272].flatMap((height) => [1, 4].map((split) => ({ tile: "streamed", height, split }))),
  ...["128x128", "128x256"].flatMap((tile) =>
    [1, 2].flatMap((cluster) => [
      { tile, cluster, schedule: "regular" },
      { tile, cluster, schedule: "stream-k", pieces: 3 },
    ]),
  ),
];

describeGpu("w4a16Gemm's programs", (gpu) => {
  test.each([
    [5, 610, 2336, "INT4 by 128", "swiglu"],
    [16, 300, 2336, "INT4 by 32 with FP16 scales and zeros", undefined],
    [29, 610, 1184, "NVFP4", "swiglu"],
    [50, 700, 1184, "INT4 by 128", "gelu"],
    [300, 410, 1184, "INT4 by 64 with zeros", undefined],
    [9, 36_000, 160, "INT4 by 128", undefined],
    [200, 9000, 96, "INT4 by rows", "swiglu"],
  ])("agree, and repeat their bits, at %i x %i x %i in %s", async (m, n, k, format, activation) => {
    const inputs = await operands(m, n, k, format);
    const want = w4a16Gemm(inputs, { activation, outDtype: "float32" });
    const onGpu = moved(inputs, gpu);
    for (const config of runnableConfigs(w4a16Gemm, { inputs: onGpu, options: { activation } }, CONFIGS)) {
      const options = { activation, config };
      const { out } = await runGuarded(gpu, w4a16Gemm, { inputs, options }, "padded");
      await expectMatch(out, want, toleranceFor(inputs, options), JSON.stringify(config));
      await expectMatch(w4a16Gemm(onGpu, options), out, {}, JSON.stringify(config));
    }
  });

  test.each(ROWS)("have the same bits with zero point 8 given or left out, for %i rows", async (m) => {
    const inputs = moved(await operands(m, 64, 256, "INT4 by rows"), gpu);
    const zeros = gpu.empty([64, 1], "uint8").fill(8);
    await expectMatch(w4a16Gemm(inputs), w4a16Gemm({ ...inputs, zeros }));
  });
});

test.each([
  [1, "few-rows", "few-rows"],
  [4, "streamed", "few-rows"],
  [16, "streamed", "portable"],
  [64, "streamed", "portable"],
  [4096, "hopper", "portable"],
])("plans %i rows of a large layer with no copy", (m, ...programs) => {
  const inputs = {
    a: { dtype: "bfloat16", shape: [m, 17408] },
    weight: { dtype: "uint8", shape: [5120, 8704] },
    scales: { dtype: "float16", shape: [5120, 136] },
  };
  const plans = [H100, RTX_4090].map((target) => w4a16Gemm.planFor(target, inputs));
  expect(plans.map(({ program }) => program)).toEqual(programs);
  expect(plans.flatMap(({ copies }) => copies)).toEqual([]);
});

test("refuses operands that do not fit", async () => {
  const inputs = await operands(2, 5, 256);
  const fails = (changes, options, ...error) =>
    expectFailure(() => w4a16Gemm({ ...inputs, ...changes }, options), ...error);
  fails({ a: inputs.a.narrow(1, 0, 128) }, {}, "ERR_SHAPE", /a must have shape \[2, 256\]/);
  fails({ scales: cpu.empty([5, 3], "bfloat16") }, {}, "ERR_SHAPE", /there are 3 for a row/);
  fails({ zeros: cpu.empty([5, 1], "uint8") }, {}, "ERR_SHAPE", /zeros must have shape \[5, 2\]/);
  fails({}, { activation: "swiglu" }, "ERR_SHAPE", /N is 5/);
});
