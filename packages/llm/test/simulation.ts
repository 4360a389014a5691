import fc from "fast-check";
import { expect } from "vitest";
import { type Planned, Scheduler } from "../dist/engine/Scheduler.js";
import { Sequence } from "../dist/engine/Sequence.js";
import { GREEDY } from "./passes.ts";
import { simulatedDevice } from "./simulatedDevice.ts";

export const ROOMY = {
  pages: 200,
  slots: 12,
  drafts: 3,
  requests: 8,
  isRecurrent: true,
  hasPrefixCache: true,
  rows: { shared: 128, alone: 512 },
};

export const between = (min, max) => fc.integer({ min, max });
export const text = (seed, length) => Array.from({ length }, (_, i) => 50 + ((seed * (i + 1)) % 7));
export const jobOf = (prompt, more = {}) => ({
  prompt,
  maxTokens: 20,
  endTokens: new Set(),
  sampling: GREEDY,
  ...more,
});

/** Drives a scheduler as the engine does, with passes queued ahead of their results. */
export function simulation(sizes, mostQueued = 2) {
  const { choosesDepth = false, hasDraftHead = true } = sizes;
  const drafts = choosesDepth ? 7 : sizes.drafts;
  const capacity = { ...sizes, drafts, choosesDepth, hasDraftHead: hasDraftHead && drafts > 0 };
  const scheduler = new Scheduler(capacity);
  const device = simulatedDevice(capacity);
  const queued = [];
  const passes = [];
  /** The calls that have not ended, by sequence. */
  const open = new Map();
  /** The passes that are settled, with their runs. */
  const settled = [];
  let awaitsMasks: Planned | undefined;

  function add(job, stopAfter = Infinity) {
    const reply = [];
    const scores = [];
    const sequence = new Sequence(job, ({ tokens, promptLogprobs }) => {
      if (promptLogprobs) scores.push(promptLogprobs);
      const kept = tokens.slice(0, stopAfter - reply.length);
      return reply.push(...kept) === stopAfter ? kept.length : undefined;
    });
    const call = { sequence, reply, scores, runs: new Set() };
    scheduler.add(sequence);
    open.set(sequence, call);
    return call;
  }

  function queue(planned) {
    queued.push([planned, device.run(planned.pass, (draftsAt) => scheduler.masksOf(planned, draftsAt))]);
  }

  function tick() {
    while (!awaitsMasks && queued.length < mostQueued) {
      const planned = scheduler.next();
      if (!planned) break;
      passes.push(planned.pass);
      for (const run of planned.runs) open.get(run.sequence).runs.add(run);
      if (planned.pass.isMasked) awaitsMasks = planned;
      else queue(planned);
    }
    if (open.size > 0 && queued.length === 0 && !awaitsMasks) expect.fail("sequences wait, and nothing runs");
    if (queued.length > 0) {
      settled.push(queued[0][0]);
      for (const ended of scheduler.settle(...queued.shift())) {
        if (ended.failure) throw ended.failure.error;
        open.delete(ended);
      }
    }
    if (!awaitsMasks || queued.length > 0) return;
    queue(awaitsMasks);
    awaitsMasks = undefined;
  }

  function finish() {
    for (let ticks = 0; open.size + queued.length > 0 || awaitsMasks; tick()) {
      if (ticks++ > 20_000) expect.fail("the work never ends");
    }
    expect(scheduler.load).toEqual({ running: 0, waiting: 0, pages: 0, slots: 0 });
  }

  function abort(sequence) {
    scheduler.remove(sequence);
    return open.delete(sequence);
  }

  return { add, tick, finish, abort, passes, settled, open, scheduler };
}
