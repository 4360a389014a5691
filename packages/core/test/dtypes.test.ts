import { cpu, describeDevices, describeGpu, expectFailure, expectMatch } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { threefry } from "../dist/cpu/normals.js";
import { DTYPES } from "../dist/index.js";
import { itemBytes, MINIFLOATS } from "../dist/kit.js";

test.each([
  ["bfloat16", [1, -2, 3.3895313892515355e38, 2 ** -133, Infinity, -0], [0x3f80, 0xc000, 0x7f7f, 1, 0x7f80, 0x8000]],
  ["float16", [1, 65504, 65519, 65520, 2 ** -24, 2 ** -25, 1e300], [0x3c00, 0x7bff, 0x7bff, 0x7c00, 1, 0, 0x7c00]],
  ["float8_e4m3fn", [1, 448, 1e9, -Infinity, 2 ** -9, NaN], [0x38, 0x7e, 0x7e, 0xfe, 1, 0x7f]],
  ["float8_e5m2", [1, 57344, 61440, 2 ** -16], [0x3c, 0x7b, 0x7c, 1]],
  ["float8_e8m0fnu", [1, 1.49, 1.5, 0, 2 ** 127, NaN], [127, 127, 128, 0, 254, 255]],
])("%s encodes its landmarks", (dtype, values, codes) => {
  expect(values.map(MINIFLOATS[dtype].encode)).toEqual(codes);
});

test.each(["bfloat16", "float16", "float8_e4m3fn", "float8_e5m2"])("%s rounds once, ties to even", (dtype) => {
  const { values, encode } = MINIFLOATS[dtype];
  for (let code = 0; Number.isFinite(values[code + 1]); code++) {
    const middle = (values[code] + values[code + 1]) / 2;
    const got = [values[code], middle * (1 - 2 ** -50), middle, middle * (1 + 2 ** -50)].map(encode);
    if (String(got) !== String([code, code, code + (code % 2), code + 1])) expect.fail(`code ${code} gave ${got}`);
  }
});

test.each(Object.keys(MINIFLOATS))("%s encodes many values as it does one", (dtype) => {
  const { values, encode, encodeAll } = MINIFLOATS[dtype];
  const nearTies = [1 - 2 ** -20, 1 - 2 ** -50, 1, 1 + 2 ** -50, 1 + 2 ** -20];
  const doubles = new Float64Array(6 * values.length).map((_, i) => {
    const code = Math.floor(i / 6);
    return i % 6 === 5 ? values[code] : ((values[code] + values[code + 1]) / 2) * nearTies[i % 6];
  });
  for (const given of [doubles, new Float32Array(doubles), Float64Array.of(1e300, -1e-300, 464, 65520, 3.4e38)]) {
    const codes = new Uint16Array(given.length);
    encodeAll(given, codes);
    expect(codes.findIndex((code, i) => code !== encode(given[i]))).toBe(-1);
  }
});

test("the generator matches Threefry's published vector", () => {
  expect([...threefry(0, 0)]).toEqual([0x6b200159, 0x99ba4efe]);
});

describeDevices("numbers", (device) => {
  test("integers round to nearest even, and int64 keeps every bit", async () => {
    expect([...(await device.tensor([0.5, 1.5, -2.5, 127], [4], "int8").toArray())]).toEqual([0, 2, -2, 127]);
    expect([...(await device.tensor([2n ** 63n - 1n, -5], [2], "int64").toArray())]).toEqual([2n ** 63n - 1n, -5n]);
  });

  test("a value that does not fit is refused", () => {
    expectFailure(() => device.tensor([128], [1], "int8"), "ERR_ARGUMENT", "int8 cannot hold 128");
    expectFailure(() => device.tensor([[1]], [1], "float32"), "ERR_ARGUMENT", "one flat list");
    expectFailure(() => device.tensor([1], [2], "float32"), "ERR_SHAPE", "needs 2 values, but 1 came");
    expectFailure(() => device.empty([1], "bf16"), "ERR_DTYPE", 'but is "bf16"');
  });

  test("a cast to an integer truncates and clamps floats, and wraps integers", async () => {
    const floats = device.tensor([1.9, -1.9, 1e9, -Infinity, NaN], [5], "float32");
    expect([...(await floats.cast("int8").toArray())]).toEqual([1, -1, 127, -128, 0]);
    expect([...(await device.tensor([257, -1], [2], "int32").cast("uint8").toArray())]).toEqual([1, 255]);
  });

  test("randn is seeded, and has the asked deviation", async () => {
    const values = await device.randn([100_001], "float32", { seed: 7, std: 3 }).toArray();
    const moment = (power) => values.reduce((sum, value) => sum + (value / 3) ** power, 0) / values.length;
    expect(moment(1)).toBeCloseTo(0, 1.7);
    expect(moment(2)).toBeCloseTo(1, 1.5);
    expect(moment(4)).toBeCloseTo(3, 0.7);
    expect(await device.randn([5], "float32", { seed: 7, std: 3 }).toArray()).toEqual(values.slice(0, 5));
    expect(await device.randn([5], "float32").toArray()).not.toEqual(await device.randn([5], "float32").toArray());
  });
});

describeGpu("conversions", (gpu) => {
  test.each(DTYPES)("every cast from %s equals the CPU's", async (from) => {
    const patterns = new Uint16Array(2 ** 16).map((_, i) => Math.imul(i, 40503));
    const everyPattern = cpu.fromBytes(patterns, [2 ** 17 / itemBytes(from)], from);
    for (const source of [everyPattern, cpu.randn([4096], "float64", { seed: 1, std: 200 }).cast(from)]) {
      for (const to of DTYPES) await expectMatch(source.to(gpu).cast(to), source.cast(to), {}, `to ${to}`);
    }
  });

  test.each(["bfloat16", "float8_e4m3fn", "int8"])("randn in %s equals the CPU's", async (dtype) => {
    const options = { seed: 2 ** 40 + 1, std: 60 };
    await expectMatch(gpu.randn([999], dtype, options), cpu.randn([999], dtype, options));
  });
});
