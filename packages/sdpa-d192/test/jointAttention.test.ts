import { mapTensors, relativeError } from "@warpfuse/core/kit";
import {
  cpu,
  describeDevices,
  describeGpu,
  expectFailure,
  expectMatch,
  runGuarded,
  testRandomCalls,
} from "@warpfuse/testing";
import { expect, test } from "vitest";
import { jointAttention } from "../dist/index.js";

function randomInputs(shape, dtype = "bfloat16", queries = shape[1]) {
  const random = (sizes, seed, type = dtype) => cpu.randn(sizes, type, { seed });
  const angles = Array.from({ length: 64 * shape[1] }, (_, i) => Math.floor(i / 64) * 100 ** (-(i % 64) / 16));
  const [cos, sin] = [Math.cos, Math.sin].map((it) => cpu.tensor(angles.map(it), [shape[1], 64], "float32"));
  const sizes = [...shape, 128];
  return {
    q: random(sizes.with(1, queries), 1),
    k: random(sizes, 2),
    v: random(sizes, 3),
    cos,
    sin,
    qNorm: random([128], 4),
    kNorm: random([128], 5, "float32"),
  };
}

async function changed(tensor, change) {
  return cpu.tensor((await tensor.toArray()).map(change), tensor.shape, tensor.dtype);
}

describeDevices("jointAttention", (device) => {
  test.each(["float", "fp8"])(
    "finds the key that the norms and angles turn towards each query (%s)",
    async (precision) => {
      // All heads point along the first column. Token 1 is turned by 180 degrees, and the text's key norm turns token
      // 0.
      const ones = (shape, value, dtype) => cpu.empty(shape, dtype).fill(value);
      const heads = cpu.zeros([1, 3, 1, 128], "bfloat16");
      heads.select(3, 0).fill(5);
      const v = cpu.zeros(heads.shape, "bfloat16");
      const cos = ones([3, 64], 1, "float32");
      v.select(3, 7).write([1, 3, 7]);
      cos.select(0, 1).fill(-1);
      const [plus, minus] = [1, -1].map((it) => ones([128], it, "float32"));
      const inputs = {
        q: heads,
        k: heads,
        v,
        cos,
        sin: ones([3, 64], 0, "float32"),
        qNorm: plus,
        kNorm: plus,
        textQNorm: plus,
        textKNorm: minus,
      };
      const { out } = await runGuarded(device, jointAttention, { inputs, options: { precision, textTokens: 1 } });
      await expectMatch(out.select(3, 7), cpu.tensor([7, 2, 7], [1, 3, 1], "bfloat16"), {
        absError: precision === "fp8" ? 0.1 : 0,
      });
    },
  );
});

for (const [precision, rowError] of [
  ["float", 1.5e-2],
  ["fp8", 0.09],
]) {
  testRandomCalls(
    jointAttention,
    (choose) => {
      const tokens = choose.oneOf(1, 17, 128, 129, 300);
      const dtype = choose.oneOf("bfloat16", "float16");
      const firstQuery = choose.oneOf(0, choose.integer(0, tokens - 1));
      const inputs = randomInputs(
        [choose.integer(1, 2), tokens, choose.integer(1, 2)],
        dtype,
        choose.integer(1, tokens - firstQuery),
      );
      const text = choose.oneOf(undefined, { textQNorm: inputs.kNorm, textKNorm: inputs.qNorm });
      return {
        inputs: { ...inputs, ...text },
        options: { precision, firstQuery, textTokens: text && choose.integer(0, tokens) },
      };
    },
    { out: { rowError } },
  );
}

describeGpu("jointAttention in 8 bits", (gpu) => {
  async function errorOf(inputs) {
    const { out } = await runGuarded(gpu, jointAttention, { inputs, options: { precision: "fp8" } });
    return relativeError(out, (await runGuarded(gpu, jointAttention, { inputs })).out);
  }

  test("serves more row tiles than there are blocks [large]", async () => {
    expect(await errorOf(randomInputs([2, 1100, 20]))).toBeLessThan(0.05);
  });

  test.each(["float", "fp8"])("a last wave that is cut into pieces agrees with whole ones (%s)", async (precision) => {
    const inputs = randomInputs([1, 1300, 13]);
    const { out } = await runGuarded(gpu, jointAttention, { inputs, options: { precision } });
    const last = { ...inputs, ...mapTensors({ q: inputs.q, k: inputs.k, v: inputs.v }, (it) => it.narrow(2, 12, 1)) };
    const alone = await runGuarded(gpu, jointAttention, { inputs: last, options: { precision } });
    await expectMatch(out.narrow(2, 12, 1), alone.out, { rowError: 6e-3 });
  });

  test("a channel that all keys share costs no precision", async () => {
    const inputs = randomInputs([1, 700, 1]);
    const k = await changed(inputs.k, (it, i) => (i % 128 === 127 ? 200 : it));
    expect(await errorOf({ ...inputs, k, kNorm: await changed(inputs.kNorm, (it) => 18 * it) })).toBeLessThan(0.07);
  });

  test("each tile of values has a scale of its own", async () => {
    const inputs = randomInputs([1, 700, 1]);
    const v = await changed(inputs.v, (it, i) => it * [1e-3, 1e-4, 0][Math.floor(i / 128 ** 2) % 3]);
    expect(await errorOf({ ...inputs, v })).toBeLessThan(0.05);
  });

  test.each([0, 1e-5, 40])("constant values come back whatever the scores' size (%s)", async (size) => {
    const inputs = randomInputs([1, 700, 1]);
    const qNorm = await changed(inputs.qNorm, (it) => size * it);
    const v = await changed(inputs.v, () => 3);
    expect(await errorOf({ ...inputs, qNorm, v })).toBeLessThan(4e-3);
  });

  test.each(["k", "v"])("NaN in %s is not hidden", async (name) => {
    const inputs = randomInputs([1, 200, 1]);
    inputs[name] = await changed(inputs[name], (it, i) => (i === 20_000 ? NaN : it));
    const { out } = await runGuarded(gpu, jointAttention, { inputs, options: { precision: "fp8" } });
    expect((await out.toArray())[20_000 % 128]).toBeNaN();
  });
});

test("jointAttention refuses what does not fit together", () => {
  const inputs = randomInputs([1, 4, 1]);
  expectFailure(() => jointAttention(inputs, { firstQuery: 1 }), "ERR_SHAPE", "4 queries from token 1");
  expectFailure(() => jointAttention(inputs, { textTokens: 1 }), "ERR_ARGUMENT", "go together");
  expectFailure(() => jointAttention({ ...inputs, cos: inputs.cos.narrow(0, 0, 3) }), "ERR_SHAPE", "cos");
});
