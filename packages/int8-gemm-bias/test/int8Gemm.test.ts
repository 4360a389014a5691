import { mapTensors, plainReference } from "@warpfuse/core/kit";
import {
  cpu,
  describeDevices,
  describeGpu,
  expectFailure,
  expectMatch,
  runGuarded,
  runnableConfigs,
  seeded,
  testCaseFiles,
  testRandomCalls,
} from "@warpfuse/testing";
import { expect, test } from "vitest";
import * as library from "../dist/index.js";

const { int8Gemm, quantizeInt8 } = library;
const reference = plainReference(int8Gemm);

testCaseFiles(new URL("cases/", import.meta.url), library);

function operands(device, m, n, k, weightBytes = k) {
  return {
    a: device.randn([m, k], "int8", { seed: 1, std: 80 }),
    aScale: device.randn([m], "float32", { seed: 2, std: 0.01 }),
    weight: device.randn([n, weightBytes], "int8", { seed: 3, std: 80 }),
    weightScale: device.randn([n], "float32", { seed: 4, std: 0.001 }),
  };
}

const TILED = ["128x256", "128x128", "128x64"].flatMap((tile) => [
  { tile, schedule: "regular" },
  { tile, schedule: "regular", cluster: 1 },
  { tile, schedule: "stream-k", cluster: 2, pieces: 3 },
  { tile, schedule: "stream-k", cluster: 1, pieces: 8 },
]);

const STREAMED = [{ tile: "streamed" }, { height: 16, split: 1 }, { height: 80, split: 2 }, { height: 128, split: 8 }];
const CONFIGS = [{ tile: "few-rows" }, { tile: "few-rows", warps: 2 }, ...TILED, ...STREAMED];
const configsFor = (inputs, options = {}) => runnableConfigs(int8Gemm, { inputs, options }, CONFIGS);

describeDevices("int8Gemm", (device) => {
  test("the gate multiplies the sum and the bias, and the result may replace the residual", async () => {
    const floats = (...values) => device.tensor(values, [values.length], "float32");
    const a = device.tensor([1, 2], [2], "int8");
    const weight = device.tensor([1, 1, 3, -1], [2, 2], "int8");
    const aScale = floats(2).reshape([]);
    const residual = floats(100, 200);
    const inputs = { a, aScale, weight, weightScale: floats(1, 4), bias: floats(1, 2), gate: floats(-1, 3), residual };
    int8Gemm(inputs, { outDtype: "float32", out: residual });
    expect([...(await residual.toArray())]).toEqual([93, 230]);
  });

  test("lone rows may end their allocations inside a vector", async () => {
    const row = (sign) =>
      device.tensor(
        Array.from({ length: 19 }, (_, i) => sign * (i + 1)),
        [1, 19],
        "int8",
      );
    const one = device.tensor([1], [1], "float32");
    const out = int8Gemm({ a: row(1), aScale: one, weight: row(-1), weightScale: one }, { outDtype: "float32" });
    expect([...(await out.toArray())]).toEqual([-2470]);
  });

  test.each(["int8", "int4"])("K = 0 gives the bias, as %s", async (weightFormat) => {
    const bias = cpu.tensor([1, -2, 3], [3], "float16");
    const { out } = await runGuarded(device, int8Gemm, {
      inputs: { ...operands(cpu, 2, 3, 0), bias },
      options: { weightFormat },
    });
    expect([...(await out.toArray())]).toEqual([1, -2, 3, 1, -2, 3]);
  });

  test.each([
    [131_071, "int8", -128, 16_384],
    [131_040, "int4", -120, 1024],
  ])("the largest sums do not overflow: K = %i, %s", async (k, weightFormat, byte, each) => {
    const full = (shape, dtype, value) => device.empty(shape, dtype).fill(value);
    const a = full([k], "int8", -128);
    const weight = full([1, weightFormat === "int4" ? k / 2 : k], "int8", byte);
    const one = full([], "float32", 1);
    const out = int8Gemm({ a, aScale: one, weight, weightScale: one }, { weightFormat, outDtype: "float32" });
    expect([...(await out.toArray())]).toEqual([k * each]);
  });
});

