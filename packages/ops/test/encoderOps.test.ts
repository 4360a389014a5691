import { cpu, describeDevices, expectMatch, runGuarded, testRandomCalls } from "@warpfuse/testing";
import { test } from "vitest";
import { erfGelu, geglu, layerNorm, quickGelu, rope, tanh } from "../dist/index.js";

const floats = (values, shape = [values.length]) => cpu.tensor(values, shape, "float32");
const x = floats([-3, -1, 1, 3]);

describeDevices("an encoder's operations", (device) => {
  test.each([
    [erfGelu, {}, [-0.0040497, -0.1586553, 0.8413447, 2.9959503]],
    [quickGelu, {}, [-0.0180713, -0.1542042, 0.8457958, 2.9819287]],
    [tanh, {}, [-0.9950548, -0.7615942, 0.7615942, 0.9950548]],
    [geglu, { y: floats([1, 1, 2, -1]) }, [-0.0036374, -0.158808, 1.682384, -2.9963626]],
    [layerNorm, { weight: floats([1, 2, 0, -1]), bias: floats([0, 0, 5, 1]) }, [-1.3416407, -0.8944271, 5, -0.3416407]],
  ])("give known values (%#)", async (op, more, want) => {
    await expectMatch((await runGuarded(device, op, { inputs: { x, ...more } })).out, floats(want), { absError: 2e-6 });
  });

  test("rope turns each column with the one half a head away", async () => {
    const inputs = {
      x: floats([1, 2, 3, 4, 5, 6, 7, 8], [1, 1, 1, 8]),
      cos: floats([1, 0, -1, 0], [1, 4]),
      sin: floats([0, 1, 0, -1], [1, 4]),
    };
    const { out } = await runGuarded(device, rope, { inputs, options: { pairs: "halves" } });
    await expectMatch(out, floats([1, -6, -3, 8, 5, 2, -7, -4], out.shape));
  });
});

testRandomCalls(
  rope,
  ({ integer, oneOf }) => {
    const [tokens, size] = [integer(1, 9), oneOf(8, 64, 80, 128)];
    const [cos, sin] = [1, 2].map((seed) => cpu.randn([tokens, size / 2], "float32", { seed }));
    const weight = oneOf({}, { weight: cpu.randn([size], "bfloat16", { seed: 4 }) });
    const x = cpu.randn([1, tokens, integer(1, 5), size], "bfloat16", { seed: 3 });
    return { inputs: { x, cos, sin, ...weight }, options: { pairs: "halves" } };
  },
  { out: { rowError: 6e-3 } },
);
