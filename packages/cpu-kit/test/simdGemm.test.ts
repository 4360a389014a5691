import { MINIFLOATS } from "@warpfuse/core/kit";
import { cpu, expectMatch, seeded } from "@warpfuse/testing";
import { describe, expect, test } from "vitest";
import { CODE_FORMATS } from "../dist/CodedMatrix.js";
import { plainGemm, SimdMatrix, simdGemm } from "../dist/index.js";

const PACKED = ["packedInt4", "packedE2m1"];
const SMALL_FLOATS = Object.keys(CODE_FORMATS).filter((format) => format in MINIFLOATS);

async function randomMatrix(format, rows, depth, seed) {
  const { bits, isInteger } = CODE_FORMATS[format];
  const codes =
    isInteger || PACKED.includes(format)
      ? cpu.randn([rows, (depth * bits) / 8], "int8", { seed, std: 80 })
      : cpu.randn([rows, depth], format, { seed });
  return { format, bytes: await codes.toBytes(), rows, depth };
}

function rowsOf(matrix, first, rows) {
  const rowBytes = matrix.bytes.length / matrix.rows;
  return { ...matrix, rows, bytes: matrix.bytes.subarray(first * rowBytes, (first + rows) * rowBytes) };
}

function expectReference(a, weight) {
  const [got, want] = [simdGemm, plainGemm].map((gemm) =>
    cpu.tensor(gemm(a, weight), [a.rows, weight.rows], "float32"),
  );
  return expectMatch(got, want, CODE_FORMATS[a.format].isInteger ? {} : { rowError: 1e-5 });
}

test.each(PACKED)("%s weights equal the reference, with scales and zeros", async (format) => {
  const values = new Float64Array(133 * 2).map((_, i) => (i % 17) - 8);
  const scales = { values, zeros: values.toReversed(), height: 1, width: 64 };
  const weight = { ...(await randomMatrix(format, 133, 96, 2)), scales };
  await expectReference(await randomMatrix("bfloat16", 7, 96, 1), weight);
});

describe.each(Object.keys(CODE_FORMATS).filter((format) => !PACKED.includes(format)))("%s weights", (format) => {
  const aFormat = CODE_FORMATS[format].isInteger ? "int8" : format;

  test.each([
    ["ragged in every direction", 7, 23, 38],
    ["shallower than a vector", 3, 17, 2],
    ["of several bands and tiles", 131, 133, 34],
    ["deeper than a band", 9, 10, 40_002],
    ["with no depth", 2, 3, 0],
    ["with no rows", 0, 3, 8],
  ])("equal the reference in a product %s", async (_, rows, columns, depth) => {
    await expectReference(await randomMatrix(aFormat, rows, depth, 1), await randomMatrix(format, columns, depth, 2));
  });

  test("give a row the same bits in any batch", async () => {
    const a = await randomMatrix(aFormat, 131, 202, 1);
    const weight = await randomMatrix(format, 37, 202, 2);
    const whole = simdGemm(a, weight);
    for (const first of [0, 1, 126]) {
      for (const rows of [1, 2, 5]) {
        expect(simdGemm(rowsOf(a, first, rows), weight)).toEqual(whole.slice(37 * first, 37 * (first + rows)));
      }
    }
  });
});

describe.each(SMALL_FLOATS)("%s", (format) => {
  test("keeps the value of every code, and lets none reach a neighbouring row", () => {
    const { values } = MINIFLOATS[format];
    const codes = (values.length > 256 ? Uint16Array : Uint8Array).from(values.keys());
    const weight = { format, bytes: new Uint8Array(codes.buffer), rows: codes.length, depth: 1 };
    const one = { format: "bfloat16", bytes: Uint8Array.of(0x80, 0x3f), rows: 1, depth: 1 };
    expect(simdGemm(one, weight).findIndex((it, code) => !Object.is(it, values[code] + 0))).toBe(-1);
  });

  test.each([
    [1, 16],
    [128, 128],
  ])("takes a scale for each %i x %i values", async (height, width) => {
    const choose = seeded(height);
    const scaled = (matrix) => {
      const values = new Float64Array(Math.ceil(matrix.rows / height) * (256 / width));
      return { ...matrix, scales: { values: values.map(() => choose.integer(-99, 99)), height, width } };
    };
    await expectReference(
      scaled(await randomMatrix(format, 5, 256, 1)),
      scaled(await randomMatrix(format, 130, 256, 2)),
    );
  });
});

test("a SimdMatrix decays, takes an outer product, and multiplies a vector", () => {
  const counting = (length, step) => Float32Array.from({ length }, (_, i) => (i + 1) * step);
  const matrix = new SimdMatrix(8, 12);
  matrix.values.set(counting(96, 2));
  matrix.decayAndAdd(0.5, counting(8, 1), counting(12, -1));
  const want = counting(96, 1).map((it, i) => it - (Math.floor(i / 12) + 1) * ((i % 12) + 1));
  expect(matrix.values).toEqual(want);
  const out = new Float64Array(9);
  matrix.times(counting(12, 1), out, 1);
  const sumOf = (row) => want.subarray(12 * row, 12 * row + 12).reduce((sum, it, i) => sum + it * (i + 1), 0);
  expect([...out]).toEqual([0, ...Array.from({ length: 8 }, (_, row) => sumOf(row))]);
});