describeGpu("int8Gemm", (gpu) => {
  test.each(Array.from({ length: 36 }, (_, seed) => seed))(
    "every program equals the reference on ragged shape %i",
    async (seed) => {
      const choose = seeded(seed);
      const m = choose.integer(1, choose.oneOf(8, 32, 300));
      const columns = choose.integer(1, 330);
      const weightFormat = choose.oneOf("int8", "int4");
      const form = choose.oneOf("plain", "plain", "fused", "split");
      const bytes = choose.oneOf(16, 16, 1) * choose.integer(1, 45);
      const n = form === "fused" ? 2 * columns : columns;
      const inputs = operands(cpu, m, n, weightFormat === "int4" ? 2 * bytes : bytes, bytes);
      // A row of zeros meets scales of both signs.
      inputs.a.select(0, m - 1).fill(0);
      if (seed % 2) inputs.bias = cpu.randn([n], choose.oneOf("float32", "bfloat16", "float16"), { seed });
      if (form === "split")
        Object.assign(inputs, {
          upWeight: cpu.randn([n, bytes], "int8", { seed, std: 50 }),
          upWeightScale: cpu.tensor([0.001], [], "bfloat16"),
        });
      const outDtype = choose.oneOf("bfloat16", "float16", "float32");
      if (form === "plain" && seed % 3 > 0)
        Object.assign(inputs, {
          gate: cpu.randn([n], "bfloat16", { seed }),
          residual: cpu.randn([m, n], outDtype, { seed }),
        });
      const options = { weightFormat, outDtype, activation: form === "plain" ? "none" : "swiglu" };

      const results = [];
      for (const config of configsFor(
        mapTensors(inputs, (it) => it.to(gpu)),
        options,
      )) {
        results.push(
          (
            await runGuarded(
              gpu,
              int8Gemm,
              { inputs, options: { ...options, config } },
              choose.oneOf("contiguous", "padded"),
            )
          ).out,
        );
        await expectMatch(results.at(-1), results[0], {}, JSON.stringify(config));
      }
      const rowError = { bfloat16: 8e-3, float16: 1e-3, float32: 1e-5 }[outDtype];
      await expectMatch(results[0], reference(inputs, options), form === "plain" ? {} : { rowError });
    },
  );

  test("aligned rows that end inside a vector are not written past", async () => {
    for (const config of configsFor(operands(gpu, 20, 13, 32))) {
      const wide = gpu.zeros([20, 16], "bfloat16").fill(7);
      int8Gemm(operands(gpu, 20, 13, 32), { out: wide.narrow(1, 0, 13), config });
      await expectMatch(wide.narrow(1, 13, 3), cpu.zeros([20, 3], "bfloat16").fill(7), {}, JSON.stringify(config));
    }
  });

  test.each(["int8", "int4"])(
    "several waves of %s give the same bits under replay and on two streams at once [large]",
    async (weightFormat) => {
      const inputs = operands(gpu, 2100, 4500, 1300, weightFormat === "int4" ? 650 : 1300);
      const want = int8Gemm(inputs, { weightFormat, config: { schedule: "regular" } });
      const wanted = await want.toBytes();
      const last = {
        ...mapTensors(inputs, (it) => it.to(cpu)),
        a: inputs.a.narrow(0, 2096, 4).to(cpu),
        aScale: inputs.aScale.narrow(0, 2096, 4).to(cpu),
      };
      await expectMatch(want.narrow(0, 2096, 4), reference(last, { weightFormat }));
      for (const config of configsFor(inputs, { weightFormat })) {
        using graph = gpu.capture(() => int8Gemm(inputs, { weightFormat, config }));
        const streams = [gpu.stream(), gpu.stream()];
        const outs = [0, 1, 0, 1].map((i) => streams[i].run(() => int8Gemm(inputs, { weightFormat, config })));
        graph.replay().fill(NaN);
        outs.push(graph.replay());
        await gpu.synchronize();
        for (const out of outs) expect(Buffer.compare(await out.toBytes(), wanted), JSON.stringify(config)).toBe(0);
      }
    },
  );

  test("passes 2^31 results [large]", async () => {
    const inputs = operands(gpu, 32_769, 65_536, 16);
    const [a, aScale] = [inputs.a, inputs.aScale].map((it) => it.narrow(0, 32_767, 2));
    const want = reference(mapTensors({ ...inputs, a, aScale }, (it) => it.to(cpu)));
    using out = gpu.empty([32_769, 65_536], "bfloat16");
    using last = out.narrow(0, 32_767, 2);
    for (const config of configsFor(inputs)) {
      last.fill(NaN);
      int8Gemm(inputs, { out, config }).dispose();
      await expectMatch(last, want, {}, JSON.stringify(config));
    }
  });
});

