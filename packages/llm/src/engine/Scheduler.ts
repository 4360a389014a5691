import { Admission, type Run } from "./Admission.ts";
import type { Load } from "./Engine.ts";
import type { Capacity } from "./fitCapacity.ts";
import type { DraftsAt, Pass, PassOutput, Prefill, WriteMasks } from "./Pass.ts";
import { isDecoding, planPrefill } from "./planPrefill.ts";
import type { Sequence } from "./Sequence.ts";

export interface Planned {
  readonly pass: Pass;
  /** The run of each of the pass's rows or chunks. */
  readonly runs: readonly Run[];
}

/** The runs that get tokens from a pass, in the order of their logits. */
function sampledRuns({ pass, runs }: Planned): readonly Run[] {
  return pass.kind === "step" ? runs : runs.filter((_, n) => pass.chunks[n].firstRow);
}

/** Decides each pass, before the tokens of the one before it are known. Prefills and steps take turns. */
export class Scheduler {
  readonly #admission: Admission;
  readonly #capacity: Capacity;
  #lastKind: Pass["kind"] | undefined;
  /** No prefill is queued behind another, so a request that arrives now is at most in the second chunk to end. */
  #isPrefilling = false;

  constructor(capacity: Capacity) {
    this.#capacity = capacity;
    this.#admission = new Admission(capacity);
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
    const planned = this.#lastKind === "step" ? (this.#prefill() ?? this.#step()) : (this.#step() ?? this.#prefill());
    this.#lastKind = planned?.pass.kind;
    for (const run of planned ? sampledRuns(planned) : []) run.inFlight++;
    return planned;
  }

  /** The token masks of a pass. For a step, every earlier pass must be settled by the time that they are written. */
  masksOf(planned: Planned, draftsAt?: DraftsAt): WriteMasks {
    const width = this.#widthOf(planned.pass);
    return (maskAt) => {
      for (const [n, run] of sampledRuns(planned).entries()) {
        if (!this.#isRunning(run)) continue;
        run.sequence.fillMasks(draftsAt?.(run.lease.slot) ?? [], (t) => maskAt(n * width + t));
      }
    };
  }

  /** Takes the passes' outputs in their order. Gives the sequences that ended. */
  settle(planned: Planned, output: PassOutput): Sequence[] {
    const { pass, runs } = planned;
    const ended = pass.kind === "prefill" ? this.#settlePrompts(pass, runs, output) : [];
    const width = this.#widthOf(pass);
    for (const [n, run] of sampledRuns(planned).entries()) {
      run.inFlight--;
      if (this.#isRunning(run) && this.#addTokens(run, output, n * width, width)) ended.push(run.sequence);
    }
    return ended;
  }

  #isRunning(run: Run): boolean {
    return this.#admission.running.includes(run);
  }

  /** How many tokens a pass can give one sequence. */
  #widthOf({ kind }: Pass): number {
    return kind === "step" ? this.#capacity.drafts + 1 : 1;
  }

  #prefill(): Planned | undefined {
    if (this.#isPrefilling) return undefined;
    const planned = planPrefill(this.#admission, this.#capacity.rows);
    this.#isPrefilling = planned !== undefined;
    return planned;
  }

  #step(): Planned | undefined {
    const { drafts } = this.#capacity;
    const runs: Run[] = [];
    // Growing may take runs off the end of this list.
    for (const run of this.#admission.running) {
      const { tokens, limit } = run.sequence;
      if (!isDecoding(run) || tokens.length + run.inFlight >= limit) continue;
      // Every pass may accept all its drafts, and the next drafts go behind them.
      const reach = Math.min(tokens.length + (drafts + 1) * (run.inFlight + 1), limit) + drafts;
      if (this.#admission.grow(run, reach)) runs.push(run);
    }
    if (runs.length === 0) return undefined;
    const rows = runs.map(({ sequence, lease }) => sequence.rowIn(lease));
    return { pass: { kind: "step", rows, isMasked: runs.some(({ sequence }) => sequence.isMasked) }, runs };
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

  /** Whether the sequence ended with them. */
  #addTokens({ sequence }: Run, { tokens, logprobAt }: PassOutput, first: number, width: number): boolean {
    const sampled = Array.from({ length: width }, (_, t) => tokens[first + t]).filter((it) => it >= 0);
    const top = sequence.job.logprobs;
    const logprobs = logprobAt && top !== undefined ? sampled.map((_, t) => logprobAt(first + t, top)) : undefined;
    const { kept, hasEnded } = sequence.add(sampled, logprobs);
    const isStateIntact = kept === sampled.length && sequence.hasEndedOnDevice;
    if (hasEnded) this.#admission.remove(sequence, isStateIntact ? kept : undefined);
    return hasEnded;
  }
}
