import { H100, RTX_4090 } from "@warpfuse/core";
import { convRot, mapTensors } from "@warpfuse/core/kit";
import {
  cpu,
  describeDevices,
  describeGpu,
  expectFailure,
  expectLaunchable,
  expectMatch,
  runGuarded,
  runnableConfigs,
  testRandomCalls,
} from "@warpfuse/testing";
import { expect, test } from "vitest";
import { adaLayerNorm, addRmsNorm, gelu, normGate, sigmoidGate, swiglu } from "../dist/index.js";

const random = (seed, shape, dtype = "bfloat16") => cpu.randn(shape, dtype, { seed });
const numbers = async (tensor) => Array.from(await tensor.toArray());
const FORMATS = [{}, { quantize: "int8" }, { quantize: "int8", rotate: 64 }, { quantize: "fp8" }];
const BLOCKS = { quantize: "fp8", block: 128 };
const WITH_FLOATS = [BLOCKS, { quantize: "fp8" }, { quantize: "int8", rotate: 64 }].map((it) => ({
  ...it,
  keepFloat: true,
}));

/** The root mean square of the run of `size` values around each value. */
function rmsAround(values, size) {
  const runs = Array.from({ length: values.length / size }, (_, run) =>
    Math.hypot(...values.slice(run * size, (run + 1) * size)),
  );
  return values.map((_, i) => Math.sqrt(runs[Math.floor(i / size)] ** 2 / size + 1e-6));
}

const logistic = (x) => (1 + Math.tanh(x / 2)) / 2;

/** For each operation: a call on `[rows, heads, size]` values, and its result by the plain formula. */
const CASES = {
  addRmsNorm: {
    op: addRmsNorm,
    options: { weightOffset: 1 },
    inputs: ([rows, heads, size], dtype) => ({
      x: random(1, [rows, heads * size], dtype),
      residual: random(2, [rows, heads * size], dtype),
      weight: random(3, [heads * size], dtype),
    }),
    async formula({ x, residual, weight }, dtype) {
      const sum = await numbers(
        cpu.tensor(
          x.map((it, i) => it + residual[i]),
          [x.length],
          dtype,
        ),
      );
      return rmsAround(sum, weight.length).map((rms, i) => (sum[i] / rms) * (1 + weight[i % weight.length]));
    },
  },
  "addRmsNorm with no residual": {
    op: addRmsNorm,
    inputs: ([rows, heads, size], dtype) => ({
      x: random(1, [rows, heads * size], dtype),
      weight: random(3, [heads * size], "float32"),
    }),
    formula: ({ x, weight }) => rmsAround(x, weight.length).map((rms, i) => (x[i] / rms) * weight[i % weight.length]),
  },
  adaLayerNorm: {
    op: adaLayerNorm,
    mostColumns: 16_384,
    inputs: ([rows, heads, size], dtype) => ({
      x: random(1, [rows, heads * size], dtype),
      shift: random(2, [heads * size], dtype),
      scale: random(3, [heads * size], "float32"),
    }),
    formula({ x, shift, scale }) {
      const size = scale.length;
      const means = Array.from(
        { length: x.length / size },
        (_, row) => x.slice(row * size, (row + 1) * size).reduce((a, b) => a + b) / size,
      );
      const centred = x.map((it, i) => it - means[Math.floor(i / size)]);
      return rmsAround(centred, size).map((rms, i) => (centred[i] / rms) * (1 + scale[i % size]) + shift[i % size]);
    },
  },
  gelu: {
    op: gelu,
    options: { from: 8 },
    inputs: ([rows, heads, size], dtype) => ({ x: random(1, [rows, heads * size], dtype) }),
    formula: ({ x }, _, columns) =>
      x.map((it, i) => (i % columns < 8 ? it : it * logistic(Math.sqrt(8 / Math.PI) * (it + 0.044715 * it ** 3)))),
  },
  swiglu: {
    op: swiglu,
    inputs: ([rows, heads, size], dtype) => ({
      gate: random(1, [rows, heads * size], dtype),
      up: random(2, [rows, heads * size], dtype),
    }),
    formula: ({ gate, up }) => gate.map((it, i) => it * logistic(it) * up[i]),
  },
  sigmoidGate: {
    op: sigmoidGate,
    inputs: (shape, dtype) => ({ x: random(1, shape, dtype), gate: random(2, shape, dtype) }),
    formula: ({ x, gate }) => gate.map((it, i) => logistic(it) * x[i]),
  },
  normGate: {
    op: normGate,
    mostColumns: 16_384,
    inputs: (shape, dtype) => ({
      x: random(1, shape, dtype),
      gate: random(2, shape, dtype),
      weight: random(3, [shape[2]], "float32"),
    }),
    formula: ({ x, gate, weight }) =>
      rmsAround(x, weight.length).map(
        (rms, i) => (x[i] / rms) * weight[i % weight.length] * gate[i] * logistic(gate[i]),
      ),
  },
};

