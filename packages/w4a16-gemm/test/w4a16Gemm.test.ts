import { plainReference } from "@warpfuse/core/kit";
import { cpu, describeDevices, expectFailure, expectMatch } from "@warpfuse/testing";
import { test } from "vitest";
import { w4a16Gemm } from "../dist/index.js";
import { FORMATS, moved, packedOf, seededLayer } from "./layers.ts";

/** A GPU rounds scales and weights to `a`'s dtype, and the result is rounded once more. An activation can double that. */
function toleranceFor({ a }, { activation } = {}) {
  return { rowError: (a.dtype === "bfloat16" ? 6e-3 : 1e-3) * (activation ? 2 : 1) };
}

async function operands(m, n, k, format = "INT4 by 128", dtype = "bfloat16") {
  const packed = packedOf(await seededLayer(n, k, FORMATS[format], n + k));
  return { a: cpu.randn([m, k], dtype, { seed: m }), ...packed };
}

async function expectRight(device, inputs, options = {}) {
  const { config, ...meaning } = options;
  const residual = inputs.residual?.cast("float32");
  const want = plainReference(w4a16Gemm)({ ...inputs, residual }, { ...meaning, outDtype: "float32" });
  const out = w4a16Gemm(moved(inputs, device), options);
  await expectMatch(out, want, toleranceFor(inputs, options), JSON.stringify(config));
}

const ROWS = [1, 7, 13, 30, 70];

describeDevices("w4a16Gemm", (device) => {
  for (const dtype of ["bfloat16", "float16"]) {
    test.each(Object.keys(FORMATS))(`multiplies ${dtype} by %s`, async (format) => {
      for (const m of ROWS) await expectRight(device, await operands(m, 43, 416, format, dtype));
    });
  }

  test.each(ROWS)("has every epilogue for %i rows", async (m) => {
    const vector = (seed) => cpu.randn([150], "float32", { seed });
    const inputs = { ...(await operands(m, 150, 96, "INT4 by 64 with zeros")), bias: vector(1), rowScale: vector(2) };
    await expectRight(device, inputs, { activation: "swiglu" });
    await expectRight(device, inputs, { activation: "gelu", outDtype: "float32" });
    const residual = cpu.randn([m, 150], "bfloat16", { seed: 3 });
    await expectRight(device, { ...inputs, gate: vector(4), residual }, {});
  });

  test.each([2, 70])("takes the columns of %i rows in the given order", async (m) => {
    const columns = Array.from({ length: 320 }, (_, i) => (7 * i) % 320);
    await expectRight(device, { ...(await operands(m, 40, 320)), order: cpu.tensor(columns, [320], "int32") });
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

test("refuses operands that do not fit", async () => {
  const inputs = await operands(2, 5, 256);
  const fails = (changes, options, ...error) =>
    expectFailure(() => w4a16Gemm({ ...inputs, ...changes }, options), ...error);
  fails({ a: inputs.a.narrow(1, 0, 128) }, {}, "ERR_SHAPE", /a must have shape \[2, 256\]/);
  fails({ scales: cpu.empty([5, 3], "bfloat16") }, {}, "ERR_SHAPE", /there are 3 for a row/);
  fails({ zeros: cpu.empty([5, 1], "uint8") }, {}, "ERR_SHAPE", /zeros must have shape \[5, 2\]/);
  fails({}, { activation: "swiglu" }, "ERR_SHAPE", /N is 5/);
});
