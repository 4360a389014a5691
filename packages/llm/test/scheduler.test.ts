import fc from "fast-check";
import { expect, test } from "vitest";
import { grammarOf, scatteredGrammar } from "./grammars.ts";
import { plainPromptLogprobs, plainReply } from "./simulatedDevice.ts";
import { between, jobOf, ROOMY, simulation, text } from "./simulation.ts";

const LONGEST = 500;
const nearPageEnd = fc.oneof(between(1, 200), fc.constantFrom(63, 64, 65, 127, 128, 129));

const sometimes = (arbitrary) => fc.oneof({ arbitrary, weight: 1 }, { arbitrary: fc.constant(undefined), weight: 3 });

const capacities = fc
  .record({
    pages: fc.oneof(between(8, 11), between(8, 40)),
    slots: between(1, 8),
    drafts: between(0, 7),
    choosesDepth: fc.boolean(),
    hasDraftHead: fc.constantFrom(true, true, false),
    requests: between(1, 8),
    isRecurrent: fc.constantFrom(true, true, false),
    hasPrefixCache: fc.constantFrom(true, true, false),
    rows: fc.record({ shared: between(20, 150), alone: between(150, 600) }),
  })
  .map((it) => ({ ...it, requests: Math.min(it.requests, it.slots) }));

const GROUPS = [{}, {}];

const arrivals = fc.record({
  wait: fc.oneof(between(0, 2), between(0, 50)),
  seed: between(1, 3),
  length: nearPageEnd,
  maxTokens: fc.oneof({ arbitrary: nearPageEnd, weight: 9 }, { arbitrary: fc.constant(0), weight: 1 }),
  // A prompt goes on from an earlier one and its reply, less some tokens.
  follows: fc.option(fc.record({ which: fc.nat(), dropped: fc.oneof(fc.constant(0), between(0, 100)) })),
  points: fc.array(between(1, 300), { maxLength: 2 }),
  ends: fc.uniqueArray(between(0, 200), { maxLength: 10 }),
  stopAfter: fc.option(between(1, 100), { nil: Infinity, freq: 2 }),
  aborts: fc.option(fc.nat(), { freq: 2 }),
  options: fc.record({
    cacheScope: sometimes(fc.constant("other")),
    group: fc.constantFrom(undefined, ...GROUPS),
    minTokens: sometimes(between(1, 80)),
    grammar: sometimes(between(2, 9).map(scatteredGrammar)),
    promptLogprobs: sometimes(fc.constant(0)),
  }),
});

