import { cpu, describeDevices, expectFailure, expectMatch, runGuarded, testRandomCalls } from "@warpfuse/testing";
import { test } from "vitest";
import { eulerStep, groupNorm, pixelNorm, softmax } from "../dist/index.js";

describeDevices("a VAE's operations", (device) => {
  test("groupNorm gives known values, far from zero too", async () => {
    const pixel = (by) => [0, 0, 0, 0, 1000, 1000, 1008, 1008].map((it, c) => it + (c < 4 ? by : 0));
    const [weight, bias] = [2, 0.5].map((it) => cpu.empty([8], "float32").fill(it));
    const x = cpu.tensor([...pixel(1), ...pixel(7)], [2, 8], "bfloat16");
    const { out } = await runGuarded(device, groupNorm, { inputs: { x, weight, bias }, options: { groups: 2 } });
    const want = [-1, -1, -1, -1, -1, -1, 1, 1, 1, 1, 1, 1, -1, -1, 1, 1].map((it) => 2 * it + 0.5);
    await expectMatch(out, cpu.tensor(want, [2, 8], "bfloat16"));
  });

  test("pixelNorm gives known values, and zeros for a pixel of zeros", async () => {
    const x = cpu.tensor([6, -6, 0, 0, 0, 0, 0, 0, ...Array(8).fill(0)], [2, 8], "bfloat16");
    const weight = cpu.tensor([1, 0.5, 1, 1, 1, 1, 1, 1], [8], "float32");
    const options = { eps: 1e-24, activation: "silu" };
    const { out } = await runGuarded(device, pixelNorm, { inputs: { x, weight }, options });
    await expectMatch(out, cpu.tensor([1.7615942, -0.2689414, ...Array(14).fill(0)], [2, 8], "bfloat16"));
  });

  test("softmax gives known values of large scores", async () => {
    const x = cpu.tensor(
      [4, 2, 2, 0].map((it) => 2 * Math.log(it) + 400),
      [1, 4],
      "float32",
    );
    const { out } = await runGuarded(device, softmax, { inputs: { x }, options: { scale: 0.5 } });
    await expectMatch(out, cpu.tensor([0.5, 0.25, 0.25, 0], [1, 4], "bfloat16"));
  });
});

describeDevices("eulerStep", (device) => {
  test.each([
    [{}, [7, 9]],
    [{ guidance: 2 }, [19, 25]],
    [{ guidance: 2, isBounded: true }, [7, 9]],
    [{ guidance: 0.5, isBounded: true }, [1, 1]],
  ])("gives known values with %j", async (options, want) => {
    const [x, velocity, negative] = [
      [1, 1],
      [3, 4],
      [-3, -4],
    ].map((it) => cpu.tensor(it, [1, 2], "float32"));
    const inputs = { x, velocity, ...(options.guidance && { negative }) };
    const { out } = await runGuarded(device, eulerStep, { inputs, options: { size: 2, ...options } }, "permuted");
    await expectMatch(out, cpu.tensor(want, [1, 2], "float32"), { absError: 1e-5 });
  });
});

const TOLERANCES = { out: { rowError: 6e-3 } };

testRandomCalls(
  groupNorm,
  (choose) => {
    const channels = choose.oneOf(8, 24, 128, 520);
    const shapes = [[choose.integer(2, 20), choose.integer(2, 20), channels], [channels], [channels]];
    const [x, weight, bias] = shapes.map((shape, seed) => cpu.randn(shape, "bfloat16", { seed }));
    return {
      inputs: { x, weight, bias },
      options: { groups: choose.oneOf(1, 4, 8), activation: choose.oneOf("none", "silu") },
    };
  },
  TOLERANCES,
);

testRandomCalls(
  pixelNorm,
  (choose) => {
    const channels = choose.oneOf(8, 48, 96, 144, 288, 576, 1152, 1280);
    const x = cpu.randn([choose.integer(1, 9), choose.integer(1, 9), channels], "bfloat16", { seed: 1 });
    const weight = cpu.randn([channels], choose.oneOf("bfloat16", "float32"), { seed: 2 });
    return { inputs: { x, weight }, options: { activation: choose.oneOf("none", "silu") } };
  },
  TOLERANCES,
);

testRandomCalls(
  softmax,
  (choose) => {
    const x = cpu.randn([choose.integer(1, 5), 4 * choose.integer(1, 1500)], "float32", { seed: 1, std: 9 });
    return { inputs: { x }, options: { scale: 0.2 } };
  },
  TOLERANCES,
);

test("groups that do not divide the channels are refused", () => {
  const [x, weight] = [[2, 8], [8]].map((shape) => cpu.zeros(shape, "bfloat16"));
  expectFailure(() => groupNorm({ x, weight, bias: weight }, { groups: 3 }), "ERR_SHAPE", "3 groups cannot share 8");
});
