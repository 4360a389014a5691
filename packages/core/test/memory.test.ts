import { setTimeout } from "node:timers/promises";
import { collectGarbage, describeDevices, expectFailure } from "@warpfuse/testing";
import { describe, expect, test } from "vitest";
import { MemoryPool } from "../dist/runtime/MemoryPool.js";
import { Queue } from "../dist/runtime/Queue.js";

/** A device of 1 MiB whose streams finish only when told to. */
function fakeDevice() {
  const state = { used: 0, next: 0, busy: new Set() };
  const backend = {
    info: { name: "fake", totalMemory: 2 ** 20 },
    allocate(bytes) {
      if (state.used + bytes > 2 ** 20) return undefined;
      state.used += bytes;
      return { address: ++state.next * 2 ** 20, bytes };
    },
    free: ({ bytes }) => (state.used -= bytes),
    mark: (stream) => ({
      isReached: () => !state.busy.has(stream),
      blockUntilReached: () => state.busy.delete(stream),
      destroy() {},
    }),
  };
  return { state, pool: new MemoryPool(backend, Infinity), first: new Queue(1), second: new Queue(2) };
}

describe("the pool", () => {
  test("gives a block back to its own stream at once, and to no other", () => {
    const { pool, first, second } = fakeDevice();
    const block = pool.take(100_000, first);
    pool.give(block, [first]);
    expect(pool.take(100_000, second)).not.toBe(block);
    expect(pool.take(99_000, first)).toBe(block);
    expect(block.bytes).toBeLessThan(100_000 * (17 / 16));
  });

  test("holds a block that two streams used until both have passed it", () => {
    const { pool, state, first, second } = fakeDevice();
    const block = pool.take(1000, first);
    state.busy.add(2);
    pool.give(block, [first, second]);
    expect(pool.take(1000, first)).not.toBe(block);
    state.busy.clear();
    expect(pool.take(1000, first)).toBe(block);
  });

  test("passes a retired stream's blocks on", () => {
    const { pool, first, second } = fakeDevice();
    const block = pool.take(1000, first);
    pool.give(block, [first]);
    pool.retire(first);
    expect(pool.take(1000, second)).toBe(block);
  });

  test("returns its cache to the device before it gives up", () => {
    const { pool, state, first, second } = fakeDevice();
    state.busy.add(2);
    pool.give(pool.take(600_000, first), [first, second]);
    const block = pool.take(900_000, first);
    expect(pool.stats().reservedBytes).toBe(block.bytes);
  });
});

describeDevices("memory", (device) => {
  test("live bytes follow the tensors", () => {
    collectGarbage();
    const { liveBytes } = device.memory();
    const tensor = device.empty([1000], "float32");
    expect(device.memory().liveBytes).toBe(liveBytes + 4000);
    tensor.dispose();
    expect(device.memory().liveBytes).toBe(liveBytes);
    expect(device.memory().peakBytes).toBeGreaterThanOrEqual(liveBytes + 4000);
  });

  test("running out gives the sizes, and the device works afterwards", async () => {
    expectFailure(() => device.empty([2 ** 44], "int8"), "ERR_OUT_OF_MEMORY", /asked for 16 TiB.* live .*event loop/);
    using ones = device.empty([2], "int8").fill(1);
    expect([...(await ones.toArray())]).toEqual([1, 1]);
  });

  test("the garbage collector frees a forgotten tensor", async () => {
    const { liveBytes } = device.memory();
    (() => device.empty([2 ** 20], "int8").narrow(0, 0, 1))();
    for (let turn = 0; turn < 20 && device.memory().liveBytes > liveBytes; turn++) {
      collectGarbage();
      await setTimeout(10);
    }
    expect(device.memory().liveBytes).toBeLessThanOrEqual(liveBytes);
  });

  test("uploads that are disposed do not pile up [large]", async () => {
    using target = device.empty([2 ** 16], "uint8");
    const values = new Uint8Array(2 ** 16);
    const { reservedBytes } = device.memory();
    for (let i = 0; i < 500; i++) {
      target.write(values);
      if (i % 10 === 0) await device.synchronize();
    }
    expect(device.memory().reservedBytes - reservedBytes).toBeLessThanOrEqual(12 * 2 ** 16);
  });
});
