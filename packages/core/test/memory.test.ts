import { collectGarbage, describeDevices, expectFailure, freeDropped } from "@warpfuse/testing";
import { expect, test } from "vitest";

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
      await freeDropped();
    }
    expect(device.memory().liveBytes).toBeLessThanOrEqual(liveBytes);
  });

  test("what is free is part of the device's memory", () => {
    const { freeBytes } = device.memory();
    expect(freeBytes).toBeGreaterThan(0);
    expect(freeBytes).toBeLessThan(device.info.totalMemory);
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
