import type { Sequence } from "./Sequence.ts";

/** A client, which is a cache scope, or one of its requests, which is a group of jobs. */
interface Party {
  /** Its sequences, waiting or running. */
  members: number;
  /** How many of them run. */
  slots: number;
  /** When it came, or last got a slot. */
  turn: number;
}

interface Client extends Party {
  readonly requests: Map<object, Party>;
}

interface Member {
  readonly sequence: Sequence;
  readonly client: Client;
  readonly request: Party;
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

function byTurn(a: Member, b: Member): number {
  return (
    a.client.slots - b.client.slots ||
    a.client.turn - b.client.turn ||
    a.request.slots - b.request.slots ||
    a.request.turn - b.request.turn ||
    byArrival(a, b)
  );
}

const byArrival = (a: Member, b: Member): number => a.arrival - b.arrival;
const bySize = (a: Member, b: Member): number => a.sequence.uncachedTokens - b.sequence.uncachedTokens || byTurn(a, b);
const groupOf = (sequence: Sequence): object => sequence.job.group ?? sequence;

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
 * take turns. Within a client, the same goes for its requests.
 */
export class FairQueue {
  readonly #clients = new Map<string, Client>();
  readonly #waiting = new Map<Sequence, Member>();
  readonly #running = new Map<Sequence, Member>();
  #clock = 0;
  #overtakes = 0;

  get waiting(): number {
    return this.#waiting.size;
  }

  add(sequence: Sequence): void {
    const arrival = this.#clock++;
    const newcomer = { members: 0, slots: 0, turn: arrival };
    const client = this.#clients.get(sequence.scope) ?? { ...newcomer, requests: new Map<object, Party>() };
    const request = client.requests.get(groupOf(sequence)) ?? newcomer;
    this.#clients.set(sequence.scope, client);
    client.requests.set(groupOf(sequence), request);
    client.members++;
    request.members++;
    this.#waiting.set(sequence, { sequence, client, request, arrival });
  }

  /** Notes that a waiting sequence got a slot, which sends its parties to the back. */
  admit(sequence: Sequence): void {
    const member = this.#waiting.get(sequence) as Member;
    this.#overtakes = member === firstBy(byArrival, this.#waiting.values()) ? 0 : this.#overtakes + 1;
    this.#waiting.delete(sequence);
    this.#running.set(sequence, member);
    for (const party of [member.client, member.request]) {
      party.slots++;
      party.turn = this.#clock++;
    }
  }

  /** Notes that a running sequence gave up its slot. It waits in the place that it had when it came. */
  requeue(sequence: Sequence): void {
    const member = this.#running.get(sequence) as Member;
    this.#running.delete(sequence);
    this.#waiting.set(sequence, member);
    for (const party of [member.client, member.request]) {
      party.slots--;
      party.turn = Math.min(party.turn, member.arrival);
    }
  }

  remove(sequence: Sequence): void {
    const member = this.#running.get(sequence) ?? this.#waiting.get(sequence);
    if (!member) return;
    const { client, request } = member;
    if (this.#running.delete(sequence)) for (const party of [client, request]) party.slots--;
    this.#waiting.delete(sequence);
    if (--request.members === 0) client.requests.delete(groupOf(sequence));
    if (--client.members === 0) this.#clients.delete(sequence.scope);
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
    const { client, request } = this.#waiting.get(sequence) as Member;
    const left = new Set(candidates.map((it) => this.#running.get(it) as Member));
    const remaining = new Map<Party, number>();
    const slotsOf = (party: Party): number => remaining.get(party) ?? party.slots;
    const leadOf = (it: Member): number =>
      it.client === client ? slotsOf(it.request) - request.slots : slotsOf(it.client) - client.slots;
    const byShare = (a: Member, b: Member): number =>
      slotsOf(b.client) - slotsOf(a.client) || slotsOf(b.request) - slotsOf(a.request);
    const victims: Sequence[] = [];
    for (;;) {
      const victim = firstBy(byShare, left, (it) => leadOf(it) >= LEAST_LEAD);
      if (!victim) return victims;
      victims.push(victim.sequence);
      left.delete(victim);
      for (const party of [victim.client, victim.request]) remaining.set(party, slotsOf(party) - 1);
    }
  }

  /** A quick test of whether `overShare` would find anyone for a waiting member. */
  #mayTakeSlot(): (member: Member) => boolean {
    let mostOfClient = 0;
    const mostOfRequest = new Map<Client, number>();
    for (const { client, request } of this.#running.values()) {
      mostOfClient = Math.max(mostOfClient, client.slots);
      mostOfRequest.set(client, Math.max(mostOfRequest.get(client) ?? 0, request.slots));
    }
    return ({ client, request }) =>
      Math.max(mostOfClient - client.slots, (mostOfRequest.get(client) ?? 0) - request.slots) >= LEAST_LEAD;
  }
}