async function expectFormula(device, { op, options, inputs: make, formula }, shape, dtype, format, placement?) {
  const inputs = make(shape, dtype);
  const values = {};
  for (const [name, tensor] of Object.entries(inputs)) values[name] = await numbers(tensor);
  const plain = Float32Array.from(await formula(values, dtype, shape[1] * shape[2]));
  const call = { inputs, options: { ...options, ...format } };
  const { data, scale, float } = await runGuarded(device, op, call, placement);
  expect(data.dtype).toBe({ int8: "int8", fp8: "float8_e4m3fn" }[format.quantize] ?? dtype);
  expect(float?.dtype).toBe(format.keepFloat && dtype);
  if (float || !format.quantize) {
    const rowError = dtype === "float16" ? 5e-4 : 4e-3;
    await expectMatch(float ?? data, cpu.tensor(plain, data.shape, "float32"), { rowError });
  }
  if (!format.quantize) return;

  const [want, codes, run] = [convRot(plain, format.rotate), await numbers(data), format.block ?? data.shape[1]];
  expect(scale.shape).toEqual(format.block ? [shape[0], data.shape[1] / run] : [shape[0]]);
  const isInt8 = format.quantize === "int8";
  const gapAt = (code) => (isInt8 ? 1 : 2 ** (Math.max(Math.floor(Math.log2(Math.abs(code))), -6) - 3));
  for (const [n, step] of (await numbers(scale)).entries()) {
    const wanted = want.subarray(n * run, (n + 1) * run);
    const largest = wanted.reduce((most, it) => Math.max(most, Math.abs(it)), 0);
    expect(((isInt8 ? 127 : 448) * step) / largest).toBeCloseTo(1, 4);
    const isNearest = (it, i) => Math.abs(it / step - codes[n * run + i]) < 0.501 * gapAt(it / step);
    expect(wanted.findIndex((it, i) => !isNearest(it, i))).toBe(-1);
  }
}

