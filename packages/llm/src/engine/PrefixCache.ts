import { ceilDiv } from "@warpfuse/core/kit";
import { PAGE_SIZE, type Snapshot } from "../models/Cache.ts";
import type { Start } from "./Pass.ts";

/**
 * A page of cached tokens, under the page before it. A tail is one that is only partly filled: it is copied, not
 * shared. The key has the token after the page too, since the draft head's keys and values depend on it.
 */
interface Node {
  readonly parent: Node | undefined;
  readonly key: string;
  /** The tokens up to its end. */
  readonly length: number;
  readonly page: number;
  readonly children: Map<string, Node>;
  readonly tails: Map<string, Node>;
  users: number;
  /** The recurrent state after those tokens. */
  snapshot?: Snapshot | undefined;
}

/** A running sequence's memory. Its first pages are those of `shared`, and it never writes them. */
export interface Lease {
  readonly slot: number;
  readonly pages: number[];
  readonly shared: Node[];
}

export interface Hit {
  /** The tokens that need no prefill. */
  readonly length: number;
  /** The tokens whose pages are cached. It is more than `length` where no recurrent state was kept. */
  readonly seen: number;
  readonly shared: readonly Node[];
  readonly tail?: Node | undefined;
}

function nodeUnder(parent: Node | undefined, key: string, length: number, page: number): Node {
  return { parent, key, length, page, children: new Map(), tails: new Map(), users: 0 };
}

function keyOf(tokens: readonly number[], parent: Node, length: number): string {
  return tokens.slice(parent.length, length + 1).join();
}

function renew<T>(order: Set<T>, item: T): void {
  order.delete(item);
  order.add(item);
}

const downFrom = (count: number): number[] => Array.from({ length: count }, (_, i) => count - 1 - i);

/**
 * Hands out pages and state slots, and keeps what finished work left in them until they are needed. The device runs
 * passes in order, so memory may be handed out again while a pass that uses it is still under way.
 */
export class PrefixCache {
  readonly #isRecurrent: boolean;
  readonly #root = nodeUnder(undefined, "", 0, -1);
  readonly #freePages: number[];
  readonly #freeSlots: number[];
  /** Nodes without users, the least recently used first. A node always stands before its parent. */
  readonly #idle = new Set<Node>();
  /** Nodes with a snapshot, the least recently used first. */
  readonly #snapshots = new Set<Node>();

  constructor(pages: number, slots: number, isRecurrent: boolean) {
    this.#isRecurrent = isRecurrent;
    this.#freePages = downFrom(pages);
    this.#freeSlots = downFrom(slots);
  }

