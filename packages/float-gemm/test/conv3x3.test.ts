import { cpu, describeDevices, expectFailure, expectMatch, runGuarded, testRandomCalls } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { conv3x3 } from "../dist/index.js";

describeDevices("conv3x3", (device) => {
  test.each([
    ["none", [20, 0, 40, 1]],
    ["up", [10, 20, 20, 0, 10, 21, 21, 2, 30, 41, 41, 2, 30, 43, 43, 4]],
    ["down", [41]],
  ])("takes the pixel above left and ten times the one on the right (%s)", async (resample, want) => {
    const [x, weight] = [
      [2, 2, 8],
      [1, 3, 3, 8],
    ].map((shape) => cpu.zeros(shape, "bfloat16"));
    x.select(2, 5).write([1, 2, 3, 4]);
    // With a stride of 2 the filter's corner lies on the first pixel, so its middle is what sees the last.
    weight.select(3, 5).write(resample === "down" ? [1, 0, 0, 0, 10, 0, 0, 0, 7] : [1, 0, 0, 0, 0, 10, 0, 0, 0]);
    const { out } = await runGuarded(device, conv3x3, { inputs: { x, weight }, options: { resample } });
    expect([...(await out.toArray())]).toEqual(want);
  });
});

test("conv3x3 shifts an image of many bands of pixels", async () => {
  const x = cpu.randn([40, 30, 8], "bfloat16", { seed: 1 });
  const weight = cpu.zeros([1, 3, 3, 8], "bfloat16");
  weight.select(3, 5).write([1, 0, 0, 0, 0, 0, 0, 0, 0]);
  const shifted = conv3x3({ x, weight }).narrow(0, 1, 39).narrow(1, 1, 29);
  await expectMatch(shifted, x.narrow(0, 0, 39).narrow(1, 0, 29).narrow(2, 5, 1));
});

testRandomCalls(
  conv3x3,
  (choose) => {
    const height = choose.integer(2, 20);
    const width = choose.integer(2, 36);
    const channels = choose.oneOf(8, 24, 72);
    const outputs = choose.oneOf(3, 32, 136);
    const resample = choose.oneOf("none", "up", "down");
    const sizes = [height, width].map((it) => Math.floor(it * { none: 1, up: 2, down: 0.5 }[resample]));
    const shapes = [[height, width, channels], [outputs, 3, 3, channels], [outputs], [...sizes, outputs]];
    const [x, weight, bias, residual] = shapes.map((shape, seed) => cpu.randn(shape, "bfloat16", { seed }));
    return { inputs: { x, weight, ...choose.oneOf({}, { bias }, { bias, residual }) }, options: { resample } };
  },
  { out: { rowError: 8e-3 } },
);

test("conv3x3 refuses channels that are not whole vectors", () => {
  const [x, weight] = [
    [2, 2, 3],
    [1, 3, 3, 3],
  ].map((shape) => cpu.zeros(shape, "bfloat16"));
  expectFailure(() => conv3x3({ x, weight }), "ERR_SHAPE", "multiple of 8 channels");
});
