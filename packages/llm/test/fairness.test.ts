import { setImmediate } from "node:timers/promises";
import { cpu } from "@warpfuse/testing";
import fc from "fast-check";
import { expect, test } from "vitest";
import { MOST_OVERTAKES } from "../dist/engine/FairQueue.js";
import { loadModel } from "../dist/index.js";
import { CHATS, QWEN_CHAT } from "./folders.ts";
import { plainReply } from "./simulatedDevice.ts";
import { between, jobOf, ROOMY, simulation } from "./simulation.ts";

let prompts = 0;

/** It shares no prefix with another. */
const fresh = (length) =>
  Array(length)
    .fill(50)
    .with(0, 100 + prompts++);
const prefillsOf = (settled) => settled.filter(({ pass }) => pass.kind === "prefill");

const capacities = fc.record({
  drafts: between(0, 3),
  isRecurrent: fc.boolean(),
  hasPrefixCache: fc.boolean(),
  rows: fc.record({ shared: between(40, 400), alone: between(400, 900) }),
});

const parties = fc.record({
  client: fc.constantFrom(undefined, undefined, "other"),
  cacheScope: fc.constantFrom(undefined, "a", "b"),
  group: fc.constantFrom(undefined, {}, {}),
});

test("a short request has its first token within two chunks, whatever else is being prefilled", () => {
  const others = fc.record({
    party: parties,
    more: fc.oneof(between(1, 200), between(200, 2500)),
    maxTokens: between(0, 12),
    promptLogprobs: fc.constantFrom(undefined, undefined, 0),
    wait: between(0, 2),
  });
  const short = fc.record({ party: parties, share: between(1, 100), points: fc.array(between(1, 200)) });
  let contended = 0;
  const property = fc.property(
    capacities,
    between(1, 3),
    fc.array(others, { minLength: 1, maxLength: 10 }),
    short,
    (capacity, mostQueued, before, { party, share, points }) => {
      const { add, tick, settled } = simulation({ ...capacity, pages: 500, slots: 14, requests: 12 }, mostQueued);
      const length = Math.ceil((Math.floor(capacity.rows.shared / 2) * share) / 100);
      const calls = before.map(({ party, more, wait, ...options }) => {
        const call = add(jobOf(fresh(length + more), { ...party, ...options }));
        for (let i = 0; i < wait; i++) tick();
        return call;
      });
      const { reply } = add(jobOf(fresh(length), { ...party, snapshotPoints: points.filter((it) => it <= length) }));
      settled.length = 0;
      while (reply.length === 0) tick();
      const chunks = prefillsOf(settled);
      expect(chunks.length).toBeLessThanOrEqual(2);
      const rows = chunks.at(-1).pass.chunks.flatMap(({ ids }) => ids).length;
      const isLongUnfinished = calls.some((it) => it.reply.length === 0 && it.sequence.job.maxTokens > 0);
      // Only the rows of other short prompts can make its own chunk a long one.
      if (before.every(({ more }) => length + more > capacity.rows.shared / 2)) {
        expect(rows).toBeLessThanOrEqual(capacity.rows.shared);
      }
      contended += Number(isLongUnfinished);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 300 });
  expect(contended).toBeGreaterThan(150);
}, 300_000);

test("a long prompt gets half of every chunk, however many short ones keep coming", () => {
  const property = fc.property(capacities, between(500, 2000), between(1, 20), (capacity, length, shortLength) => {
    const { add, tick, settled, open } = simulation({ ...capacity, pages: 200, slots: 40, requests: 40 });
    const { sequence, reply } = add(jobOf(fresh(length)));
    while (reply.length === 0) {
      while (open.size < 60) add(jobOf(fresh(shortLength), { maxTokens: 1 }));
      tick();
    }
    const own = prefillsOf(settled).map(
      ({ pass, runs }) => pass.chunks[runs.findIndex((it) => it.sequence === sequence)],
    );
    // Its turn is the first, since it came first.
    for (const { ids } of own.slice(0, -1)) expect(ids.length).toBeGreaterThanOrEqual(capacity.rows.shared / 2);
    expect(prefillsOf(settled).every(({ runs }) => runs.length > 1)).toBe(true);
  });
  fc.assert(property, { seed: 1, numRuns: 40 });
}, 300_000);

test.each([
  ["one request's choices", (group) => ({ group }), {}],
  ["one client's burst", () => ({ cacheScope: "busy" }), { cacheScope: "quiet" }],
  ["a client with many scopes", () => ({ client: "busy", cacheScope: `${prompts}` }), { client: "quiet" }],
])(
  "a newcomer gets a slot at once from %s, and no reply suffers",
  (_, busyParty, party) => {
    const property = fc.property(
      capacities,
      between(2, 8),
      between(0, 12),
      between(1, 150),
      (capacity, requests, excess, length) => {
        const { add, tick, finish, settled, scheduler } = simulation({ ...capacity, pages: 200, slots: 8, requests });
        const group = {};
        const options = () => ({ ...busyParty(group), maxTokens: 150 });
        const busy = Array.from({ length: requests + excess }, () => add(jobOf(fresh(5), options())));
        while (scheduler.load.running < requests) tick();
        const newcomer = add(jobOf(fresh(length), party));
        settled.length = 0;
        while (newcomer.runs.size === 0) tick();
        expect(settled.length).toBeLessThanOrEqual(3);
        finish();
        for (const { sequence, reply } of [...busy, newcomer]) expect(reply).toEqual(plainReply(sequence.job));
        expect(busy[0].runs.size, "the oldest gave way").toBe(1);
        expect(busy.filter(({ runs }) => runs.size > 1)).toHaveLength(1);
      },
    );
    fc.assert(property, { seed: 1, numRuns: 30 });
  },
  300_000,
);

