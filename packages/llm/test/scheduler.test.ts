import fc from "fast-check";
import { expect, test } from "vitest";
import { Scheduler } from "../dist/engine/Scheduler.js";
import { Sequence } from "../dist/engine/Sequence.js";
import { GREEDY } from "./passes.ts";
import { plainReply, simulatedDevice } from "./simulatedDevice.ts";

const LONGEST = 500;
const ROOMY = {
  ...{ pages: 200, slots: 12, drafts: 3, requests: 8, isRecurrent: true, hasPrefixCache: true },
  rows: { shared: 128, alone: 512, scored: 128 },
};

const text = (seed, length) => Array.from({ length }, (_, i) => 50 + ((seed * (i + 1)) % 7));
const jobOf = (prompt, more = {}) => ({ prompt, maxTokens: 20, endTokens: new Set(), sampling: GREEDY, ...more });

/** Drives a scheduler as the engine does, with passes queued ahead of their results. */
function simulation(capacity, mostQueued = 2) {
  const [scheduler, run] = [new Scheduler(capacity), simulatedDevice(capacity)];
  const [queued, passes, open] = [[], [], new Set()];
  function add(job, stopAfter = Infinity) {
    const reply = [];
    const sequence = new Sequence(job, ({ tokens }) => {
      const kept = tokens.slice(0, stopAfter - reply.length);
      return reply.push(...kept) === stopAfter ? kept.length : undefined;
    });
    scheduler.add(sequence);
    open.add(sequence);
    return { sequence, reply };
  }
  function tick() {
    while (queued.length < mostQueued) {
      const planned = scheduler.next();
      if (!planned) break;
      passes.push(planned.pass);
      queued.push([planned, { tokens: run(planned.pass) }]);
    }
    if (open.size > 0) expect(queued.length, "sequences wait, and nothing runs").toBeGreaterThan(0);
    for (const ended of queued.length > 0 ? scheduler.settle(...queued.shift()) : []) open.delete(ended);
  }
  function finish() {
    for (let ticks = 0; open.size + queued.length > 0; tick()) expect(ticks++).toBeLessThan(20_000);
    expect(scheduler.load).toEqual({ running: 0, waiting: 0, pages: 0, slots: 0 });
  }
  const abort = (sequence) => open.delete(sequence) && scheduler.remove(sequence);
  return { add, tick, finish, abort, passes };
}

const between = (min, max) => fc.integer({ min, max });
const nearPageEnd = fc.oneof(between(1, 200), fc.constantFrom(63, 64, 65, 127, 128, 129));

const capacities = fc
  .record({
    ...{
      pages: fc.oneof(between(8, 11), between(8, 40)),
      slots: between(1, 8),
      drafts: between(0, 7),
      requests: between(1, 8),
    },
    ...{ isRecurrent: fc.boolean(), hasPrefixCache: fc.constantFrom(true, true, false) },
    rows: fc.record({ shared: between(20, 150), alone: between(150, 600), scored: between(20, 150) }),
  })
  .map((it) => ({ ...it, requests: Math.min(it.requests, it.slots) }));

const arrivals = fc.record({
  ...{ wait: between(0, 30), seed: between(1, 3), length: nearPageEnd, maxTokens: nearPageEnd },
  // A prompt goes on from an earlier one and its reply, less some tokens.
  follows: fc.option(fc.record({ which: fc.nat(), dropped: fc.oneof(fc.constant(0), between(0, 100)) })),
  marks: fc.array(between(1, 300), { maxLength: 2 }),
  ends: fc.uniqueArray(between(0, 200), { maxLength: 10 }),
  stopAfter: fc.option(between(1, 100), { nil: Infinity, freq: 2 }),
  aborts: fc.option(fc.nat(), { freq: 2 }),
});