test("under random arrivals, aborts and scarce memory, replies are right and all memory comes back", () => {
  const met = {
    hits: 0,
    tails: 0,
    resumptions: 0,
    aborts: 0,
    maskedResumptions: 0,
    scoresInChunks: 0,
    scoresAlone: 0,
    mixed: 0,
    maskedMixed: 0,
    depthChanges: 0,
    repeats: 0,
  };
  const property = fc.property(
    capacities,
    between(1, 3),
    fc.array(arrivals, { minLength: 4, maxLength: 14 }),
    (capacity, mostQueued, events) => {
      const { add, tick, finish, abort, passes } = simulation(capacity, mostQueued);
      const calls = [];
      for (const { wait, seed, length, follows, points, ends, stopAfter, aborts, options, maxTokens } of events) {
        const earlier = (follows && calls[follows.which % calls.length]?.sequence.tokens) || [];
        const kept = earlier.slice(0, Math.max(earlier.length - follows?.dropped, 0));
        const prompt = [...kept, ...text(seed, length)].slice(0, LONGEST - 1);
        const job = jobOf(prompt, {
          ...options,
          maxTokens: Math.min(maxTokens, LONGEST - prompt.length),
          endTokens: new Set(ends),
          snapshotPoints: points.filter((it) => it <= prompt.length),
        });
        calls.push({ ...add(job, stopAfter), want: plainReply(job).slice(0, stopAfter) });
        for (let i = 0; i < wait; i++) tick();
        const victim = aborts === null ? undefined : calls[aborts % calls.length];
        if (victim && abort(victim.sequence)) {
          Object.assign(victim, { want: victim.want.slice(0, victim.reply.length), isAborted: true });
          met.aborts++;
        }
      }
      finish();
      for (const { reply, want, scores, isAborted, sequence } of calls) {
        const { prompt, promptLogprobs, maxTokens } = sequence.job;
        expect(reply).toEqual(want);
        if (isAborted) continue;
        expect(scores).toEqual(promptLogprobs === undefined ? [] : [plainPromptLogprobs(prompt)]);
        met.scoresAlone += Number(scores.length > 0 && maxTokens === 0);
      }
      const prefills = passes.filter(({ kind }) => kind === "prefill");
      const starts = prefills.flatMap((it) => it.starts);
      const mixed = prefills.filter(({ rows }) => rows.length > 0);
      met.mixed += mixed.length;
      met.maskedMixed += mixed.filter(({ isMasked }) => isMasked).length;
      met.depthChanges += passes.filter(({ depth }, i) => capacity.hasDraftHead && depth > passes[i - 1]?.depth).length;
      met.repeats += passes.filter(({ drafts }) => drafts?.length > 0).length;
      met.hits += calls.filter(({ sequence }) => sequence.cachedTokens > 0).length;
      met.tails += starts.filter(({ copy }) => copy).length;
      met.resumptions += starts.length - calls.filter(({ sequence }) => sequence.cachedTokens >= 0).length;
      met.maskedResumptions += calls.filter((it) => it.sequence.job.grammar && it.runs.size > 1).length;
      met.scoresInChunks += prefills
        .flatMap((it) => it.chunks)
        .filter((it) => it.first && it.promptLogprobs === 0).length;
    },
  );
  fc.assert(property, { seed: 1, numRuns: 1200 });
  for (const [what, count] of Object.entries(met)) expect(count, what).toBeGreaterThan(20);
}, 300_000);

test("a pass is masked only while a sequence in it needs a mask", () => {
  const { add, finish, passes } = simulation({ ...ROOMY, drafts: 0 }, 1);
  add(jobOf(text(1, 10), { maxTokens: 6, minTokens: 3, endTokens: new Set([99]) }));
  add(jobOf(text(2, 10), { maxTokens: 6, minTokens: 6 }));
  finish();
  expect(passes.map(({ isMasked }) => isMasked)).toEqual([true, true, true, false, false, false]);
});

test("a grammar that allows nothing but the end overrules minTokens", () => {
  const { add, finish } = simulation(ROOMY);
  const grammar = grammarOf((reply, token) => token === (reply.length < 2 ? 5 : 7));
  const { reply } = add(jobOf(text(1, 10), { grammar, minTokens: 10, endTokens: new Set([7]) }));
  finish();
  expect(reply).toEqual([5, 5, 7]);
});

test("a long prompt goes in chunks, and the replies go on in each of its passes", () => {
  const { add, tick, finish, passes } = simulation(ROOMY, 1);
  add(jobOf(text(1, 10), { maxTokens: 100 }));
  tick();
  add(jobOf(text(2, 400)));
  finish();
  const sizes = passes.slice(1, 6).map(({ rows, chunks }) => `${rows.length} + ${chunks?.[0].ids.length ?? 0}`);
  // A reply's four rows count towards the 128.
  expect(sizes).toEqual(["1 + 124", "1 + 124", "1 + 124", "1 + 28", "2 + 0"]);
});

test.each([true, false])(
  "requests that come together compute their system prompt once (recurrent: %s)",
  (isRecurrent) => {
    const { add, finish } = simulation({ ...ROOMY, isRecurrent });
    const calls = [1, 2, 3].map((seed) =>
      add(jobOf([...text(4, 300), seed, ...text(seed, 100)], { snapshotPoints: [300] })),
    );
    finish();
    expect(calls.map(({ sequence }) => sequence.cachedTokens)).toEqual([0, 256, 256]);
  },
);

test("where prompts part with no snapshot point, the second leaves a state there for the third", () => {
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
