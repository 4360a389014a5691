import { cpu, describeDevices, describeGpu, expectFailure, expectMatch, runGuarded } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { ropeAppend } from "../dist/index.js";

const numbers = async (tensor) => Array.from(await tensor.toArray());
const ints = (values) => cpu.tensor(values, [values.length], "int32");

const SECTIONS = [20, 7, 5];
/** Each pair's coordinate with those sections. Later pairs take the position alone. */
const AXES = [..."012012012012012010010"].map(Number);

/** The second and third tokens have rows outside the cache. */
function makeInputs({
  tokens = 5,
  heads = [3, 2],
  size = 64,
  turned = size,
  dtype = "bfloat16",
  norms = true,
  inPicture = false,
}) {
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
    ...(inPicture && {
      offsets: cpu.tensor(
        Array.from({ length: 2 * tokens }, (_, i) => (1001 * i) % 4093),
        [tokens, 2],
        "int32",
      ),
    }),
    cacheRows: perToken((t) => ({ 1: -1, 2: 16 * pages })[t] ?? 16 * pages - 1 - 2 * t),
    ...{ kCache: random(6, pages, 16, heads[1], size), vCache: random(7, pages, 16, heads[1], size) },
  };
}

/** As transformers writes it: `x * cos + rotate_half(x) * sin`. */
async function turnedByFormula(source, norm, inputs, gain) {
  const [values, weight, [, heads, size]] = [await numbers(source), norm && (await numbers(norm)), source.shape];
  const [frequencies, positions] = [await numbers(inputs.frequencies), await numbers(inputs.positions)];
  const half = frequencies.length;
  const offsets = inputs.offsets ? await numbers(inputs.offsets) : [];
  const positionOf = (token, pair) => positions[token] + (AXES[pair] ? (offsets[2 * token + AXES[pair] - 1] ?? 0) : 0);
  return Array.from({ length: values.length / size }).flatMap((_, head) => {
    const raw = values.slice(head * size, (head + 1) * size);
    const rms = Math.sqrt(Math.hypot(...raw) ** 2 / size + 1e-6);
    const x = weight ? raw.map((it, i) => (it / rms) * (1 + weight[i])) : raw;
    const rotated = [...x.slice(half, 2 * half).map((it) => -it), ...x.slice(0, half)];
    return x.map((it, i) => {
      const angle = Math.fround(positionOf(Math.floor(head / heads), i % half) * frequencies[i % half]);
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
    { inputs, options: { weightOffset: 1, gain, sections: SECTIONS }, hasBadIndex: true },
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

/** Each head must reach 448, and each value be within half a step of E4M3. Other rows must stay as they were. */
async function expectFp8(device, { gain = 1, std = 1, ...problem }, placement?) {
  const plain = makeInputs(problem);
  const { shape } = plain.kCache;
  const size = shape[3];
  const codes = () => cpu.zeros(shape, "float8_e4m3fn").fill(3);
  const scales = () => cpu.zeros(shape.slice(0, 3), "float32").fill(7);
  const v = cpu.randn(plain.v.shape, plain.v.dtype, { seed: 3, std });
  const inputs = { ...plain, v, kCache: codes(), vCache: codes(), kScale: scales(), vScale: scales() };
  const call = { inputs, options: { weightOffset: 1, gain }, hasBadIndex: true };
  const got = await runGuarded(device, ropeAppend, call, placement);
  const { q, k, qNorm, kNorm, cacheRows } = inputs;
  const turnedQ = cpu.tensor(await turnedByFormula(q, qNorm, inputs, gain), q.shape, "float32");
  await expectMatch(got.out, turnedQ, { rowError: 5e-3 }, "q");

  const untouched = cpu.zeros(shape, "float32").fill(21);
  const wanted = { k: await turnedByFormula(k, kNorm, inputs, gain), v: await numbers(v) };
  for (const [name, values] of Object.entries(wanted)) {
    const want = await numbers(await appended(untouched, values, cacheRows));
    const [stored, factors] = [await numbers(got[`${name}Cache`]), await numbers(got[`${name}Scale`])];
    const badRows = factors.flatMap((factor, row) => {
      const [own, exact] = [stored, want].map((it) => it.slice(row * size, (row + 1) * size));
      const isNear = own.every((it, i) => Math.abs(it * factor - exact[i]) <= Math.abs(exact[i]) / 16 + factor / 256);
      const fillsRange = exact.every((it) => it === 21) || Math.max(...own.map(Math.abs)) === 448;
      return isNear && fillsRange ? [] : [row];
    });
    expect(badRows, name).toEqual([]);
  }
}

describeDevices("ropeAppend to FP8 caches", (device) => {
  test.each([
    [{ norms: false }, "contiguous"],
    [{ turned: 16, heads: [9, 3], gain: 1.25 }, "unaligned"],
    [{ size: 128, dtype: "float16" }, "permuted"],
    [{ size: 256, turned: 64 }, "padded"],
  ])("rounds each head by its own scale for %o, %s", (problem, placement) => expectFp8(device, problem, placement));

  test.each([1e-20, 1e20])("values near %d neither vanish nor saturate", (std) => expectFp8(device, { std }));

  test("a head of zeros gets scale 0, and one with Inf gets NaN", async () => {
    const inputs = makeInputs({ tokens: 1 });
    for (const [head, value] of [0, Infinity].entries()) inputs.v.select(1, head).fill(value);
    for (const name of ["k", "v"]) {
      inputs[`${name}Cache`] = cpu.zeros([1, 16, 2, 64], "float8_e4m3fn");
      inputs[`${name}Scale`] = cpu.zeros([1, 16, 2], "float32").fill(7);
    }
    const { vScale } = await runGuarded(device, ropeAppend, { inputs });
    expect((await numbers(vScale)).slice(-3)).toEqual([7, 0, NaN]);
  });
});

describeDevices("ropeAppend", (device) => {
  test("a gain multiplies only the columns that turn", () => expectFormula(device, { turned: 32, gain: 1.25 }));

  test.each([{ size: 256, turned: 64, gain: 1.25 }, { size: 64 }])(
    "a picture's rows and columns turn their own pairs, for %o",
    (problem) => expectFormula(device, { ...problem, inPicture: true }, "padded"),
  );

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

  test.each([
    { tokens: 140, heads: [24, 4], size: 256, turned: 64 },
    { tokens: 1201, heads: [9, 3], size: 64, dtype: "float16" },
  ])("appends to FP8 caches for %o", (problem) => expectFp8(gpu, problem));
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
