import { type CacheSizes, PAGE_SIZE } from "../models/Cache.ts";
import type { Load } from "./Engine.ts";
import type { Made, Pass, PromptChunk, Start } from "./Pass.ts";
import { type Lease, MISS, PrefixCache } from "./PrefixCache.ts";
import { reusable, type Sequence } from "./Sequence.ts";

/** The pages hold the longest sequence and its drafts. */
export interface Capacity extends CacheSizes {
  readonly maxContext: number;
  /** The most sequences that run at once. */
  readonly requests: number;
  readonly isRecurrent: boolean;
  readonly hasPrefixCache: boolean;
  /** The most rows of a prefill: while others wait for their next token, while none does, and with every row's logits. */
  readonly rows: { readonly shared: number; readonly alone: number; readonly scored: number };
}

/** A sequence from its admission until it ends or is pre-empted. */
interface Run {
  readonly sequence: Sequence;
  readonly lease: Lease;
  /** The tokens to prefill, and how many of them the cache had or a pass has taken. */
  readonly length: number;
  filled: number;
  /** The lengths at which to keep the recurrent state, rising. */
  marks: number[];
  /** The passes under way that give it tokens. */
  inFlight: number;
}

export interface Planned {
  readonly pass: Pass;
  /** Those that get tokens, in the pass's order; or the one that is scored. */
  readonly runs: readonly Run[];
}

function sharedLength(a: readonly number[], b: readonly number[]): number {
  const first = a.findIndex((token, i) => token !== b[i]);
  return first < 0 ? a.length : first;
}

const isDecoding = ({ sequence, filled, length }: Run): boolean => filled === length && sequence.take !== undefined;

/**
 * Decides each pass, before the tokens of the one before it are known. Sequences are admitted in the order they came,
 * and only the youngest is pre-empted, so the oldest always advances. Prefills and steps take turns.
 */
export class Scheduler {
  readonly #cache: PrefixCache;
  readonly #capacity: Capacity;
  /** Both are oldest first, and every running sequence is older than every waiting one. */
  readonly #waiting: Sequence[] = [];
  readonly #running: Run[] = [];
  #lastKind: Pass["kind"] | undefined;

  constructor(capacity: Capacity) {
    this.#capacity = capacity;
    this.#cache = new PrefixCache(capacity.pages, capacity.slots, capacity.isRecurrent);
  }

