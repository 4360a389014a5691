import { Admission, type Run } from "./Admission.ts";
import { DepthChooser, type Outcome } from "./DepthChooser.ts";
import type { Load } from "./Engine.ts";
import type { Capacity } from "./fitCapacity.ts";
import type { DraftsAt, Pass, PassOutput, Prefill, WriteMasks } from "./Pass.ts";
import { isDecoding, planPrefill } from "./planPrefill.ts";
import type { Sequence } from "./Sequence.ts";
import { STEP_COSTS, type StepCosts } from "./StepTimes.ts";

/** A run that gets tokens from a pass. */
interface Sampled {
  readonly run: Run;
  /** Its rows of logits, and of tokens. */
  readonly first: number;
  readonly width: number;
  /** How many of the drafts in those rows were made for it. Any others are left over, or filling. */
  readonly offered: number;
}

export interface Planned {
  readonly pass: Pass;
  /** The run of each of the pass's chunks. */
  readonly runs: readonly Run[];
  /** The decoding runs, and then those whose prompts end. */
  readonly sampled: readonly Sampled[];
}

/** Decides each pass, before the tokens of the one before it are known. Replies go on in every pass. */
export class Scheduler {
  readonly #admission: Admission;
  readonly #capacity: Capacity;
  readonly #depths: DepthChooser;
  /**
   * Nothing is queued behind a prefill. So a request that arrives now is at most in the second chunk to end, and the
   * weights are not read for a step alone while prompts wait.
   */
  #isPrefilling = false;

  constructor(capacity: Capacity, costs: StepCosts = STEP_COSTS.cuda) {
    this.#capacity = capacity;
    this.#admission = new Admission(capacity);
    this.#depths = new DepthChooser(capacity, costs);
  }

  get load(): Load {
    return this.#admission.load;
  }

  add(sequence: Sequence): void {
    this.#admission.add(sequence);
  }

  /** Frees its memory at once. Passes that are under way give it nothing more. */
  remove(sequence: Sequence): void {
    this.#admission.remove(sequence);
  }

