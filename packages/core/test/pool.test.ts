import { seeded } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { Runtime } from "../dist/runtime/Runtime.js";

const MB = 2 ** 20;
const GB = 2 ** 30;

/** A GPU whose streams finish only when told to, or waited for. */
function fakeGpu(totalMemory = 80 * GB) {
  const state = { used: 0, most: 0, allocations: 0, streams: 0, busy: new Set(), log: [] };
  const backend = {
    kind: "cuda",
    info: { name: "fake", totalMemory },
    allocate(bytes) {
      if (state.used + bytes > totalMemory) return undefined;
      state.used += bytes;
      state.most = Math.max(state.most, state.used);
      return { address: ++state.allocations * 2 ** 37, bytes };
    },
    free({ bytes }) {
      state.log.push(state.busy.size > 0 ? "free while busy" : "free");
      state.used -= bytes;
    },
    freeBytes: () => totalMemory - state.used,
    fill: (stream) => state.log.push(`fill on ${stream}`),
    createStream: () => ++state.streams,
    destroyStream() {},
    isIdle: (stream) => !state.busy.has(stream),
    mark: (stream) => ({
      isReached: () => !state.busy.has(stream),
      blockUntilReached: () => state.busy.delete(stream),
      holdBack: (other) => state.log.push(`${other} after ${stream}`),
      destroy() {},
    }),
  };
  const runtime = new Runtime(backend);
  function make(bytes, queue = runtime.current) {
    const storage = runtime.allocate(bytes, queue);
    storage.retain();
    return storage;
  }
  return { state, runtime, make, pool: runtime.pool, main: runtime.current, side: runtime.createQueue() };
}

test("memory goes back to its own stream at once, and to no other that runs beside it", () => {
  const { make, state, main, side } = fakeGpu();
  const first = make(GB);
  state.busy.add(main.stream);
  first.release();
  expect(make(GB, side).address).not.toBe(first.address);
  expect(make(GB - 1000).address).toBe(first.address);
});

test("memory that two streams used is held until both have passed it", () => {
  const { make, state, side } = fakeGpu();
  const first = make(1000);
  first.useOn(side);
  state.busy.add(side.stream);
  first.release();
  expect(make(1000).address).not.toBe(first.address);
  state.busy.clear();
  expect(make(1000).address).toBe(first.address);
});

test("a first use waits for every stream that used the memory before", () => {
  const { make, state, runtime, main, side } = fakeGpu();
  const uploaded = make(4, runtime.uploads);
  for (const queue of [main, side, main, side]) uploaded.useOn(queue);
  expect(state.log).toEqual(["2 after 1", "3 after 1", "3 after 2"]);
});

test("a retired stream's memory is passed on", () => {
  const { make, pool, side } = fakeGpu();
  const first = make(1000, side);
  first.release();
  pool.retire(side);
  expect(make(1000).address).toBe(first.address);
});

test("a block is split for smaller tensors, and merges again", () => {
  const { make, state } = fakeGpu();
  make(GB).release();
  const quarters = [0, 1, 2, 3].map(() => make(GB / 4));
  for (const at of [2, 0, 3, 1]) quarters[at].release();
  make(GB);
  expect(state.allocations).toBe(1);
});

test("a capture on a nearly full card reuses an eager step's memory", () => {
  const { make, pool, runtime, state, main } = fakeGpu(10 * GB);
  make(8.5 * GB);
  make(GB).release();
  state.busy.add(main.stream);
  pool.isCapturing = true;
  expect(make(GB, runtime.createCaptureQueue()).bytes).toBe(GB);
  expect([state.busy.size, state.log]).toEqual([0, []]);
});

test("the cache goes back before a request fails, after a wait that a time limit can end", () => {
  const { make, pool, state, side } = fakeGpu(GB);
  make(600 * MB, side).release();
  state.busy.add(side.stream).add(1);
  make(900 * MB);
  expect([pool.stats().reservedBytes, state.log]).toEqual([900 * MB, ["free"]]);
});