for (const [name, testCase] of Object.entries(CASES)) {
  const { op, inputs, mostColumns = Infinity } = testCase;
  const fitted = (shape) => shape.with(1, Math.min(shape[1], mostColumns / shape[2]));
  describeDevices(name, (device) => {
    test.each(FORMATS)("follows its formula with %o", async (format) => {
      await expectFormula(device, testCase, [3, 9, 64], "bfloat16", format, "padded");
      await expectFormula(device, testCase, [2, 1, 128], "float16", format, "unaligned");
      await expectFormula(device, testCase, [2, 12, 16], "bfloat16", format, "permuted");
    });

    test.each([BLOCKS, ...WITH_FLOATS])("follows its formula with %o", async (format) => {
      await expectFormula(device, testCase, [3, 10, 64], "bfloat16", format, "padded");
      await expectFormula(device, testCase, [2, 1, 128], "float16", format, "unaligned");
      await expectFormula(device, testCase, [2, 136, 16], "bfloat16", format, "permuted");
    });
  });

  describeGpu(`${name} [large]`, (gpu) => {
    test.each([
      {},
      { quantize: "int8" },
      { quantize: "int8", rotate: 256 },
      { quantize: "int8", rotate: 1024 },
      { quantize: "fp8" },
      BLOCKS,
      ...WITH_FLOATS,
    ])("follows its formula at a model's sizes with %o", async (format) => {
      for (const shape of [
        [4, 40, 128],
        [1, 24, 256],
        [3, 136, 128],
        [2, 128, 256],
      ].map(fitted))
        await expectFormula(gpu, testCase, shape, "bfloat16", format);
    });

    test.each([...FORMATS, BLOCKS])("gives a row the same bits among few rows and many with %o", async (format) => {
      const few = mapTensors(inputs([2, 72, 128], "bfloat16"), (it) => it.to(gpu));
      const many = mapTensors(few, (it) => {
        if (it.shape.length === 1) return it;
        const tiled = gpu.empty(it.shape.with(0, 600), it.dtype);
        for (let row = 0; row < 600; row += 2) tiled.narrow(0, row, 2).copyFrom(it);
        return tiled;
      });
      const got = op(many, format);
      for (const [result, want] of Object.entries(op(few, format))) {
        for (const row of [0, 598]) await expectMatch(got[result].narrow(0, row, 2), want, {}, result);
      }
    });

    test.each([{ quantize: "int8", rotate: 256 }, { quantize: "fp8" }])(
      "gives the same bits for every size of cluster with %o",
      async (options) => {
        const call = {
          inputs: mapTensors(inputs(fitted([2, 136, 128]), "float16"), (it) => it.to(gpu)),
          options,
        };
        const want = await runGuarded(gpu, op, call);
        for (const config of runnableConfigs(op, call, [{}, ...[1, 2, 4, 8].map((clusterSize) => ({ clusterSize }))])) {
          const got = await runGuarded(gpu, op, { ...call, options: { ...call.options, config } });
          for (const result of ["data", "scale"]) await expectMatch(got[result], want[result], {}, result);
        }
      },
    );
  });

  for (const quantize of [undefined, "int8"]) {
    testRandomCalls(
      op,
      ({ integer, oneOf }) => {
        const shape = [
          integer(1, 5),
          integer(2, 20),
          op === normGate ? oneOf(16, 32, 64, 128, 256) : 8 * integer(3, 25),
        ];
        return { inputs: inputs(shape, oneOf("bfloat16", "float16")), options: { quantize } };
      },
      quantize ? { data: { absError: 1 }, scale: { absError: 1e-6 } } : { data: { rowError: 4e-3 } },
    );
  }

  test.skipIf(!op.definition.kernels.isBuilt)(`${name} has a kernel for every size and format`, () => {
    for (const heads of [1, 40, 136, 256]) {
      const one = inputs(fitted([1, heads, 128]), "float16");
      for (const [rows, target] of [
        [1, H100],
        [64, H100],
        [8192, H100],
        [1, RTX_4090],
      ]) {
        const sketches = mapTensors(one, ({ dtype, shape }) => ({
          dtype,
          shape: shape.length > 1 ? shape.with(0, rows) : shape,
        }));
        for (const format of [...FORMATS, ...WITH_FLOATS])
          expectLaunchable(op, op.planFor(target, sketches, format), target);
      }
    }
  });
}

