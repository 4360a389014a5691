import type { Sequence } from "./Sequence.ts";

/** A client, one of its cache scopes, or one of a scope's requests, which is a group of jobs. */
interface Party {
  readonly name: unknown;
  /** Those that share its turns. */
  readonly parts: Map<unknown, Party>;
  readonly parent: Pick<Party, "parts">;
  /** Its sequences, waiting or running. */
  members: number;
  /** How many of them run. */
  slots: number;
  /** When it came, or last got a slot. */
  turn: number;
}

interface Member {
  readonly sequence: Sequence;
  /** Its client, scope and request. */
  readonly parties: readonly Party[];
  readonly arrival: number;
}

export interface Choice {
  /** Without a free slot, only a sequence that may take another's is chosen. */
  readonly freeSlots: number;
  /** Chooses among these alone, and the one with the least to prefill first, unless only one slot is left. */
  readonly isShort?: (sequence: Sequence) => boolean;
}

/** Once this many others have been admitted ahead of the oldest waiting sequence, it is next whatever its party holds. */
export const MOST_OVERTAKES = 64;

/** A party gives up a slot only to one that holds at least this many fewer, so the other cannot take it back. */
const LEAST_LEAD = 2;

/** Compares the outermost parties in which two members differ. Zero for members of one request. */
function compareRivals(a: Member, b: Member, compare: (a: Party, b: Party) => number): number {
  const level = a.parties.findIndex((it, i) => it !== b.parties[i]);
  return level < 0 ? 0 : compare(a.parties[level], b.parties[level]);
}

const byShareAndTurn = (a: Party, b: Party): number => a.slots - b.slots || a.turn - b.turn;
const byTurn = (a: Member, b: Member): number => compareRivals(a, b, byShareAndTurn) || byArrival(a, b);
const byArrival = (a: Member, b: Member): number => a.arrival - b.arrival;
const bySize = (a: Member, b: Member): number => a.sequence.uncachedTokens - b.sequence.uncachedTokens || byTurn(a, b);

/** The first of the eligible members in an order. Of equals, the earliest in `members`. */
function firstBy(
  order: (a: Member, b: Member) => number,
  members: Iterable<Member>,
  isEligible: (member: Member) => boolean = () => true,
): Member | undefined {
  let first: Member | undefined;
  for (const member of members) if (isEligible(member) && (!first || order(member, first) < 0)) first = member;
  return first;
}

/**
 * Says whose turn it is for a slot. The client that holds the fewest goes first, and clients that hold equally many
 * take turns. The same goes for a client's scopes, and for a scope's requests.
 */
export class FairQueue {
  readonly #everyone: Party["parent"] = { parts: new Map() };
  readonly #waiting = new Map<Sequence, Member>();
  readonly #running = new Map<Sequence, Member>();
  #clock = 0;
  #overtakes = 0;

  get waiting(): number {
    return this.#waiting.size;
  }

  add(sequence: Sequence): void {
    const arrival = this.#clock++;
    const { client = "", group = sequence } = sequence.job;
    const parties: Party[] = [];
    for (const name of [client, sequence.scope, group]) {
      const parent = parties.at(-1) ?? this.#everyone;
      const party = parent.parts.get(name) ?? { name, parts: new Map(), parent, members: 0, slots: 0, turn: arrival };
      parent.parts.set(name, party);
      party.members++;
      parties.push(party);
    }
    this.#waiting.set(sequence, { sequence, parties, arrival });
  }

  /** Notes that a waiting sequence got a slot, which sends its parties to the back. */
  admit(sequence: Sequence): void {
    const member = this.#waiting.get(sequence) as Member;
    this.#overtakes = member === firstBy(byArrival, this.#waiting.values()) ? 0 : this.#overtakes + 1;
    this.#waiting.delete(sequence);
    this.#running.set(sequence, member);
    for (const party of member.parties) {
      party.slots++;
      party.turn = this.#clock++;
    }
  }

  /** Notes that a running sequence gave up its slot. It waits in the place that it had when it came. */
  requeue(sequence: Sequence): void {
    const member = this.#running.get(sequence) as Member;
    this.#running.delete(sequence);
    this.#waiting.set(sequence, member);
    for (const party of member.parties) {
      party.slots--;
      party.turn = Math.min(party.turn, member.arrival);
    }
  }

  remove(sequence: Sequence): void {
    const member = this.#running.get(sequence) ?? this.#waiting.get(sequence);
    if (!member) return;
    if (this.#running.delete(sequence)) for (const party of member.parties) party.slots--;
    this.#waiting.delete(sequence);
    for (const party of member.parties) if (--party.members === 0) party.parent.parts.delete(party.name);
  }

  /** The waiting sequence that should get the next slot. */
  next({ freeSlots, isShort }: Choice): Sequence | undefined {
    if (this.#waiting.size === 0) return undefined;
    const mayGetSlot = freeSlots > 0 ? () => true : this.#mayTakeSlot();
    const isEligible = (member: Member): boolean => (isShort?.(member.sequence) ?? true) && mayGetSlot(member);
    let order = byTurn;
    if (isShort && freeSlots > 1) order = bySize;
    if (!isShort && freeSlots > 0 && this.#overtakes >= MOST_OVERTAKES) order = byArrival;
    return firstBy(order, this.#waiting.values(), isEligible)?.sequence;
  }

  /**
   * Those of the running `candidates` that owe their place to a waiting sequence, in the order in which they give way:
   * from the party that holds the most, and within it in the order given.
   */
  overShare(sequence: Sequence, candidates: readonly Sequence[]): Sequence[] {
    const waiter = this.#waiting.get(sequence) as Member;
    const left = new Set(candidates.map((it) => this.#running.get(it) as Member));
    const remaining = new Map<Party, number>();
    const slotsOf = (party: Party): number => remaining.get(party) ?? party.slots;
    const bySlots = (a: Party, b: Party): number => slotsOf(a) - slotsOf(b);
    const leadOf = (it: Member): number => compareRivals(it, waiter, bySlots);
    const byShare = (a: Member, b: Member): number =>
      a.parties.reduce((order, party, level) => order || bySlots(b.parties[level], party), 0);
    const victims: Sequence[] = [];
    for (;;) {
      const victim = firstBy(byShare, left, (it) => leadOf(it) >= LEAST_LEAD);
      if (!victim) return victims;
      victims.push(victim.sequence);
      left.delete(victim);
      for (const party of victim.parties) remaining.set(party, slotsOf(party) - 1);
    }
  }

  /** A quick test of whether `overShare` would find anyone for a waiting member. */
  #mayTakeSlot(): (member: Member) => boolean {
    const mostAmong = new Map<Party["parent"], number>();
    for (const { parties } of this.#running.values()) {
      for (const { parent, slots } of parties) mostAmong.set(parent, Math.max(mostAmong.get(parent) ?? 0, slots));
    }
    return ({ parties }) => parties.some(({ parent, slots }) => (mostAmong.get(parent) ?? 0) - slots >= LEAST_LEAD);
  }
}