test("counters that kernels restore are cleared once for each stream and graph, and never inside a graph", () => {
  const { runtime, state, main, side } = fakeGpu();
  const queues = [main, side, runtime.createCaptureQueue()];
  const addresses = [...queues, ...queues].map((queue) => runtime.on(queue, () => runtime.zeros(400).address));
  expect(new Set(addresses).size).toBe(3);
  expect(state.log).toEqual(["fill on 1", "2 after 1", "fill on 1", "3 after 1", "fill on 1"]);
});

const LENGTHS = {
  random: (choose) => choose.integer(1, 16384),
  growing: (_, step) => 1 + 32 * step,
  shrinking: (_, step) => 16384 - 32 * step,
  "mostly short": (choose) => Math.ceil(2 ** (choose.integer(0, 1400) / 100)),
};
/** Each takes the rows of one step. */
const PROGRAMS = {
  "one call": (make) => (rows) => {
    for (const it of [3072, 12288, 15360].map((width) => make(2 * rows * width))) it.release();
  },
  "uploaded inputs": (make, runtime) => (rows) => {
    const input = make(2 * rows * 4096, runtime.uploads);
    input.useOn(runtime.current);
    for (const it of [input, make(2 * rows * 4096)]) it.release();
  },
  "a chain of layers": (make) => (rows) => {
    let x = make(2 * rows * 5120);
    for (const width of [16384, 6144, 5120, 34816, 17408, 5120]) {
      const next = make(2 * rows * width);
      x.release();
      x = next;
    }
    x.release();
  },
  "small results that are kept": (make) => (rows) => {
    const temporaries = [make(2 * rows * 8192), make(2 * rows * 2048)];
    make(4 * rows);
    for (const it of temporaries) it.release();
  },
};

test.for(Object.keys(PROGRAMS).flatMap((program) => Object.keys(LENGTHS).map((lengths) => [program, lengths])))(
  "%s with %s lengths reserves at most 1.5 times the peak",
  ([program, lengths]) => {
    for (let seed = 0; seed < 20; seed++) {
      const { make, pool, runtime, state } = fakeGpu();
      const choose = seeded(seed);
      const step = PROGRAMS[program](make, runtime);
      for (let i = 0; i < 500; i++) step(LENGTHS[lengths](choose, i));
      expect(state.most / pool.stats().peakBytes).toBeLessThanOrEqual(1.5);
    }
  },
);

test("a repeated step soon stops asking the driver", () => {
  for (const program of Object.values(PROGRAMS).slice(0, 3)) {
    const { make, runtime, state } = fakeGpu();
    const step = program(make, runtime);
    const round = () => [8192, 1, 700, 64].forEach(step);
    for (let i = 0; i < 5; i++) round();
    const { allocations } = state;
    for (let i = 0; i < 20; i++) round();
    expect(state.allocations).toBe(allocations);
  }
});

test("live tensors never share a byte, and all memory comes back", () => {
  const { make, pool, state, main, side, runtime } = fakeGpu();
  const choose = seeded(1);
  const live = [];
  for (let i = 0; i < 3000; i++) {
    const made = make(Math.ceil(2 ** (choose.integer(0, 280) / 10)), choose.oneOf(main, main, side, runtime.uploads));
    expect(live.some((it) => it.address < made.address + made.bytes && made.address < it.address + it.bytes)).toBe(
      false,
    );
    if (i % 3 === 0) made.useOn(side);
    if (i % 7 === 0) state.busy.add(choose.integer(1, 3));
    live.push(made);
    if (live.length > 40) live.splice(choose.integer(0, 40), 1)[0].release();
  }
  for (const it of live) it.release();
  pool.trim();
  expect([state.used, pool.stats().reservedBytes]).toEqual([0, 0]);
});
