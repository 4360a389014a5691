import { inspect } from "node:util";
import { cpu, describeDevices, describeGpu, expectFailure, GuardedMemory } from "@warpfuse/testing";
import fc from "fast-check";
import { expect, test } from "vitest";
import { scope } from "../dist/index.js";
import { uploadInPlace } from "../dist/kit.js";
import { overlaps } from "../dist/tensor/overlap.js";

const range = (count) => Array.from({ length: count }, (_, i) => i);
const counting = (device, shape, dtype = "int32") =>
  device.tensor(range(shape.reduce((a, b) => a * b, 1)), shape, dtype);
const valuesOf = async (tensor) => Array.from(await tensor.toArray(), Number);

const indicesOf = (shape) => shape.reduce((all, size) => all.flatMap((it) => range(size).map((i) => [...it, i])), [[]]);

/** Applies random view steps to a tensor and to a plain function from indices to values. */
function randomView(tensor, steps) {
  const { strides } = tensor;
  let at = (index) => index.reduce((sum, i, axis) => sum + i * strides[axis], 0);
  for (const [kind, a, b, c] of steps) {
    const { shape } = tensor;
    const before = at;
    if (shape.length === 0) break;
    const axis = a % shape.length;
    const start = b % shape[axis];
    if (kind === "narrow") {
      tensor = tensor.narrow(axis, start, 1 + (c % (shape[axis] - start)));
      at = (index) => before(index.with(axis, index[axis] + start));
    } else if (kind === "select") {
      tensor = tensor.select(axis, start);
      at = (index) => before(index.toSpliced(axis, 0, start));
    } else {
      const swap = (list) => list.with(0, list[axis]).with(axis, list[0]);
      tensor = tensor.permute(...swap(range(shape.length)));
      at = (index) => before(swap(index));
    }
  }
  return { tensor, expected: indicesOf(tensor.shape).map(at) };
}

const shapes = fc.array(fc.integer({ min: 1, max: 8 }), { minLength: 1, maxLength: 4 });
const steps = fc.array(fc.tuple(fc.constantFrom("narrow", "select", "swap"), fc.nat(), fc.nat(), fc.nat()), {
  maxLength: 4,
});