test("under random arrivals, aborts and scarce memory, replies are right and all memory comes back", () => {
  const met = { hits: 0, tails: 0, resumptions: 0, aborts: 0 };
  const property = fc.property(
    capacities,
    between(1, 3),
    fc.array(arrivals, { minLength: 4, maxLength: 14 }),
    (capacity, mostQueued, events) => {
      const { add, tick, finish, abort, passes } = simulation(capacity, mostQueued);
      const calls = [];
      for (const { wait, seed, length, follows, marks, ends, stopAfter, aborts, ...rest } of events) {
        const earlier = (follows && calls[follows.which % calls.length]?.sequence.tokens) || [];
        const kept = earlier.slice(0, Math.max(earlier.length - follows?.dropped, 0));
        const prompt = [...kept, ...text(seed, length)].slice(0, LONGEST - 1);
        const maxTokens = Math.min(rest.maxTokens, LONGEST - prompt.length);
        const job = jobOf(prompt, {
          maxTokens,
          endTokens: new Set(ends),
          marks: marks.filter((it) => it <= prompt.length),
        });
        calls.push({ ...add(job, stopAfter), want: plainReply(job).slice(0, stopAfter) });
        for (let i = 0; i < wait; i++) tick();
        const victim = aborts === null ? undefined : calls[aborts % calls.length];
        if (victim && abort(victim.sequence) !== false) {
          victim.want = victim.want.slice(0, victim.reply.length);
          met.aborts++;
        }
      }
      finish();
      for (const { reply, want } of calls) expect(reply).toEqual(want);
      const starts = passes.flatMap((it) => it.starts ?? []);
      met.hits += calls.filter(({ sequence }) => sequence.cachedTokens > 0).length;
      met.tails += starts.filter(({ copy }) => copy).length;
      met.resumptions += starts.length - calls.filter(({ sequence }) => sequence.cachedTokens >= 0).length;
    },
  );
  fc.assert(property, { seed: 1, numRuns: 600 });
  for (const [what, count] of Object.entries(met)) expect(count, what).toBeGreaterThan(20);
}, 300_000);

test("a long prompt goes in chunks, with a step for the others after each", () => {
  const { add, tick, finish, passes } = simulation(ROOMY, 1);
  add(jobOf(text(1, 10), { maxTokens: 100 }));
  tick();
  add(jobOf(text(2, 400)));
  finish();
  const sizes = passes.slice(1, 9).map(({ chunks }) => chunks?.[0].ids.length ?? "step");
  expect(sizes).toEqual(["step", 128, "step", 128, "step", 128, "step", 16]);
});

test.each([true, false])(
  "requests that come together compute their system prompt once (recurrent: %s)",
  (isRecurrent) => {
    const { add, finish } = simulation({ ...ROOMY, isRecurrent });
    const calls = [1, 2, 3].map((seed) => add(jobOf([...text(4, 300), seed, ...text(seed, 100)], { marks: [300] })));
    finish();
    expect(calls.map(({ sequence }) => sequence.cachedTokens)).toEqual([0, 256, 256]);
  },
);

test("where prompts part with no mark, the second leaves a state there for the third", () => {
  const { add, finish } = simulation(ROOMY);
  const cached = [1, 2, 3].map((seed) => {
    const { sequence } = add(jobOf([...text(4, 300), seed, ...text(seed, 100)]));
    finish();
    return sequence.cachedTokens;
  });
  expect(cached).toEqual([0, 0, 256]);
});

test("a prompt that goes on from a whole reply recomputes one token of it", () => {
  const { add, finish } = simulation(ROOMY);
  const { tokens } = add(jobOf(text(1, 100), { maxTokens: 200 })).sequence;
  finish();
  const { sequence } = add(jobOf([...tokens, 1, 2]));
  finish();
  expect(sequence.cachedTokens).toBe(299);
});

test.each([true, false])("prefixes are shared within a scope, and never across (recurrent: %s)", (isRecurrent) => {
  const { add, finish, passes } = simulation({ ...ROOMY, isRecurrent });
  const ask = (cacheScope) => add(jobOf(text(1, 200), { cacheScope })).sequence;
  // Nor does a request wait for what another scope is about to cache, which its timing would show.
  const together = [ask("alice"), ask("bob")];
  finish();
  expect(passes[0].chunks).toHaveLength(2);
  const later = [undefined, "alice ", "bob", ""].map((scope) => {
    const sequence = ask(scope);
    finish();
    return sequence;
  });
  expect([...together, ...later].map(({ cachedTokens }) => cachedTokens)).toEqual([0, 0, 0, 0, 192, 192]);
});
