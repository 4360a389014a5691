import { cpu, describeDevices, describeGpu, expectFailure, expectMatch, runGuarded } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { ropeAppend } from "../dist/index.js";

const numbers = async (tensor) => Array.from(await tensor.toArray());
const ints = (values) => cpu.tensor(values, [values.length], "int32");

/** The second and third tokens have rows outside the cache. */
function makeInputs({ tokens = 5, heads = [3, 2], size = 64, turned = size, dtype = "bfloat16", norms = true }) {
  const random = (seed, ...shape) => cpu.randn(shape, dtype, { seed });
  const [pages, perToken] = [Math.ceil(tokens / 8), (at) => ints(Array.from({ length: tokens }, (_, t) => at(t)))];
  const frequencies = Array.from({ length: turned / 2 }, (_, i) => 1e7 ** ((-2 * i) / turned));
  return {
    ...{
      q: random(1, tokens, heads[0], size),
      k: random(2, tokens, heads[1], size),
      v: random(3, tokens, heads[1], size),
    },
    ...(norms && { qNorm: random(4, size), kNorm: cpu.randn([size], "float32", { seed: 5 }) }),
    frequencies: cpu.tensor(frequencies, [turned / 2], "float32"),
    positions: perToken((t) => (t % 2 ? t : 262143 - 77 * t)),
    cacheRows: perToken((t) => ({ 1: -1, 2: 16 * pages })[t] ?? 16 * pages - 1 - 2 * t),
    ...{ kCache: random(6, pages, 16, heads[1], size), vCache: random(7, pages, 16, heads[1], size) },
  };
}

/** As transformers writes it: `x * cos + rotate_half(x) * sin`. */
async function turnedByFormula(source, norm, inputs, gain) {
  const [values, weight, [, heads, size]] = [await numbers(source), norm && (await numbers(norm)), source.shape];
  const [frequencies, positions] = [await numbers(inputs.frequencies), await numbers(inputs.positions)];
  const half = frequencies.length;
  return Array.from({ length: values.length / size }).flatMap((_, head) => {
    const raw = values.slice(head * size, (head + 1) * size);
    const rms = Math.sqrt(Math.hypot(...raw) ** 2 / size + 1e-6);
    const x = weight ? raw.map((it, i) => (it / rms) * (1 + weight[i])) : raw;
    const rotated = [...x.slice(half, 2 * half).map((it) => -it), ...x.slice(0, half)];
    return x.map((it, i) => {
      const angle = Math.fround(positions[Math.floor(head / heads)] * frequencies[i % half]);
      return i < 2 * half ? gain * (it * Math.cos(angle) + rotated[i] * Math.sin(angle)) : it;
    });
  });
}

async function appended(cache, values, cacheRows) {
  const [all, width] = [await numbers(cache), cache.shape[2] * cache.shape[3]];
  for (const [token, row] of (await numbers(cacheRows)).entries()) {
    for (let i = 0; i < width && row >= 0 && row * width < all.length; i++)
      all[row * width + i] = values[token * width + i];
  }
  return cpu.tensor(all, cache.shape, cache.dtype);
}

async function expectFormula(device, { gain = 1, ...problem }, placement?) {
  const inputs = makeInputs(problem);
  const { q, k, v, qNorm, kNorm, cacheRows } = inputs;
  const { out, kCache, vCache } = await runGuarded(
    device,
    ropeAppend,
    { inputs, options: { weightOffset: 1, gain }, hasBadIndex: true },
    placement,
  );
  const tolerance = { rowError: q.dtype === "float16" ? 6e-4 : 5e-3 };
  await expectMatch(out, cpu.tensor(await turnedByFormula(q, qNorm, inputs, gain), q.shape, "float32"), tolerance, "q");
  await expectMatch(
    kCache,
    await appended(inputs.kCache, await turnedByFormula(k, kNorm, inputs, gain), cacheRows),
    tolerance,
    "k",
  );
  await expectMatch(vCache, await appended(inputs.vCache, await numbers(v), cacheRows), {}, "v");
}

describeDevices("ropeAppend", (device) => {
  test("a gain multiplies only the columns that turn", () => expectFormula(device, { turned: 32, gain: 1.25 }));

  test.each([
    [{ norms: false }, "contiguous"],
    [{ turned: 16, heads: [9, 3] }, "unaligned"],
    [{ size: 128, dtype: "float16" }, "permuted"],
    [{ size: 128, turned: 96 }, 3],
    [{ size: 256, turned: 64, dtype: "float16" }, "padded"],
  ])("follows its formula for %o, %s", (problem, placement) => expectFormula(device, problem, placement));
});

describeGpu("ropeAppend [large]", (gpu) => {
  test.each([
    { tokens: 4, heads: [24, 4], size: 256, turned: 64 },
    { tokens: 140, heads: [24, 4], size: 256, turned: 64 },
    { tokens: 1201, heads: [9, 3], size: 64, dtype: "float16" },
  ])("follows its formula for %o", (problem) => expectFormula(gpu, problem));
});

test("ropeAppend refuses what it cannot do", () => {
  expectFailure(() => ropeAppend(makeInputs({ size: 96 })), "ERR_SHAPE", "64, 128 or 256");
  expectFailure(() => ropeAppend(makeInputs({ turned: 8 })), "ERR_SHAPE", "a multiple of 8 values");
  expectFailure(() => ropeAppend(makeInputs({ turned: 128 })), "ERR_SHAPE", "at most 32");
  const check = (rows) => () => ropeAppend.definition.checkIndices(makeInputs({}), () => rows);
  expectFailure(check([0, 16]), "ERR_INDEX", "cacheRows[1] is 16");
  expectFailure(check([3, 3]), "ERR_INDEX", "holds 3 twice");
  expect(check([-1, -1, 15])).not.toThrow();
});