  /** What no running sequence holds. */
  get spare(): { readonly pages: number; readonly slots: number } {
    return { pages: this.#freePages.length + this.#idle.size, slots: this.#freeSlots.length + this.#snapshots.size };
  }

  /** The longest beginning of `tokens` from which a prefill can go on. At least one token is left. */
  lookUp(tokens: readonly number[]): Hit {
    const path = [this.#root];
    for (let node: Node | undefined = this.#root; node; ) {
      node = node.children.get(keyOf(tokens, node, node.length + PAGE_SIZE));
      if (node) path.push(node);
    }
    const seen = PAGE_SIZE * (path.length - 1);
    for (let depth = path.length - 1; ; depth--) {
      const node = path[depth];
      const tails = [...node.tails.values()].filter((it) => it.key === keyOf(tokens, node, it.length));
      const [tail] = tails.sort((a, b) => b.length - a.length);
      if (tail || node.snapshot || !this.#isRecurrent || depth === 0) {
        return { length: (tail ?? node).length, seen, shared: path.slice(1, depth + 1), tail };
      }
    }
  }

  /** A slot, and pages for `length` tokens, unless fewer than `reserve` pages would be left. */
  lease({ shared, tail }: Hit, length: number, reserve: number): { lease: Lease; start: Start } | undefined {
    const needed = ceilDiv(length, PAGE_SIZE) - shared.filter(({ users }) => users > 0).length;
    if (needed + reserve > this.spare.pages || this.spare.slots === 0) return undefined;
    for (const node of shared) this.#use(node);
    const source = tail ?? shared.at(-1);
    const from = source?.snapshot;
    if (from) renew(this.#snapshots, source);
    if (tail) renew(this.#idle, tail);
    const lease = { slot: this.takeSlot() as number, pages: shared.map(({ page }) => page), shared: [...shared] };
    this.grow(lease, length);
    return { lease, start: { slot: lease.slot, from, copy: tail && [tail.page, lease.pages[shared.length]] } };
  }

  /** Gives a lease pages for `length` tokens, if there are enough. */
  grow({ pages }: Lease, length: number): boolean {
    const wanted = ceilDiv(length, PAGE_SIZE);
    if (wanted - pages.length > this.spare.pages) return false;
    while (pages.length < wanted) {
      const [oldest] = this.#idle;
      if (this.#freePages.length === 0) this.#evict(oldest);
      pages.push(this.#freePages.pop() as number);
    }
    return true;
  }

  /** Nothing, if running sequences hold all slots. */
  takeSlot(): number | undefined {
    const [oldest] = this.#snapshots;
    if (this.#freeSlots.length === 0 && oldest) {
      if (oldest.length % PAGE_SIZE === 0) this.#dropSnapshot(oldest);
      else this.#evict(oldest);
    }
    return this.#freeSlots.pop();
  }

  /** Shares the whole pages among the first `length` tokens. A page that the cache already has replaces the lease's. */
  publish({ pages, shared }: Lease, tokens: readonly number[], length: number): void {
    for (let i = shared.length; (i + 1) * PAGE_SIZE <= Math.min(length, tokens.length - 1); i++) {
      const [parent, end] = [shared.at(-1) ?? this.#root, (i + 1) * PAGE_SIZE];
      const key = keyOf(tokens, parent, end);
      const node = parent.children.get(key) ?? nodeUnder(parent, key, end, pages[i]);
      if (node.page !== pages[i]) this.#freePages.push(pages[i]);
      parent.children.set(key, node);
      pages[i] = node.page;
      shared.push(this.#use(node));
    }
  }

  /** Takes over a slot with the state after a published page. */
  keepAt({ shared }: Lease, length: number, snapshot: Snapshot): void {
    this.#keep(shared[length / PAGE_SIZE - 1], snapshot);
  }

  /** With `last`, the lease's slot has the state before the last of these published tokens, and may be kept. */
  release(lease: Lease, last?: { readonly tokens: readonly number[]; readonly accepted: number }): void {
    const { slot, pages, shared } = lease;
    const [own, parent] = [pages.slice(shared.length), shared.at(-1) ?? this.#root];
    const length = (last?.tokens.length ?? 0) - 1;
    const saved = length - (shared.findLast(({ snapshot }) => snapshot)?.length ?? 0);
    if (!last || !this.#isRecurrent || saved < PAGE_SIZE) this.#freeSlots.push(slot);
    else if (length === parent.length) this.#keep(parent, { slot, accepted: last.accepted });
    else {
      const key = keyOf(last.tokens, parent, length);
      const tail = parent.tails.get(key) ?? nodeUnder(parent, key, length, own.shift() as number);
      parent.tails.set(key, tail);
      renew(this.#idle, tail);
      this.#keep(tail, { slot, accepted: last.accepted });
    }
    for (const page of own) this.#freePages.push(page);
    for (const node of shared.toReversed()) if (--node.users === 0) this.#idle.add(node);
  }

  #use(node: Node): Node {
    node.users++;
    this.#idle.delete(node);
    return node;
  }

  #keep(node: Node, snapshot: Snapshot): void {
    if (node.snapshot) this.#freeSlots.push(snapshot.slot);
    node.snapshot ??= snapshot;
    renew(this.#snapshots, node);
  }

  #dropSnapshot(node: Node): void {
    if (node.snapshot) this.#freeSlots.push(node.snapshot.slot);
    node.snapshot = undefined;
    this.#snapshots.delete(node);
  }

  #evict(leaf: Node): void {
    this.#dropSnapshot(leaf);
    this.#idle.delete(leaf);
    for (const siblings of [leaf.parent?.children, leaf.parent?.tails]) siblings?.delete(leaf.key);
    this.#freePages.push(leaf.page);
  }
}