  get load(): Load {
    const [{ pages, slots }, { spare }] = [this.#capacity, this.#cache];
    const shares = { pages: 1 - spare.pages / pages, slots: 1 - spare.slots / slots };
    return { running: this.#running.length, waiting: this.#waiting.length, ...shares };
  }

  add(sequence: Sequence): void {
    this.#waiting.push(sequence);
  }

  /** Frees its memory at once. Passes that are under way give it nothing more. */
  remove(sequence: Sequence): void {
    const run = this.#running.find((it) => it.sequence === sequence);
    if (run) this.#release(run);
    else if (this.#waiting.includes(sequence)) this.#waiting.splice(this.#waiting.indexOf(sequence), 1);
  }

  /** Nothing, if there is no work until a pass is settled or a sequence is added. */
  next(): Planned | undefined {
    const planned = this.#lastKind === "step" ? (this.#prefill() ?? this.#step()) : (this.#step() ?? this.#prefill());
    this.#lastKind = planned?.pass.kind;
    return planned;
  }

  /** Takes the passes' results in their order. Gives the sequences that ended. */
  settle({ pass, runs }: Planned, { tokens, logprobAt }: Made): Sequence[] {
    const width = pass.kind === "step" ? this.#capacity.drafts + 1 : 1;
    return runs.flatMap((run, n) => {
      const { sequence } = run;
      run.inFlight--;
      if (!this.#running.includes(run)) return [];
      if (pass.kind === "scoring") {
        if (run.filled < run.length || run.inFlight > 0) return [];
        this.#release(run);
        return [sequence];
      }
      const made = Array.from({ length: width }, (_, t) => tokens[n * width + t]).filter((it) => it >= 0);
      const top = sequence.job.logprobs;
      const logprobs = logprobAt && top !== undefined ? made.map((_, t) => logprobAt(n * width + t, top)) : undefined;
      const { kept, hasEnded } = sequence.add(made, logprobs);
      if (!hasEnded || !this.#running.includes(run)) return [];
      this.#release(run, kept === made.length && sequence.isHalted ? kept : undefined);
      return [sequence];
    });
  }

  #isCached({ take }: Sequence): boolean {
    return this.#capacity.hasPrefixCache && take !== undefined;
  }

  /** With `accepted`, its slot still has the state of its last step, of which that many tokens were kept. */
  #release(run: Run, accepted?: number): void {
    const { sequence, lease } = run;
    const { tokens } = sequence;
    const isCached = this.#isCached(sequence) && isDecoding(run);
    this.#running.splice(this.#running.indexOf(run), 1);
    if (isCached) this.#cache.publish(lease, sequence, tokens.length);
    this.#cache.release(lease, isCached && accepted ? { text: sequence, accepted } : undefined);
  }

  #step(): Planned | undefined {
    const { drafts } = this.#capacity;
    const runs: Run[] = [];
    for (const run of this.#running) {
      const { tokens, limit } = run.sequence;
      if (!isDecoding(run) || tokens.length + run.inFlight >= limit) continue;
      // Every pass may accept all its drafts, and the next drafts go behind them.
      const reach = Math.min(tokens.length + (drafts + 1) * (run.inFlight + 1), limit) + drafts;
      if (this.#makeRoom(run, reach)) runs.push(run);
    }
    if (runs.length === 0) return undefined;
    for (const run of runs) run.inFlight++;
    return { pass: { kind: "step", rows: runs.map(({ sequence, lease }) => sequence.rowIn(lease)) }, runs };
  }

  /** False if the run had to give way itself. */
  #makeRoom(run: Run, length: number): boolean {
    while (!this.#cache.grow(run.lease, length)) {
      const youngest = this.#running.at(-1) as Run;
      this.#release(youngest);
      this.#waiting.unshift(youngest.sequence);
      if (youngest === run) return false;
    }
    return true;
  }

  #prefill(): Planned | undefined {
    const { rows } = this.#capacity;
    const unfinished = this.#running.filter(({ filled, length }) => filled < length);
    const [starts, chunks] = [[] as Start[], new Map<Run, PromptChunk>()];
    for (let room = this.#running.some(isDecoding) ? rows.shared : rows.alone; room > 0; ) {
      const run = unfinished.shift() ?? this.#admit(starts, [...chunks.keys()]);
      if (!run) break;
      if (!run.sequence.take) {
        if (chunks.size > 0) break;
        run.inFlight++;
        return { pass: { kind: "scoring", starts, chunks: [this.#cut(run, rows.scored)] }, runs: [run] };
      }
      const chunk = this.#cut(run, room);
      chunks.set(run, chunk);
      room -= chunk.ids.length;
    }
    if (chunks.size === 0) return undefined;

    // Only now, since no sequence of this pass can start from what it computes.
    for (const [run, { keep }] of chunks) {
      if (this.#isCached(run.sequence)) this.#cache.publish(run.lease, run.sequence, run.filled);
      if (keep) this.#cache.keepAt(run.lease, keep.length, { slot: keep.slot, accepted: 1 });
      run.marks = run.marks.filter((it) => it > run.filled);
    }
    const runs = [...chunks.keys()].filter(isDecoding);
    for (const run of runs) run.inFlight++;
    return { pass: { kind: "prefill", starts, chunks: [...chunks.values()] }, runs };
  }

  /** A run's next chunk. It can keep one state, so it ends before a second mark. */
  #cut(run: Run, rows: number): PromptChunk {
    const { sequence, lease, filled: first } = run;
    const [mark, second = Infinity] = run.marks;
    const end = Math.min(run.length, first + rows, second - PAGE_SIZE);
    const slot = mark <= end ? this.#cache.takeSlot() : undefined;
    run.filled = end;
    return {
      ...{ ids: sequence.tokens.slice(first, end), first, pages: [...lease.pages], slot: lease.slot },
      keep: slot === undefined ? undefined : { length: mark, slot },
      next: sequence.tokens[end],
      ending: isDecoding(run) ? sequence.endingIn(lease) : undefined,
    };
  }

  /** Starts the oldest waiting sequence, unless it must wait for memory or for what one `beside` it is about to cache. */
  #admit(starts: Start[], beside: readonly Run[]): Run | undefined {
    const { requests, drafts, isRecurrent } = this.#capacity;
    const [sequence] = this.#waiting;
    if (!sequence || this.#running.length === requests) return undefined;
    const { tokens, limit } = sequence;
    const isCached = this.#isCached(sequence);
    const hit = isCached ? this.#cache.lookUp(sequence) : MISS;
    function willCacheMore({ sequence: other, marks }: Run): boolean {
      if (other.scope !== sequence.scope) return false;
      const shared = reusable(sharedLength(tokens, other.tokens));
      return (isRecurrent ? marks : [shared]).some((it) => it > hit.length && it <= shared);
    }
    if (isCached && beside.some(willCacheMore)) return undefined;

    // A page is left for each running sequence, or this one would be pre-empted at once.
    const reach = Math.min(tokens.length + 1, limit) + drafts;
    if (this.#cache.spare.slots === 0 || this.#cache.spareAfter(hit, reach) < this.#running.length) return undefined;
    const leased = this.#cache.lease(hit, reach);
    // Where this prompt leaves a cached one, a third may well do the same.
    const wanted = isCached && isRecurrent ? new Set([...sequence.marks, hit.matched]) : [];
    const marks = [...wanted].filter((it) => it > hit.length).sort((a, b) => a - b);
    const run = { sequence, lease: leased.lease, length: tokens.length, filled: hit.length, marks, inFlight: 0 };
    sequence.cachedTokens ??= hit.length;
    starts.push(leased.start);
    this.#waiting.shift();
    this.#running.push(run);
    return run;
  }
}
