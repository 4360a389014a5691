import { relativeError } from "@warpfuse/core/kit";
import {
  cpu,
  describeDevices,
  describeGpu,
  expectFailure,
  expectMatch,
  GuardedMemory,
  runGuarded,
  testRandomCalls,
} from "@warpfuse/testing";
import { expect, test } from "vitest";
import { floatGemm, quantizeFp8, quantizeFp8Weight } from "../dist/index.js";

const PLACED = [
  ["bfloat16", "contiguous"],
  ["float16", "unaligned"],
  ["float32", "padded"],
];

describeDevices("quantizeFp8", (device) => {
  test.each([undefined, 128])("zeros give zeros in the product, and Inf or NaN gives NaN: block %s", async (block) => {
    const x = device.zeros([4, 256], "bfloat16");
    for (const [row, value] of [-0, -Infinity, NaN, 3].entries()) x.select(0, row).narrow(0, 200, 1).fill(value);
    const { data, scale } = quantizeFp8({ x }, { block });
    const weights = quantizeFp8Weight(device.empty([1, 256], "float32").fill(2), { block });
    expect([...(await floatGemm({ a: data, aScale: scale, ...weights }).toArray())]).toEqual([0, NaN, NaN, 6]);
    expect(new Set(await data.narrow(0, 0, 3).toBytes())).toEqual(new Set([0]));
  });

  test.each([undefined, 128])("a quantised product stays near the float one: block %s", async (block) => {
    const [a, weight] = [5, 200].map((rows) => device.randn([rows, 384], "bfloat16", { seed: rows }));
    const { data, scale } = quantizeFp8({ x: a }, { block });
    const got = floatGemm({ a: data, aScale: scale, ...quantizeFp8Weight(weight, { block }) });
    expect(await relativeError(got, floatGemm({ a, weight }))).toBeLessThan(0.045);
  });

  test.each(PLACED)("each square of a ragged %s weight has its own scale: %s", async (dtype, placement) => {
    const source = cpu.randn([300, 256], dtype, { seed: 1 });
    using memory = new GuardedMemory(device);
    const { weight, weightScale } = quantizeFp8Weight(memory.place("weight", source, placement), { block: 128 });
    expect(weightScale.shape).toEqual([3, 2]);
    for (let i = 0; i < 6; i++) {
      const down = i >> 1;
      const across = i % 2;
      const square = (it) =>
        it
          .narrow(0, 128 * down, down === 2 ? 44 : 128)
          .narrow(1, 128 * across, 128)
          .clone();
      const want = quantizeFp8({ x: square(source).reshape([down === 2 ? 44 * 128 : 128 * 128]) });
      await expectMatch(square(weight).reshape(want.data.shape), want.data);
      await expectMatch(weightScale.select(0, down).select(0, across), want.scale);
    }
  });

  test("writes block scales into a transposed tensor", async () => {
    const call = { inputs: { x: cpu.randn([37, 384], "bfloat16") }, options: { block: 128 } };
    const { scale } = await runGuarded(device, quantizeFp8, call, "permuted");
    await expectMatch(scale, quantizeFp8(call.inputs, call.options).scale);
  });
});

describeGpu("quantizeFp8", (gpu) => {
  test.each([
    [3, 0, undefined],
    [3, 1, undefined],
    [3, 25, undefined],
    [3000, 1040, undefined],
    [3, 17_408, undefined],
    [3, 70_001, undefined],
    [1, 128, 128],
    [67, 5120, 128],
  ])("equals the reference for %i x %i, block %s", async (m, k, block) => {
    for (const [dtype, placement] of PLACED) {
      const inputs = { x: cpu.randn([m, k], dtype, { seed: k }) };
      const got = await runGuarded(gpu, quantizeFp8, { inputs, options: { block } }, placement);
      for (const [name, want] of Object.entries(quantizeFp8(inputs, { block })))
        await expectMatch(got[name], want, {}, `${dtype} ${name}`);
    }
  });
});

testRandomCalls(quantizeFp8, ({ integer, oneOf }) => {
  const block = oneOf(undefined, 128);
  const x = cpu.randn([integer(1, 3), integer(1, 5), (block ?? 7) * integer(1, 9)], "float16", { seed: 1 });
  return { inputs: { x }, options: { block } };
});

test("says what is wrong with the arguments", () => {
  const x = cpu.zeros([2, 96], "float32");
  expectFailure(() => quantizeFp8({ x }, { block: 128 }), "ERR_SHAPE", "a multiple of 128, but is 96");
  expectFailure(() => quantizeFp8({ x }, { block: 32 }), "ERR_ARGUMENT", "block must be 128");
  expectFailure(() => quantizeFp8({ x: cpu.zeros([], "float32") }), "ERR_SHAPE", "but is a scalar");
  expectFailure(() => quantizeFp8Weight(x, { block: 128 }), "ERR_SHAPE", "a multiple of 128, but is 96");
  expectFailure(() => quantizeFp8Weight(x, { blocks: 128 }), "ERR_ARGUMENT", "blocks");
  expectFailure(() => quantizeFp8Weight(x.reshape([192])), "ERR_SHAPE", "weight must have shape [N, K]");
});
