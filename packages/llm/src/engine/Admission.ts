import type { Load } from "./Engine.ts";
import { FairQueue } from "./FairQueue.ts";
import type { Capacity } from "./fitCapacity.ts";
import type { Start } from "./Pass.ts";
import { type Hit, type Lease, MISS, PrefixCache } from "./PrefixCache.ts";
import { reusableLength, type Sequence } from "./Sequence.ts";

/** A sequence from its admission until it ends or is preempted. */
export interface Run {
  readonly sequence: Sequence;
  readonly lease: Lease;
  readonly start: Start;
  /** Lower for a run whose turn came earlier, which makes it the older one. */
  readonly ticket: number;
  /** How many tokens it has to prefill, and how many of them the cache had or a pass has taken. */
  readonly length: number;
  filled: number;
  /** The lengths at which to keep the recurrent state, rising. */
  snapshotPoints: number[];
  /** For each pass under way that gives it tokens, the oldest first: the drafts that the host gave it. */
  readonly underWay: (readonly number[])[];
  /** The depth of the last of its passes, which is how many drafts the draft head has made for it. */
  drafted: number;
}

/** The sequence whose turn it is, while there are too few pages for it. */
interface Claim {
  readonly sequence: Sequence;
  readonly ticket: number;
}

/** Two sequences part at their first different token, or where a picture begins that only one of them has. */
function commonLength(a: Sequence, b: Sequence): number {
  const unshared = (own: Sequence, other: Sequence): number =>
    own.pictures.find((it, i) => it.key !== other.pictures[i]?.key)?.first ?? Infinity;
  const first = a.tokens.findIndex((token, i) => token !== b.tokens[i]);
  return Math.min(first < 0 ? a.tokens.length : first, unshared(a, b), unshared(b, a));
}

/**
 * Decides which sequences hold memory. When pages run out the youngest run is preempted, and a party that holds more
 * than its share gives way to one that waits. Neither befalls the oldest run, so that one always advances.
 *
 * `beside` is always the runs of the prefill that is being planned. They are not preempted.
 */
export class Admission {
  readonly cache: PrefixCache;
  readonly #capacity: Capacity;
  readonly #queue = new FairQueue();
  readonly #running: Run[] = [];
  /** Short prompts may pass it, but give their memory back as soon as it would fit without them. */
  #claim: Claim | undefined;
  #tickets = 0;

  constructor(capacity: Capacity) {
    this.#capacity = capacity;
    this.cache = new PrefixCache(capacity.pages, capacity.slots, capacity.isRecurrent);
  }

  /** The oldest first. */
  get running(): readonly Run[] {
    return this.#running;
  }

  get load(): Load {
    const { spare } = this.cache;
    return {
      running: this.#running.length,
      waiting: this.#queue.waiting,
      pages: 1 - spare.pages / this.#capacity.pages,
      slots: 1 - spare.slots / this.#capacity.slots,
    };
  }

  add(sequence: Sequence): void {
    this.#queue.add(sequence);
    this.#lookUp(sequence);
  }

