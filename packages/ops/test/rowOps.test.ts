import { H100 } from "@warpfuse/core";
import { cpu, describeDevices, describeGpu, expectFailure, expectMatch, runGuarded } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { modulatedLayerNorm, rmsNorm, rope, scaledAdd, silu } from "../dist/index.js";

const floats = (values, shape = [values.length]) => cpu.tensor(values, shape, "float32");
const random = (seed, shape, dtype = "bfloat16") => cpu.randn(shape, dtype, { seed });

describeDevices("the small operations", (device) => {
  test.each([
    [rmsNorm, { x: floats([2, -2, 2, 2]), weight: floats([1, 2, 3, 4]) }, { eps: 0 }, [1, -2, 3, 4]],
    [
      modulatedLayerNorm,
      { x: floats([7, 3, 7, 3]), scale: floats([0, 1, 2, 3]), shift: floats([10, 10, 10, 10]) },
      { eps: 0 },
      [11, 8, 13, 6],
    ],
    [silu, { x: floats([0, 1, 100, -100]) }, {}, [0, 0.7310586, 100, 0]],
    [scaledAdd, { x: floats([1, 1, 1, 1]), y: floats([1, 2, 3, 4]), scale: floats([2, 2, 0, -1]) }, {}, [3, 5, 1, -3]],
    [
      rope,
      { x: floats([1, 2, 3, 4], [1, 1, 1, 4]), cos: floats([0, -1], [1, 2]), sin: floats([1, 0], [1, 2]) },
      {},
      [-2, 1, -3, -4],
    ],
  ])("give known values: %#", async (op, inputs, options, values) => {
    const { out } = await runGuarded(device, op, { inputs, options });
    await expectMatch(out, floats(values, out.shape), { absError: 1e-5 });
  });

  test("scaledAdd clips before it rounds, and keeps NaN", async () => {
    const halves = (...values) => cpu.tensor(values, [4], "float16");
    const inputs = { x: halves(1, 1, 1, 1), y: halves(20_000, -Infinity, NaN, 2), scale: halves(4, 4, 4, 4) };
    const { out } = await runGuarded(device, scaledAdd, { inputs, options: { clip: 65504 } });
    await expectMatch(out, halves(65504, -65504, NaN, 9));
    await expectMatch((await runGuarded(device, scaledAdd, { inputs })).out, halves(Infinity, -Infinity, NaN, 9));
  });
});

describeGpu("the small operations", (gpu) => {
  test.each(["contiguous", "padded", "unaligned", "permuted"])(
    "match their references on %s operands",
    async (placement) => {
      const [x, heads] = [random(1, [2, 5, 392]), random(1, [2, 5, 3, 72])];
      const table = { cos: random(2, [5, 36], "float32"), sin: random(3, [5, 36], "float32") };
      const calls = [
        [rmsNorm, { x, weight: random(2, [392], "float32") }],
        [modulatedLayerNorm, { x, scale: random(2, [2, 392]), shift: random(3, [392], "float16") }],
        [silu, { x }],
        [scaledAdd, { x, y: random(2, x.shape), scale: random(3, [2, 392]) }],
        [rope, { x: heads, ...table }],
        [rope, { x: heads, ...table, weight: random(4, [72]) }],
      ];
      for (const [op, inputs] of calls)
        await expectMatch(
          (await runGuarded(gpu, op, { inputs }, placement)).out,
          op(inputs),
          { rowError: 4e-3 },
          op.name,
        );
    },
  );
});

describeGpu("the norms", (gpu) => {
  test.each([
    [4, 5120],
    [2, 20_004],
    [1100, 260],
  ])("match their references on %i rows of %i", async (rows, size) => {
    const [x, scale] = [random(1, [rows, size]), random(2, [size], "float32")];
    const calls = [
      [rmsNorm, { x, weight: scale }],
      [modulatedLayerNorm, { x, scale, shift: random(3, [size]) }],
    ];
    for (const [op, inputs] of calls)
      await expectMatch((await runGuarded(gpu, op, { inputs })).out, op(inputs), { rowError: 4e-3 });
  });
});

test("a norm of few rows has a block for each", () => {
  const [x, weight] = [[4, 5120], [5120]].map((shape) => ({ shape, dtype: "bfloat16" }));
  expect(rmsNorm.planFor(H100, { x, weight }).launches).toMatchObject([{ grid: [4], threads: 640 }]);
});

test("says what is wrong with a size or an option", () => {
  const x = floats([1, 2, 3, 4]);
  expectFailure(() => silu({ x: floats([1, 2]) }), "ERR_SHAPE", "a multiple of 4");
  expectFailure(() => scaledAdd({ x, y: x, scale: x }, { clip: 0 }), "ERR_ARGUMENT", "clip must be a positive number");
});
