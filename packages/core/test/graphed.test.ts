import { setImmediate as nextTurn } from "node:timers/promises";
import { collectGarbage, cpu, describeDevices, expectFailure } from "@warpfuse/testing";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { eager, graphed, padToBucket, scope } from "../dist/index.js";

let warnings: unknown[];
beforeEach(() => {
  warnings = [];
  vi.spyOn(process, "emitWarning").mockImplementation((message) => warnings.push(message));
});
afterEach(() => vi.restoreAllMocks());

const values = async (tensor) => [...(await tensor.toArray())];

describeDevices("graphed", (device) => {
  const floats = (...numbers) => device.tensor(numbers, [numbers.length], "float32");

  test("a hit replays without calling the function, and leaves earlier results alone", async () => {
    const fn = vi.fn(({ x, tag }) => ({ whole: [x.cast("int32")], tag }));
    using step = graphed(fn);
    await step.warmUp({ x: floats(0, 0), tag: "a" });
    const [first, second] = [floats(1.5, 2.5), floats(3.5, 4.5)].map((x) => step({ tag: "a", x }));
    expect([await values(first.whole[0]), await values(second.whole[0]), second.tag]).toEqual([[1, 2], [3, 4], "a"]);
    expect(fn).toHaveBeenCalledTimes(1);
    expect(step.audit()).toMatchObject({ hits: 2, misses: 0, fallbacks: 0, entries: [{ segments: 1 }] });
  });

  test("every argument is fresh on each replay, and part of the signature", async () => {
    using step = graphed((x, { y = x } = {}, dtype = "float32") => [x.clone(), y.cast(dtype)]);
    await step.warmUp(floats(0), { y: floats(0) });
    expect(await Promise.all(step(floats(1), { y: floats(10.5) }).map(values))).toEqual([[1], [10.5]]);
    expect(await values(step(floats(1), { y: floats(10.5) }, "int32")[1])).toEqual([10]);
    expect(step.audit()).toMatchObject({ hits: 1, misses: 1, lastMiss: 'arguments[2] is "int32", not absent' });
  });

  test("a step given to map replays", async () => {
    using step = graphed((x) => x.clone());
    await step.warmUp(floats(0));
    expect(await Promise.all([floats(1), floats(2)].map(step).map(values))).toEqual([[1], [2]]);
    expect(step.audit()).toMatchObject({ hits: 2, misses: 0 });
  });

  test("a miss runs eagerly, and says once how it differs from the nearest entry", async () => {
    using step = graphed(({ x }) => x.clone());
    await step.warmUp({ x: floats(0), steps: 1, guided: true });
    await step.warmUp({ x: floats(0, 0), steps: 2, guided: false });
    for (const _ of [0, 1])
      expect(await values(step({ x: floats(1, 2, 3), steps: 2, guided: false }))).toEqual([1, 2, 3]);
    const lastMiss = `inputs.x is float32 [3] on ${device.id}, not float32 [2] on ${device.id}`;
    expect(step.audit()).toMatchObject({ hits: 0, misses: 2, lastMiss });
    expect(warnings).toEqual([expect.stringContaining(lastMiss)]);
  });

  test("warm-up changes no closed-over tensor, in a segment or in a break; a call changes them in place", async () => {
    const inSegment = floats(7);
    const inBreak = floats(8);
    using step = graphed((x) => {
      inSegment.copyFrom(x);
      eager(() => void inBreak.write([5]));
    });
    await step.warmUp(floats(1));
    expect([await values(inSegment), await values(inBreak)]).toEqual([[7], [8]]);
    step(floats(2));
    expect([await values(inSegment), await values(inBreak)]).toEqual([[2], [5]]);
  });

  test("a break sees the step's disposed temporaries, and may upload and read back", async () => {
    let calls = 0;
    using step = graphed((x) => {
      using whole = x.cast("int32");
      const { viaHost, count } = eager(() => ({
        viaHost: whole.narrow(0, 1, 1).to(cpu).to(device),
        count: floats(calls++),
      }));
      return [viaHost.cast("float16"), count];
    });
    await step.warmUp(floats(0, 0));
    for (const i of [1, 2])
      expect(await Promise.all(step(floats(0, 10.5 * i)).map(values))).toEqual([[Math.trunc(10.5 * i)], [i]]);
  });

  test("30 breaks give 31 segments, whose memory follows the peak", async () => {
    const size = 2 ** 16;
    using step = graphed((first) => {
      let x = first;
      for (let i = 0; i < 30; i++) {
        using before = x;
        x = scope(() => {
          const wide = before.cast("float64");
          return eager(() => wide.cast("float32")).clone();
        });
      }
      return x;
    });
    const before = device.memory().liveBytes;
    using x = device.randn([size], "float32", { seed: 1 });
    await step.warmUp(x);
    using y = step(x);
    expect(await values(y)).toEqual(await values(x));
    expect(step.audit().entries).toMatchObject([
      { segments: 31, bytes: expect.toSatisfy((it) => it > 4 * size && it <= 8 * 4 * size) },
    ]);
    step.dispose();
    expect(device.memory().liveBytes).toBeLessThanOrEqual(before + 2 * 4 * size);
  });

  test("an entry survives a larger capture, garbage collection and new allocations", async () => {
    using step = graphed((x) => {
      const wide = x.cast("float64");
      return eager(() => wide.cast("float32")).cast("float16");
    });
    await step.warmUp(floats(0, 0));
    await step.warmUp(device.zeros([5000], "float32"));
    for (const _ of [0, 1]) {
      collectGarbage();
      await nextTurn();
    }
    const bystanders = Array.from({ length: 20 }, () => floats(9, 9));
    expect(await values(step(floats(1, 2)))).toEqual([1, 2]);
    for (const tensor of bystanders) expect(await values(tensor)).toEqual([9, 9]);
  });

  test("a miss copies its results, as a hit does", async () => {
    const state = floats(1);
    const x = floats(2);
    const got = graphed((it) => [state, it.fill(9)])(x);
    for (const tensor of got) tensor.fill(0).dispose();
    expect([await values(state), await values(x)]).toEqual([[1], [9]]);
  });

  test.each([
    ["a hit", (it) => it.narrow(0, 1, 1).fill(5), true],
    ["a miss", (it) => it.narrow(0, 1, 1).fill(5), false],
    ["a fallback", (it) => it.write([1, 5]), true],
    ["a break", (it) => eager(() => void it.write([1, 5])), true],
    ["a nested step", graphed((it) => it.narrow(0, 1, 1).fill(5)), true],
  ])("an update to an argument arrives from %s, and not from warm-up", async (_, update, isWarm) => {
    const state = floats(1, 2);
    using step = graphed(({ pool }) => void update(pool));
    if (isWarm) await step.warmUp({ pool: state });
    expect(await values(state)).toEqual([1, 2]);
    step({ pool: state });
    expect(await values(state)).toEqual([1, 5]);
  });

  test("an argument goes back only on the calls that write it", async () => {
    const state = floats(1);
    let isWriting = false;
    using step = graphed((it) => {
      state.fill(3);
      eager(() => void (isWriting && it.fill(7)));
    });
    await step.warmUp(state);
    const seen = [];
    for (isWriting of [false, true, false]) seen.push(...(await values(step(state) ?? state)));
    expect(seen).toEqual([3, 7, 3]);
  });

  test("an updated argument may not overlap another", async () => {
    const both = floats(1, 2);
    using step = graphed(({ a, b }) => a.fill(5) && b);
    await step.warmUp({ a: both, b: both });
    expectFailure(() => step({ a: both, b: both }), "ERR_OVERLAP", "updates inputs.a, which overlaps inputs.b");
    expect(await values(both)).toEqual([1, 2]);
  });

  test("a break gives copies with and without a graph, and may not read its own result", async () => {
    const keepsSource = (x) => eager(() => x).fill(7) && x;
    expect(await values(keepsSource(floats(1)))).toEqual([1]);
    using step = graphed((x) => {
      let latest = x;
      latest = eager(() => latest.clone());
      return latest;
    });
    await step.warmUp(floats(1));
    expectFailure(() => step(floats(1)), "ERR_DISPOSED", "copy x to a const first");
  });

  test("an empty array is part of the signature", async () => {
    using step = graphed(({ x }) => x);
    await step.warmUp({ x: floats(1), extras: [] });
    step({ x: floats(1) });
    expect(step.audit().lastMiss).toBe("inputs.extras is absent, not []");
  });

  test("a failed capture warns and falls back; other errors, and too many entries, are thrown", async () => {
    using step = graphed((x) => x.clone().write([4]), { maxEntries: 1 });
    await expectFailure(step.warmUp(floats(1, 2)), "ERR_SHAPE", "warmUp: write");
    await step.warmUp(floats(1));
    expect(await values(step(floats(1)))).toEqual([4]);
    expect(step.audit()).toMatchObject({ fallbacks: 1, misses: 0, entries: [{ segments: 0 }] });
    expect(warnings).toEqual([expect.stringContaining("an upload cannot be part of a captured graph")]);
    await expectFailure(step.warmUp(floats(1, 2)), "ERR_CAPTURE", "maxEntries is 1");
  });

  test("a break whose result changes shape, or that is in a plain capture, is an error", async () => {
    let size = 1;
    using step = graphed((x) => eager(() => x.narrow(0, 0, size++)));
    await step.warmUp(floats(1, 2));
    expectFailure(() => step(floats(1, 2)), "ERR_CAPTURE", "its result is float32 [2]");
    expectFailure(() => device.capture(() => eager(() => 1)), "ERR_CAPTURE", "outside graphed");
    expectFailure(() => step(new Map()), "ERR_ARGUMENT", "inputs must be a tensor, a plain value");
  });
});

test("padToBucket gives the next size", () => {
  expect([0, 4, 5, 64].map((length) => padToBucket(length, [64, 4, 16]))).toEqual([4, 4, 16, 64]);
  expectFailure(() => padToBucket(65, [4, 64]), "ERR_ARGUMENT", "length must be an integer from 0 to 64, but is 65");
});