describeDevices("tensors", (device) => {
  test("views read and fill exactly the elements of a plain index model", async () => {
    const property = fc.asyncProperty(shapes, steps, fc.constantFrom("int16", "int64"), async (shape, path, dtype) => {
      const base = counting(device, shape, dtype);
      const { tensor, expected } = randomView(base, path);
      expect(await valuesOf(tensor)).toEqual(expected);
      tensor.fill(-1);
      const filled = (await valuesOf(base)).flatMap((value, i) => (value === -1 ? [i] : []));
      expect(filled).toEqual(expected.toSorted((a, b) => a - b));
    });
    await fc.assert(property, { seed: 1, numRuns: 150 });
  });

  test("reshape keeps strided views where it can, and refuses to copy", async () => {
    const columns = counting(device, [2, 2, 6]).narrow(-1, 1, 4);
    expect(columns.reshape([-1, 2, 2]).strides).toEqual([6, 2, 1]);
    expect(await valuesOf(columns.reshape([4, 1, 4]))).toEqual(await valuesOf(columns));
    expectFailure(() => columns.reshape([16]), "ERR_SHAPE", "call contiguous() first");
    expectFailure(() => columns.reshape([5, -1]), "ERR_SHAPE", "cannot hold the 16 elements");
  });

  test("view regroups the bytes of each row", async () => {
    const bytes = device.tensor([1, 0, 0, 1, 9, 9, 2, 0, 0, 2, 9, 9], [2, 6], "uint8");
    expect(await valuesOf(bytes.narrow(1, 0, 4).view("int16"))).toEqual([1, 256, 2, 512]);
    expectFailure(() => bytes.narrow(1, 1, 4).view("int16"), "ERR_SHAPE", "aligned");
  });

  test("a copy with more axes than the kernel walks is still right", async () => {
    const reversed = counting(device, Array(8).fill(2)).permute(...range(8).reverse());
    const bitReversed = (i) => Number.parseInt([...i.toString(2).padStart(8, "0")].reverse().join(""), 2);
    expect(await valuesOf(reversed)).toEqual(range(256).map(bitReversed));
  });

  test("copyFrom reads an overlapping source before it writes", async () => {
    const tensor = counting(device, [5000]);
    tensor.narrow(0, 1, 4999).copyFrom(tensor.narrow(0, 0, 4999));
    expect(await valuesOf(tensor)).toEqual([0, ...range(4999)]);
  });

  test.each(["padded", "unaligned", "permuted"])("write stays inside a %s view", async (placement) => {
    using memory = new GuardedMemory(device);
    const tensor = memory.allocate("tensor", [3, 8], "float16", placement).write(range(24));
    expect(await valuesOf(tensor)).toEqual(range(24));
    await memory.expectIntact();
  });

  test("a readback shows the values at the time of the call, however long it is", async () => {
    const tensor = device.zeros([20 * 2 ** 20], "uint8");
    const bytes = tensor.toBytes();
    tensor.fill(1).dispose();
    expect((await bytes).includes(1)).toBe(false);
  });

  test("the caller may reuse the bytes given to fromBytes", async () => {
    const bytes = new Uint8Array(2 ** 21).fill(7);
    const tensor = device.fromBytes(bytes, [bytes.length], "uint8");
    bytes.fill(0);
    expect((await tensor.toBytes()).includes(0)).toBe(false);
  });

  test("uploads in place that are under way together each keep their own bytes", async () => {
    const lengths = [2 ** 22, 5, 0, 2 ** 22 - 1];
    const tensors = lengths.map((length, n) =>
      uploadInPlace(device, 2 ** 22, (bytes) => {
        bytes.fill(n + 1);
        return length;
      }),
    );
    for (const [n, tensor] of tensors.entries()) {
      expect(Buffer.compare(await tensor.toBytes(), Buffer.alloc(lengths[n], n + 1))).toBe(0);
    }
  });

  test("a view outlives its base, and a disposed handle says so", async () => {
    const base = counting(device, [4]);
    const view = base.narrow(0, -2, 2);
    base.dispose();
    base.dispose();
    counting(device, [4]).fill(0);
    expect(await valuesOf(view)).toEqual([2, 3]);
    expectFailure(() => base.toArray(), "ERR_DISPOSED", "toArray: the tensor is disposed");
  });

  test("scope keeps only what it returns, and cleans up after an exception", () => {
    const made = [];
    const make = () => made[made.push(device.empty([1], "int8")) - 1];
    scope(() => [make(), { nested: new Map([[1, scope(() => (make() ? make() : 0))]]) }].slice(1));
    expect(() => scope(() => make().narrow(3, 0, 0))).toThrow("dim must be an integer from -1 to 0, but is 3");
    expect(made.map((tensor) => tensor.isDisposed)).toEqual([true, true, false, true]);
    expectFailure(() => scope(async () => {}), "ERR_ARGUMENT", "returned a promise");
  });

  test("empty tensors and scalars work", async () => {
    expect(await valuesOf(device.zeros([0, 3], "float32").cast("int8"))).toEqual([]);
    expect(await valuesOf(device.tensor([5], [], "bfloat16").to(cpu).to(device))).toEqual([5]);
  });

  test("a tensor prints on one line", () => {
    const transposed = device.empty([2, 3], "bfloat16").permute(1, 0);
    expect(inspect(transposed)).toBe(`Tensor<bfloat16> [3, 2] strides [1, 3] on ${device.id}`);
  });
});

test("overlap is exact for any two views of one buffer", () => {
  const property = fc.property(shapes, steps, steps, (shape, first, second) => {
    const base = cpu.empty(shape, "int16");
    const a = randomView(base, first);
    const b = randomView(base, second);
    const shared = new Set(a.expected);
    expect(overlaps(a.tensor.region, b.tensor.region)).toBe(b.expected.some((it) => shared.has(it)));
  });
  fc.assert(property, { seed: 2, numRuns: 1000 });
});

describeGpu("foreign memory", (gpu) => {
  test("wrap shares memory, and releases it once, after the last view", async () => {
    const owner = counting(gpu, [2, 3]);
    let releases = 0;
    const release = () => releases++;
    const wrapped = gpu.wrap({ pointer: owner.pointer, shape: [3, 2], strides: [1, 3], dtype: "int32", release });
    const view = wrapped.select(0, 1);
    wrapped.dispose();
    expect(await valuesOf(view)).toEqual([1, 4]);
    expect(releases).toBe(0);
    view.dispose();
    await expect.poll(() => releases).toBe(1);
  });

  test("wrap refuses an address that is not on the GPU", () => {
    expectFailure(() => gpu.wrap({ pointer: 4096n, shape: [1], dtype: "int8" }), "ERR_ARGUMENT", "pointer must be");
  });
});