describeDevices("the fused operations", (device) => {
  test("write the sum over the residual", async () => {
    const [x, residual, weight] = [[1, 8], [1, 8], [8]].map((shape, i) => device.empty(shape, "bfloat16").fill(i + 1));
    const { data } = addRmsNorm({ x, residual, weight }, { eps: 0, out: { sum: residual } });
    expect([await numbers(residual), await numbers(data)]).toEqual([Array(8).fill(3), Array(8).fill(3)]);
  });

  test("give a zero block the scale 0, and only a block with NaN the scale NaN", async () => {
    const values = [...Array(255).fill(0), NaN, ...Array(128).fill(896)];
    const inputs = {
      x: cpu.tensor(values, [1, 3, 128], "bfloat16"),
      gate: cpu.zeros([1, 3, 128], "bfloat16").fill(100),
    };
    const { data, scale } = await runGuarded(device, sigmoidGate, { inputs, options: BLOCKS });
    expect(await numbers(data)).toEqual([...Array(256).fill(0), ...Array(128).fill(448)]);
    expect(await numbers(scale)).toEqual([0, NaN, expect.closeTo(2, 5)]);
  });

  test.each(["int8", "fp8"])("give a zero row the scale 0, and a row with NaN the scale NaN (%s)", async (quantize) => {
    const gate = cpu.tensor([...Array(15).fill(0), NaN], [2, 8], "bfloat16");
    const { data, scale } = await runGuarded(device, swiglu, {
      inputs: { gate, up: gate },
      options: { quantize },
    });
    expect([await numbers(data), await numbers(scale)]).toEqual([Array(16).fill(0), [0, NaN]]);
  });

  test("keep lanes past a row's end out of its scale when eps is 0", async () => {
    const inputs = CASES.normGate.inputs([1, 3, 32], "bfloat16");
    const options = { eps: 0, quantize: "int8" };
    await expectMatch(
      (await runGuarded(device, normGate, { inputs, options })).scale,
      normGate(inputs, options).scale,
      { absError: 1e-6 },
    );
  });
});

test("columns cut from a fused projection need no copy", () => {
  const x = { dtype: "bfloat16", shape: [4, 24, 256] };
  expect(sigmoidGate.planFor(H100, { x, gate: { ...x, strides: [14336, 512, 1] } }).copies).toEqual([]);
});

test("with block scales, one token's gate is one launch on several SMs, at any width", () => {
  for (const columns of [17408, 53248]) {
    const gate = { dtype: "bfloat16", shape: [1, columns] };
    const { launches, copies } = swiglu.planFor(H100, { gate, up: gate }, BLOCKS);
    expect([launches.length, copies, launches[0].clusterSize ?? 1]).toEqual([1, [], 1]);
    expect(launches[0].grid[0]).toBeGreaterThan(8);
  }
});

test("the fused operations refuse what they cannot do", () => {
  const pair = (...shape) => ({ gate: random(1, shape), up: random(2, shape) });
  expectFailure(() => swiglu(pair(2, 12)), "ERR_SHAPE", "multiple of 8");
  expectFailure(() => swiglu(pair(2, 64), { rotate: 64 }), "ERR_ARGUMENT", "rotate needs quantize");
  expectFailure(() => swiglu(pair(2, 64), { quantize: "int8", rotate: 256 }), "ERR_SHAPE", "does not divide");
  expectFailure(() => swiglu(pair(2, 64), { quantize: "fp8", rotate: 64 }), "ERR_ARGUMENT", "rotate needs quantize");
  expectFailure(() => swiglu(pair(2, 128), { quantize: "int8", block: 128 }), "ERR_ARGUMENT", "block needs quantize");
  expectFailure(() => swiglu(pair(2, 192), BLOCKS), "ERR_SHAPE", "block is 128, which does not divide 192");
  expectFailure(() => swiglu(pair(2, 64), { keepFloat: true }), "ERR_ARGUMENT", "keepFloat needs quantize");
  expectFailure(() => swiglu(pair(1, 32776), { quantize: "int8" }), "ERR_SHAPE", "at most 32768");
  const wide = CASES.normGate.inputs([1, 129, 128], "bfloat16");
  expectFailure(() => normGate(wide, { quantize: "int8" }), "ERR_SHAPE", "at most 16384");
  expectFailure(() => swiglu({ ...pair(2, 8), up: random(2, [2, 8], "float16") }), "ERR_DTYPE", "up is float16");
  expectFailure(() => normGate(CASES.normGate.inputs([1, 2, 24], "bfloat16")), "ERR_SHAPE", "power of two");
});
