import { plainReference } from "@warpfuse/core/kit";
import { cpu, describeDevices, expectFailure, expectMatch, runGuarded, testRandomCalls } from "@warpfuse/testing";
import { test } from "vitest";
import { encoderAttention } from "../dist/index.js";

describeDevices("encoderAttention", (device) => {
  test("weighs the keys in range that the mask keeps by their bias, and gives zeros where there are none", async () => {
    const [q, v] = [0, 1].map(() => cpu.zeros([3, 1, 80], "bfloat16"));
    v.select(2, 79).write([4, NaN, 8]);
    const inputs = {
      q,
      k: q,
      v,
      bias: cpu.tensor([7, 1, 1, 1, 3].map(Math.log), [1, 5], "float32"),
      keyRanges: cpu.tensor([0, 3, 1, 2, -5, 9], [3, 2], "int32"),
      keyMask: cpu.tensor([1, 0, 1], [3], "bool"),
    };
    const { out } = await runGuarded(device, encoderAttention, { inputs });
    await expectMatch(out.select(2, 79), cpu.tensor([7, 0, 4.5], [3, 1], "bfloat16"), { absError: 0.04 });
  });

  test.each([
    [72, 261],
    [64, 192],
    [80, 129],
  ])("heads of %i attend to all of %i keys, in a fused projection", async (size, tokens) => {
    const all = cpu.randn([tokens, 3, 2, size], "bfloat16", { std: 1.5 });
    const inputs = { q: all.select(1, 0), k: all.select(1, 1), v: all.select(1, 2) };
    const { out } = await runGuarded(device, encoderAttention, { inputs });
    await expectMatch(out, plainReference(encoderAttention)(inputs), { rowError: 8e-3 });
  });
});

testRandomCalls(
  encoderAttention,
  ({ integer, oneOf }) => {
    const tokens = oneOf(1, 64, 77, 200);
    const keyHeads = integer(1, 2);
    const size = oneOf(64, 72, 80, 128);
    const heads = keyHeads * integer(1, 3);
    const [q, k, v] = [heads, keyHeads, keyHeads].map((it, seed) =>
      cpu.randn([tokens, it, size], "bfloat16", { seed }),
    );
    const rangeOf = oneOf(
      (row) => [0, row + 1],
      (row) => [row - (row % 48), Math.min(row - (row % 48) + 48, tokens)],
    );
    const all = Array.from({ length: tokens }, (_, row) => row);
    const more = {
      bias: cpu.randn([heads, 2 * tokens - 1], "float32", { seed: 5, std: 3 }),
      keyRanges: cpu.tensor(all.flatMap(rangeOf), [tokens, 2], "int32"),
      keyMask: cpu.tensor(
        all.map(() => oneOf(1, 1, 0)),
        [tokens],
        "bool",
      ),
    };
    const some = Object.entries(more).filter(() => oneOf(true, true, false));
    return { inputs: { q, k, v, ...Object.fromEntries(some) }, options: { scale: oneOf(undefined, 1) } };
  },
  { out: { rowError: 8e-3 } },
);

test("encoderAttention refuses a head of another size", () => {
  const q = cpu.zeros([2, 1, 96], "bfloat16");
  expectFailure(() => encoderAttention({ q, k: q, v: q }), "ERR_SHAPE", "64, 72, 80 or 128");
});
