import { join } from "node:path";
import { cpu, temporaryFolder } from "@warpfuse/testing";
import fc from "fast-check";
import { expect, test } from "vitest";
import { DTYPES, loadTensors, saveTensors } from "../dist/index.js";
import { itemBytes, MINIFLOATS, product } from "../dist/kit.js";

test.each(["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])(
  "a cast to %s gives a nearest value",
  async (dtype) => {
    const finite = [...MINIFLOATS[dtype].values].filter(Number.isFinite);
    const numbers = fc.tuple(fc.double({ min: -1, max: 1, noNaN: true }), fc.integer({ min: -30, max: 8 }));
    const isNearest = async ([fraction, exponent]) => {
      const value = fraction * 2 ** exponent;
      const [got] = await cpu.tensor([value], [], "float64").cast(dtype).toArray();
      expect(finite.find((other) => Math.abs(other - value) < Math.abs(got - value))).toBeUndefined();
    };
    await fc.assert(fc.asyncProperty(numbers, isNearest), { seed: 1, numRuns: 150 });
  },
);

test("any names, dtypes, shapes, bytes and metadata survive a file", async () => {
  const path = join(temporaryFolder(), "any.safetensors");
  const stored = fc.tuple(fc.constantFrom(...DTYPES), fc.array(fc.nat(3), { maxLength: 4 })).chain(([dtype, shape]) => {
    const length = product(shape) * itemBytes(dtype);
    return fc.record(
      {
        dtype: fc.constant(dtype),
        shape: fc.constant(shape),
        bytes: fc.uint8Array({ minLength: length, maxLength: length }),
      },
      { noNullPrototype: true },
    );
  });
  const text = fc.string({ unit: "grapheme" });
  const roundTrip = async (wanted, metadata) => {
    const tensors = Object.entries(wanted).map(([name, { bytes, shape, dtype }]) => [
      name,
      cpu.fromBytes(bytes, shape, dtype),
    ]);
    await saveTensors(path, Object.fromEntries(tensors), { metadata });
    const file = await loadTensors(path, { device: cpu });
    expect([Object.keys(file.tensors).sort(), { ...file.metadata }]).toEqual([
      Object.keys(wanted).sort(),
      { ...metadata },
    ]);
    for (const [name, it] of Object.entries(file.tensors))
      expect({ dtype: it.dtype, shape: it.shape, bytes: await it.toBytes() }).toEqual(wanted[name]);
  };
  await fc.assert(
    fc.asyncProperty(fc.dictionary(text, stored, { maxKeys: 4 }), fc.dictionary(text, text, { maxKeys: 3 }), roundTrip),
    { seed: 2, numRuns: 60 },
  );
});
