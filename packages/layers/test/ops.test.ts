import { cpu, describeDevices, describeGpu, expectMatch, runGuarded } from "@warpfuse/testing";
import { test } from "vitest";
import { linear } from "../dist/index.js";

const floats = (values, shape = [values.length]) => cpu.tensor(values, shape, "float32");
const random = (seed, shape, dtype = "bfloat16") => cpu.randn(shape, dtype, { seed });

describeDevices("linear", (device) => {
  test("gives known values", async () => {
    const inputs = { x: floats([1, 2]), weight: floats([1, 0, 3, 4, 0, -1], [3, 2]), bias: floats([10, 20, 30]) };
    await expectMatch((await runGuarded(device, linear, { inputs })).out, floats([11, 31, 28]), { absError: 1e-5 });
  });
});

describeGpu("linear", (gpu) => {
  test.each(["contiguous", "padded", "unaligned", "permuted"])(
    "matches its reference on %s operands",
    async (placement) => {
      const calls = [
        { x: random(1, [2, 5, 392]), weight: random(2, [37, 392]), bias: random(3, [37]) },
        { x: random(1, [3, 5], "float16"), weight: random(2, [16, 5], "float16") },
      ];
      for (const inputs of calls)
        await expectMatch((await runGuarded(gpu, linear, { inputs }, placement)).out, linear(inputs), {
          rowError: 4e-3,
        });
    },
  );
});