describeGpu("quantizeInt8", (gpu) => {
  test.each([
    [1, undefined],
    [25, undefined],
    [3072, 4],
    [48, 16],
    [1088, 64],
    [15_360, 256],
    [3072, 1024],
    [36_864, 4096],
    [70_001, undefined],
  ])("equals the reference for %i columns, rotated by %s", async (k, rotate) => {
    for (const [dtype, placement] of [
      ["bfloat16", "contiguous"],
      ["float16", "unaligned"],
      ["float32", "padded"],
    ]) {
      const inputs = { x: cpu.randn([3, k], dtype, { seed: k }) };
      const got = await runGuarded(gpu, quantizeInt8, { inputs, options: { rotate } }, placement);
      for (const [name, want] of Object.entries(quantizeInt8(inputs, { rotate })))
        await expectMatch(got[name], want, {}, `${dtype} ${name}`);
    }
  });
});

test("says what is wrong with the operands", () => {
  const good = operands(cpu, 2, 3, 4);
  const fails = (change, options, code, message) =>
    expectFailure(() => int8Gemm({ ...good, ...change }, options), code, message);
  fails(operands(cpu, 1, 1, 131_072), {}, "ERR_SHAPE", "K must be at most 131071");
  fails({}, { weightFormat: "int4" }, "ERR_SHAPE", "weight has 8 int4 values in a row, but a has 4");
  fails({ weight: good.weight.view("uint8") }, {}, "ERR_DTYPE", "uint8 if it is packed INT4");
  fails({ weightScale: good.weightScale.reshape([1, 3]) }, {}, "ERR_SHAPE", "[3], [3, 1] or one value, but has [1, 3]");
  fails({}, { activation: "swiglu" }, "ERR_SHAPE", "as many gate rows as up rows, but has 3");
  fails({ upWeight: good.weight }, { activation: "swiglu" }, "ERR_ARGUMENT", "upWeightScale");
  const x = cpu.zeros([2, 96], "float32");
  expectFailure(
    () => quantizeInt8({ x }, { rotate: 32 }),
    "ERR_ARGUMENT",
    "rotate must be 4, 16, 64, 256, 1024 or 4096",
  );
  expectFailure(() => quantizeInt8({ x }, { rotate: 64 }), "ERR_SHAPE", "does not divide the 96 columns");
});

testRandomCalls(int8Gemm, ({ integer, oneOf }) => ({
  inputs: operands(cpu, integer(1, oneOf(32, 200)), integer(1, 200), oneOf(1, 16) * integer(1, 20)),
  options: { outDtype: oneOf("bfloat16", "float32") },
}));

testRandomCalls(int8Gemm, ({ integer, oneOf }) => {
  const bytes = oneOf(1, 16) * integer(1, 20);
  return { inputs: operands(cpu, integer(1, 9), integer(1, 200), 2 * bytes, bytes), options: { weightFormat: "int4" } };
});

testRandomCalls(quantizeInt8, ({ integer, oneOf }) => {
  const rotate = oneOf(undefined, 16, 256);
  return {
    inputs: { x: cpu.randn([integer(1, 3), integer(1, 5), (rotate ?? 7) * integer(1, 9)], "float16", { seed: 1 }) },
    options: { rotate },
  };
});
