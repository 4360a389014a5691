import { Worker } from "node:worker_threads";
import { describeDevices, describeGpu, expectFailure, valuesOf } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { device, scope } from "../dist/index.js";

describeDevices("streams", (device) => {
  test("an event orders one stream after another, and measures time", async () => {
    using first = device.stream();
    using second = device.stream();
    const tensor = device.zeros([2 ** 20], "int32");
    second.run(() => tensor.clone().dispose());
    await device.synchronize();
    const start = first.record();
    first.run(() => {
      for (let i = 1; i <= 50; i++) tensor.fill(i);
    });
    const end = first.record();
    second.wait(end);
    const last = second.run(() => tensor.narrow(0, -1, 1).clone());
    await second.synchronize();
    expect(await valuesOf(last)).toEqual([50]);
    expect(await end.elapsedSince(start)).toBeGreaterThan(0);
  });

  test("run refuses a promise, and restores the current stream", () => {
    using stream = device.stream();
    const { handle } = device.currentStream;
    expect(stream.run(() => device.currentStream.handle)).toBe(stream.handle);
    expectFailure(() => stream.run(async () => {}), "ERR_ARGUMENT", "returned a promise");
    expect(device.currentStream.handle).toBe(handle);
  });

  test("a worker thread has a device of its own [process]", async () => {
    const program = `
      const { parentPort, workerData } = require("node:worker_threads");
      import(workerData.core).then(async ({ device }) => {
        parentPort.postMessage([...(await device(workerData.id).empty([2], "int8").fill(3).toArray())]);
      });`;
    const workerData = { core: new URL("../dist/index.js", import.meta.url).href, id: device.id };
    const worker = new Worker(program, { eval: true, workerData, execArgv: [] });
    const values = await new Promise((resolve, reject) => worker.on("message", resolve).on("error", reject));
    await worker.terminate();
    expect(values).toEqual([3, 3]);
    expect(await valuesOf(device.zeros([1], "int8"))).toEqual([0]);
  });
});

describeDevices("graphs", (device) => {
  test("capture records without running, and each replay sees new inputs", async () => {
    const input = device.tensor([1.5, 2.5], [2], "float32");
    const flag = device.zeros([1], "int8");
    using graph = device.capture(() => {
      flag.fill(1);
      return scope(() => input.cast("float64").cast("int32"));
    });
    expect(await valuesOf(flag)).toEqual([0]);
    expect(await valuesOf(graph.replay())).toEqual([1, 2]);
    input.write([7, 8]);
    graph.replay();
    expect([await valuesOf(graph.result), await valuesOf(flag)]).toEqual([[7, 8], [1]]);
  });

  test("a graph keeps its inputs and temporaries from other tensors, until it is disposed", async () => {
    const { liveBytes } = device.memory();
    const graph = scope(() => {
      const input = device.tensor([5, 6], [2], "int32");
      return device.capture(() => scope(() => input.cast("int64").cast("int16")));
    });
    const others = Array.from({ length: 8 }, () => device.zeros([2], "int32"));
    using stream = device.stream();
    stream.run(() => graph.replay());
    await stream.synchronize();
    expect(await valuesOf(graph.result)).toEqual([5, 6]);
    for (const other of others) expect(await valuesOf(other)).toEqual([0, 0]);

    for (const held of [graph, graph.result, ...others]) held.dispose();
    expect(device.memory().liveBytes).toBeLessThanOrEqual(liveBytes);
    expectFailure(() => graph.replay(), "ERR_DISPOSED", "the graph is disposed");
  });

  test("temporaries share memory within a capture", () => {
    const { liveBytes } = device.memory();
    using _ = device.capture(() => {
      for (let i = 0; i < 20; i++) device.zeros([2 ** 16], "int8").dispose();
    });
    expect(device.memory().liveBytes - liveBytes).toBe(2 ** 16);
  });

  test("uploads, readbacks and waits throw inside a capture, which leaves the device usable", async () => {
    const tensor = device.zeros([1], "int8");
    const stream = device.stream();
    const refused = [
      () => device.tensor([1], [1], "int8"),
      () => tensor.write([1]),
      () => tensor.toArray(),
      () => device.synchronize(),
      () => stream.run(() => {}),
      () => device.capture(() => {}),
    ];
    for (const call of refused) {
      const capture = () => device.capture(() => void [tensor.fill(9), call()]);
      expectFailure(capture, "ERR_CAPTURE", "cannot be part of a captured graph");
    }
    expect(await valuesOf(tensor)).toEqual([0]);
  });
});

describeGpu("work in flight", (gpu) => {
  test.each([
    ["tensor", () => gpu.tensor([0], [1], "int32")],
    ["fromBytes", () => gpu.fromBytes(new Int32Array(1), [1], "int32")],
    ["to", () => device("cpu").zeros([1], "int32").to(gpu)],
    ["wrap", (owner) => gpu.wrap({ pointer: owner.pointer, shape: [1], dtype: "int32" })],
  ])("a first use on another stream sees the writes to what %s made [large]", async (_, make) => {
    using side = gpu.stream();
    using ballast = gpu.empty([2 ** 28], "int32");
    using owner = gpu.zeros([1], "int32");
    using x = make(owner);
    for (let i = 0; i < 20; i++) ballast.fill(i);
    x.fill(7);
    using copy = side.run(() => x.clone());
    expect(await valuesOf(copy)).toEqual([7]);
  });

  test("memory that another stream still reads is not reused [large]", async () => {
    using side = gpu.stream();
    using ballast = gpu.empty([2 ** 28], "int32");
    const source = gpu.empty([1024], "int32").fill(1);
    const copy = side.run(() => {
      for (let i = 0; i < 20; i++) ballast.fill(i);
      return source.clone();
    });
    source.dispose();
    gpu.empty([1024], "int32").fill(2);
    await gpu.synchronize();
    expect(new Set(await copy.toArray())).toEqual(new Set([1]));
  });
});