  /** Forgets a sequence and frees its memory. With `accepted`, its slot has the state of a step that kept that many. */
  remove(sequence: Sequence, accepted?: number): void {
    const run = this.#running.find((it) => it.sequence === sequence);
    if (run) this.#release(run, accepted);
    if (this.#claim?.sequence === sequence) this.#claim = undefined;
    this.#queue.remove(sequence);
  }

  /** Shares the pages of a run's first `length` tokens with later prompts. */
  publish({ sequence, lease }: Run, length: number): void {
    if (this.#isCached(sequence)) this.cache.publish(lease, sequence, length);
  }

  /** Gives a run pages for `length` tokens, at the cost of younger runs. False if it had to give way itself. */
  grow(run: Run, length: number): boolean {
    while (!this.cache.grow(run.lease, length)) {
      const youngest = this.#running.at(-1) as Run;
      this.#preempt(youngest);
      if (youngest === run) return false;
    }
    return true;
  }

  /** Starts the sequence whose turn it is, unless it must wait for memory or for a prefix that is being computed. */
  admitNext(beside: readonly Run[]): Run | undefined {
    // Short prompts may have taken the slot that the claim was for, so it is judged as if one were free.
    if (this.#claim && this.#queue.next({ freeSlots: 1 }) !== this.#claim.sequence) this.#claim = undefined;
    const sequence = this.#claim?.sequence ?? this.#queue.next({ freeSlots: this.#freeSlots });
    if (!sequence) return undefined;
    const hit = this.#lookUp(sequence);
    if (beside.some((run) => this.#willCacheMore(run, sequence, hit))) return undefined;
    const run = this.#admit(sequence, hit, beside);
    if (!run && this.#freeSlots > 0) this.#claim ??= { sequence, ticket: this.#tickets++ };
    return run;
  }

  /** Starts a sequence out of turn, if one has at most `rows` tokens to prefill. `skipped` lasts for one prefill. */
  admitShort(rows: number, beside: readonly Run[], skipped: Set<Sequence>): Run | undefined {
    const isShort = (it: Sequence): boolean => it.uncachedTokens <= rows && !skipped.has(it);
    // Each try goes through the whole queue, so their number is limited.
    while (skipped.size < this.#capacity.requests) {
      const sequence = this.#queue.next({ freeSlots: this.#freeSlots, isShort });
      if (!sequence) break;
      const hit = this.#lookUp(sequence);
      const isReady = isShort(sequence) && !beside.some((run) => this.#willCacheMore(run, sequence, hit));
      const run = isReady ? this.#admit(sequence, hit, beside) : undefined;
      if (run) return run;
      skipped.add(sequence);
    }
    return undefined;
  }

  get #freeSlots(): number {
    return this.#capacity.requests - this.#running.length;
  }

  #isCached({ wantsLogits }: Sequence): boolean {
    return this.#capacity.hasPrefixCache && !wantsLogits;
  }

  #lookUp(sequence: Sequence): Hit {
    const hit = this.#isCached(sequence) && !sequence.scoresPrompt ? this.cache.lookUp(sequence) : MISS;
    sequence.uncachedTokens = sequence.tokens.length - hit.length;
    return hit;
  }

  /** Whether a run is about to cache a longer prefix of a waiting sequence than `hit`. */
  #willCacheMore({ sequence: other, snapshotPoints }: Run, sequence: Sequence, hit: Hit): boolean {
    if (!this.#isCached(other) || sequence.scoresPrompt || other.scope !== sequence.scope) return false;
    const common = reusableLength(commonLength(sequence, other));
    return (this.#capacity.isRecurrent ? snapshotPoints : [common]).some((it) => it > hit.length && it <= common);
  }

  /** The runs that owe their memory to a waiting sequence, in the order in which they give way. */
  #victimsFor(sequence: Sequence, beside: readonly Run[]): Run[] {
    const claim = this.#claim?.sequence === sequence ? this.#claim : undefined;
    const youngestFirst = this.#running.filter((run) => !beside.includes(run)).reverse();
    const overtakers = youngestFirst.filter((run) => claim && run.ticket > claim.ticket);
    const others = youngestFirst.filter((run) => run !== this.#running[0] && !overtakers.includes(run));
    const runs = new Map(others.map((run) => [run.sequence, run]));
    return [...overtakers, ...this.#queue.overShare(sequence, [...runs.keys()]).map((it) => runs.get(it) as Run)];
  }

  #admit(sequence: Sequence, hit: Hit, beside: readonly Run[]): Run | undefined {
    const { tokens, limit } = sequence;
    const reach = Math.min(tokens.length + 1, limit) + this.#capacity.drafts;
    // A page is left for each other run, or this one would be preempted at once.
    const fitsWithout = (victims: readonly Run[]): boolean => {
      const leases = victims.map(({ lease }) => lease);
      const others = this.#running.length - victims.length;
      return others < this.#capacity.requests && this.cache.spareAfter(hit, reach, leases) >= others;
    };
    if (!fitsWithout([])) {
      const victims = this.#victimsFor(sequence, beside);
      if (!fitsWithout(victims)) return undefined;
      while (!fitsWithout([])) this.#preempt(victims.shift() as Run);
    }

    const claim = this.#claim?.sequence === sequence ? this.#claim : undefined;
    if (claim) this.#claim = undefined;
    const run: Run = {
      ...this.cache.lease(hit, reach),
      sequence,
      ticket: claim?.ticket ?? this.#tickets++,
      length: tokens.length,
      filled: hit.length,
      snapshotPoints: this.#snapshotPoints(sequence, hit),
      underWay: [],
      drafted: 0,
    };
    sequence.cachedTokens ??= hit.length;
    this.#queue.admit(sequence);
    this.#running.splice(this.#running.findLastIndex(({ ticket }) => ticket < run.ticket) + 1, 0, run);
    return run;
  }

  #snapshotPoints(sequence: Sequence, hit: Hit): number[] {
    if (!this.#isCached(sequence) || !this.#capacity.isRecurrent) return [];
    // Where this prompt parts from a cached one, a third may well do the same.
    const points = new Set([...sequence.snapshotPoints, hit.matched]);
    return [...points].filter((it) => it > hit.length).sort((a, b) => a - b);
  }

  #preempt(run: Run): void {
    this.#release(run);
    this.#queue.requeue(run.sequence);
    this.#lookUp(run.sequence);
  }

  #release(run: Run, accepted?: number): void {
    const { sequence, lease } = run;
    this.#running.splice(this.#running.indexOf(run), 1);
    if (run.filled === run.length) this.publish(run, sequence.tokens.length);
    this.cache.release(lease, accepted && this.#isCached(sequence) ? { text: sequence, accepted } : undefined);
  }
}