  /** Undefined if there is no work until a pass is settled or a sequence is added. */
  next(): Planned | undefined {
    if (this.#isPrefilling) return undefined;
    const grown = this.#growReplies();
    const depth = this.#chooseDepth(grown);
    const prompts = planPrefill(this.#admission, this.#capacity.rows, grown.length * (depth + 1));
    // A prompt may have taken a reply's memory.
    const decoding = grown.filter((run) => this.#isRunning(run));
    if (!prompts && decoding.length === 0) return undefined;
    this.#isPrefilling = prompts !== undefined;

    const runs = prompts?.runs ?? [];
    const repeats = decoding.map((run) => this.#repeatedDrafts(run, depth));
    const sampled = this.#sample(decoding, runs.filter(isDecoding), depth, repeats);
    const filled = (drafts: number[]): number[] => (drafts.length > 0 ? drafts : Array(depth).fill(0));
    const step = {
      rows: decoding.map(({ sequence, lease }) => sequence.rowIn(lease)),
      depth,
      drafts: this.#capacity.hasDraftHead ? undefined : repeats.flatMap(filled),
      isMasked: sampled.some(({ run }) => run.sequence.isMasked),
    };
    const pass: Pass = prompts ? { kind: "prefill", ...step, ...prompts.work } : { kind: "step", ...step };
    return { pass, runs, sampled };
  }

  /** The token masks of a pass. Every earlier pass must be settled by the time that they are written. */
  masksOf({ sampled }: Planned, draftsAt: DraftsAt): WriteMasks {
    return (maskAt) => {
      for (const { run, first, width } of sampled.filter((it) => this.#isRunning(it.run))) {
        run.sequence.fillMasks(width > 1 ? draftsAt(run.lease.slot) : [], (t) => maskAt(first + t));
      }
    };
  }

  /** Takes the passes' outputs in their order. Gives the sequences that ended. */
  settle({ pass, runs, sampled }: Planned, output: PassOutput): Sequence[] {
    const ended = pass.kind === "prefill" ? this.#settlePrompts(pass, runs, output) : [];
    const outcomes: Outcome[] = [];
    for (const it of sampled) {
      const { run, offered } = it;
      run.underWay.shift();
      if (!this.#isRunning(run)) continue;
      const { kept, hasEnded } = this.#addTokens(it, output);
      if (hasEnded) ended.push(run.sequence);
      else outcomes.push({ offered, accepted: kept - 1 });
    }
    this.#depths.learn(pass.rows.length, pass.depth, outcomes, output.milliseconds);
    return ended;
  }

  #isRunning(run: Run): boolean {
    return this.#admission.running.includes(run);
  }

  /** The runs whose replies go on, each with the pages for one more pass. */
  #growReplies(): Run[] {
    const { drafts } = this.#capacity;
    const runs: Run[] = [];
    // Growing may take runs off the end of this list.
    for (const run of this.#admission.running) {
      const { tokens, limit } = run.sequence;
      const inFlight = run.underWay.length;
      if (!isDecoding(run) || tokens.length + inFlight >= limit) continue;
      // Every pass may accept all its drafts, and the next drafts go behind them.
      const reach = Math.min(tokens.length + (drafts + 1) * (inFlight + 1), limit) + drafts;
      if (this.#admission.grow(run, reach)) runs.push(run);
    }
    return runs;
  }

  #repeatedDrafts({ sequence, underWay }: Run, depth: number): number[] {
    const { hasDraftHead, drafts } = this.#capacity;
    return hasDraftHead || drafts === 0 ? [] : sequence.repeats.drafts(depth, underWay);
  }

  #chooseDepth(decoding: readonly Run[]): number {
    // Even a pass without replies makes drafts, for the prompts that end in it.
    const count = Math.max(decoding.length, 1);
    if (this.#capacity.hasDraftHead) return this.#depths.choose(count, count);
    return this.#depths.choose(count, decoding.filter((run) => this.#repeatedDrafts(run, 1).length > 0).length);
  }

  /** Notes that a pass gives these runs tokens, and lays out their rows. */
  #sample(decoding: readonly Run[], starting: readonly Run[], depth: number, repeats: readonly number[][]): Sampled[] {
    let first = 0;
    return [...decoding, ...starting].map((run, n) => {
      const width = n < decoding.length ? depth + 1 : 1;
      const drafts = repeats[n] ?? [];
      const offered = this.#capacity.hasDraftHead ? Math.min(run.drafted, width - 1) : drafts.length;
      run.underWay.push(drafts);
      run.drafted = depth;
      first += width;
      return { run, first: first - width, width, offered };
    });
  }

  /** Gives the sequences that ended with their prompts, since they want no reply or have failed. */
  #settlePrompts({ chunks }: Prefill, runs: readonly Run[], { promptLogprobs }: PassOutput): Sequence[] {
    this.#isPrefilling = false;
    const ended: Sequence[] = [];
    for (const [n, run] of runs.entries()) {
      const { sequence } = run;
      if (!this.#isRunning(run)) continue;
      sequence.addPromptLogprobs(chunks[n].first, promptLogprobs?.[n] ?? []);
      sequence.reportPrefilled(run.filled);
      if (!sequence.failure && (run.filled < run.length || isDecoding(run))) continue;
      sequence.add([]);
      this.#admission.remove(sequence);
      ended.push(sequence);
    }
    return ended;
  }

  #addTokens({ run, first, width, offered }: Sampled, { tokens, logprobAt }: PassOutput): ReturnType<Sequence["add"]> {
    const { sequence } = run;
    const sampled = Array.from({ length: width }, (_, t) => tokens[first + t]).filter((it) => it >= 0);
    const top = sequence.job.logprobs;
    const logprobs = logprobAt && top !== undefined ? sampled.map((_, t) => logprobAt(first + t, top)) : undefined;
    const added = sequence.add(sampled, logprobs, Math.max(offered, sampled.length - 1));
    const isStateIntact = added.kept === sampled.length && sequence.hasEndedOnDevice;
    if (added.hasEnded) this.#admission.remove(sequence, isStateIntact ? added.kept : undefined);
    return added;
  }
}
