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
  // Few outputs of a long sum invite split-K. Each half sums to about 2^15, where BF16 would lose the 1 that remains.
  test.each([1, 16, 64])("keeps partial sums in FP32 for %i rows", async (rows) => {
    const depth = 2 ** 16;
    const [x, weight] = [rows, 64].map((it) => gpu.empty([it, depth], "bfloat16").fill(1));
    weight.narrow(1, depth / 2, depth / 2).fill(-1);
    weight.narrow(1, 0, 1).fill(2);
    await expectMatch(linear({ x, weight }), gpu.empty([rows, 64], "bfloat16").fill(1));
  });

  test.each([1, 256])(
    "gives the same bits for %i rows where every operand is aligned to only 16 bytes",
    async (rows) => {
      const shapes = { x: [rows, 512], weight: [256, 512], bias: [256] };
      const placed = (offset, source) => {
        const count = source.byteLength / 2;
        return gpu
          .empty([count + offset], "bfloat16")
          .narrow(0, offset, count)
          .reshape(source.shape)
          .copyFrom(source);
      };
      const resultAt = (offset) => {
        const operands = Object.entries(shapes).map(([name, shape], seed) => [
          name,
          placed(offset, gpu.randn(shape, "bfloat16", { seed })),
        ]);
        return linear(Object.fromEntries(operands), { out: placed(offset, gpu.zeros([rows, 256], "bfloat16")) });
      };
      await expectMatch(resultAt(8), resultAt(0));
    },
  );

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