test("a request with many choices gives up pages too", () => {
  const { add, tick, finish } = simulation({ ...ROOMY, pages: 16, hasPrefixCache: false });
  const group = {};
  const busy = Array.from({ length: 6 }, () => add(jobOf(fresh(130), { group, maxTokens: 50 })));
  while (busy[3].reply.length === 0) tick();
  const newcomer = add(jobOf(fresh(130), { maxTokens: 1 }));
  while (newcomer.reply.length === 0) tick();
  expect(busy[0].reply.length).toBeLessThan(50);
  finish();
});

test("with one slot, clients take turns, and so do a client's requests", () => {
  const { add, finish, settled } = simulation({ ...ROOMY, requests: 1 });
  const groups = { A: {}, a: {}, B: {}, C: {} };
  const names = new Map();
  for (const name of "AAAaaBBC") {
    names.set(add(jobOf(fresh(5), { cacheScope: name.toUpperCase(), group: groups[name] })).sequence, name);
  }
  finish();
  expect(
    prefillsOf(settled)
      .map(({ runs }) => names.get(runs[0].sequence))
      .join(""),
  ).toBe("ABCaBAaA");
});

test("a client gets no more turns for having more scopes", () => {
  const { add, finish, settled } = simulation({ ...ROOMY, requests: 1 });
  for (const name of ["a1", "a1", "a2", "a3", "b1", "b1", "b1"])
    add(jobOf(fresh(5), { client: name[0], cacheScope: name }));
  finish();
  const order = prefillsOf(settled).map(({ runs }) => runs[0].sequence.scope);
  expect(order).toEqual(["a1", "b1", "a2", "b1", "a3", "b1", "a1"]);
});

test("separate requests of one client keep their order, and never take each other's slots", () => {
  const { add, finish, settled } = simulation({ ...ROOMY, requests: 3 });
  const calls = Array.from({ length: 12 }, (_, n) => add(jobOf(fresh(100), { maxTokens: 10 + 7 * (n % 5) })));
  finish();
  const admitted = new Set(prefillsOf(settled).flatMap(({ runs }) => runs));
  expect([...admitted].map(({ sequence }) => sequence)).toEqual(calls.map(({ sequence }) => sequence));
});

test("short requests pass a long one that waits for pages, and do not delay it", () => {
  function ticksUntilSecond(hasShorts) {
    const { add, tick, finish } = simulation({ ...ROOMY, pages: 20, drafts: 0, hasPrefixCache: false }, 1);
    const first = add(jobOf(fresh(500), { maxTokens: 30 }));
    const second = add(jobOf(fresh(1100)));
    while (first.reply.length < 5) tick();
    const shorts = Array.from({ length: hasShorts ? 4 : 0 }, () => add(jobOf(fresh(10), { maxTokens: 200 })));
    while (first.reply.length < 30) tick();
    for (const { reply } of shorts) expect(reply.length).toBeGreaterThan(20);
    let ticks = 0;
    for (; second.runs.size === 0; ticks++) tick();
    finish();
    return ticks;
  }
  // A step of the short ones may come first.
  expect(ticksUntilSecond(true)).toBeLessThanOrEqual(ticksUntilSecond(false) + 1);
});

test("every request ends, though later ones of any size and party never stop coming", () => {
  const arrivals = fc.record({
    party: fc.oneof(parties, fc.constant("newcomer")),
    length: fc.oneof(between(1, 15), between(1, 400)),
    maxTokens: between(1, 12),
  });
  const property = fc.property(
    capacities,
    fc.record({ pages: between(7, 30), requests: between(1, 6) }),
    fc.array(arrivals, { minLength: 1, maxLength: 6 }),
    fc.array(arrivals, { minLength: 1, maxLength: 6 }),
    (capacity, memory, early, endless) => {
      const { add, tick, open } = simulation({ ...capacity, ...memory, slots: memory.requests + 1 });
      function arrive({ party, length, maxTokens }) {
        return add(
          jobOf(fresh(length), { ...(party === "newcomer" ? { cacheScope: `${prompts}` } : party), maxTokens }),
        );
      }
      const calls = early.map(arrive);
      let later = 0;
      while (calls.some(({ sequence }) => open.has(sequence))) {
        while (open.size < 16) arrive(endless[later++ % endless.length]);
        tick();
        if (later > 2 * MOST_OVERTAKES * early.length + 100) expect.fail("an early request is starved");
      }
      for (const { sequence, reply } of calls) expect(reply).toEqual(plainReply(sequence.job));
    },
  );
  fc.assert(property, { seed: 1, numRuns: 300 });
}, 300_000);

test.each([
  ["the replies of one request", (model, request) => model.streamSeveral(request, 3)],
  [
    "requests with one signal",
    (model, request, { signal }) => [1, 2, 3].map(() => model.stream({ ...request, signal })),
  ],
  ["requests of one scope", (model, request) => [1, 2, 3].map(() => model.stream({ ...request, cacheScope: "busy" }))],
])(
  "%s make room for another request, and go on unchanged",
  async (_, ask) => {
    using model = await loadModel(QWEN_CHAT, { device: cpu, maxContext: 128, maxRequests: 2 });
    const [{ ids, greedy }] = CHATS;
    const streams = ask(model, { ids, temperature: 0, maxTokens: 40 }, new AbortController());
    const finished = [];
    const replies = streams.map(async (stream) => {
      for await (const _ of stream);
      finished.push(stream);
      return (await stream.reply).ids;
    });
    while (model.load.running < 2) await setImmediate();
    await model.generate({ ids: [9], maxTokens: 1 });
    expect(finished).toHaveLength(0);
    expect(await Promise.all(replies)).toEqual(Array(3).fill(greedy.slice(0, 40)));
  },
  120_000,
);
