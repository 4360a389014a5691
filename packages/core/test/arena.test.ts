import { describeDevices, expectFailure, valuesOf } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { eager, graphed, scope } from "../dist/index.js";

const SIZES = Array.from({ length: 34 }, (_, i) => i + 1);

describeDevices("arenas", (device) => {
  const width = device?.kind === "cpu" ? 2 ** 8 : 2 ** 18;
  const step = (x) => scope(() => x.cast("float64").cast("int64").cast("float32"));

  test.for([
    ["rising", SIZES],
    ["falling", SIZES.toReversed()],
  ])("34 batch sizes, %s, cost what the largest does", async ([, sizes]) => {
    using input = device.empty([34, width], "int32").fill(3);
    function capture(sizes) {
      const before = device.memory().liveBytes;
      using arena = device.arena();
      const graphs = sizes.map((size) => device.capture(() => scope(() => step(input.narrow(0, 0, size))), { arena }));
      return { graphs, bytes: device.memory().liveBytes - before };
    }
    const all = capture(sizes);
    const largest = capture([34]);
    expect(all.bytes).toBe(largest.bytes);
    expect(all.bytes).toBeGreaterThanOrEqual(34 * width * 20);
    for (const at of [0, 33, 7]) {
      input.fill(at);
      using corner = scope(() => all.graphs[at].replay().select(0, -1).narrow(0, -1, 1));
      expect(await valuesOf(corner)).toEqual([at]);
    }
    const { liveBytes } = device.memory();
    for (const graph of all.graphs) for (const it of [graph, graph.result]) it.dispose();
    expect(device.memory().liveBytes).toBeLessThanOrEqual(liveBytes - all.bytes);
  });

  test("replays on different streams take turns", async () => {
    using arena = device.arena();
    const outs = [0, 1].map(() => device.zeros([1], "int32"));
    const streams = [device.stream(), device.stream()];
    const record = (out, i) => () =>
      scope(() => {
        const big = device.empty([64 * width], "int32");
        for (let pass = 0; pass < 20; pass++) big.fill(i + 1);
        out.copyFrom(big.narrow(0, 0, 1));
      });
    const graphs = outs.map((out, i) => device.capture(record(out, i), { arena }));
    for (let i = 0; i < 20; i++) streams[i % 2].run(() => graphs[i % 2].replay());
    await device.synchronize();
    expect(await Promise.all(outs.map(valuesOf))).toEqual([[1], [2]]);
  });

  test("graphed keeps its copies of arguments there too, and its results stay valid", async () => {
    using arena = device.arena();
    using run = graphed((x) => eager(() => step(x)).cast("int32"), { arena });
    const inputs = [1, 2, 3].map((size) => device.empty([size * width], "int32").fill(size));
    await run.warmUp(inputs[2]);
    const { bytes } = arena;
    for (const x of inputs) await run.warmUp(x);
    const results = inputs.map((x) => run(x));
    expect([arena.bytes, run.audit().hits]).toEqual([bytes, 3]);
    for (const [i, result] of results.entries()) expect(new Set(await result.toArray())).toEqual(new Set([i + 1]));
  });

  test("a use that would overwrite a live value is refused", async () => {
    const arena = device.arena();
    using first = device.capture(() => device.zeros([4], "int32"), { arena });
    expectFailure(() => device.capture(() => first.result.clone(), { arena }), "ERR_CAPTURE", "result of another");

    let isWarm = false;
    using outer = graphed(() => eager(() => void (isWarm && first.replay())), { arena });
    await outer.warmUp();
    isWarm = true;
    expectFailure(() => outer(), "ERR_CAPTURE", "another graph of this arena is running");

    arena.dispose();
    expectFailure(() => device.capture(() => {}, { arena }), "ERR_DISPOSED", "the arena is disposed");
    expectFailure(() => device.capture(() => {}, { arena: {} }), "ERR_ARGUMENT", "device.arena()");
    expect(await valuesOf(first.replay())).toEqual([0, 0, 0, 0]);
  });
});
