import { ceilDiv } from "@warpfuse/core/kit";
import { PAGE_SIZE, type Snapshot } from "../models/Cache.ts";
import type { PlacedPicture } from "../models/Vision.ts";
import type { Start } from "./Pass.ts";

/** What the cache is searched by. Tokens that were cached in one scope are never found in another. */
export interface ScopedTokens {
  readonly scope: string;
  readonly tokens: readonly number[];
  readonly pictures?: readonly PlacedPicture[];
}

/** One cached page, in a tree in which the path from the root spells a prefix. */
interface Node {
  readonly parent: Node | undefined;
  readonly key: string;
  /** The length of the prefix that ends in this page. */
  readonly length: number;
  readonly page: number;
  /** The full pages that follow it. */
  readonly children: Map<string, Node>;
  /** The partly filled pages that follow it. A sequence writes behind such a page's tokens, so it gets a copy. */
  readonly tails: Map<string, Node>;
  /** The running sequences that read it. */
  users: number;
  /** The recurrent state after the prefix. */
  snapshot?: Snapshot | undefined;
}

/** A running sequence's memory. Its first pages are those of `shared`, and it never writes them. */
export interface Lease {
  readonly slot: number;
  readonly pages: number[];
  readonly shared: Node[];
}

export interface Hit {
  /** How many tokens need no prefill. */
  readonly length: number;
  /** How many tokens have cached pages. It is more than `length` where no recurrent state was kept. */
  readonly matched: number;
  readonly shared: readonly Node[];
  readonly tail?: Node | undefined;
}

export const MISS: Hit = { length: 0, matched: 0, shared: [] };

function createNode(parent: Node | undefined, key: string, length: number, page: number): Node {
  return { parent, key, length, page, children: new Map(), tails: new Map(), users: 0 };
}

/**
 * The key of the page from `parent` up to `length`. It includes the token after the page, on which the draft head's
 * keys and values depend. The key of a first page includes the scope, which keeps the scopes' subtrees apart.
 * All pictures have the same tokens, so the page in which one begins also has its key.
 */
function keyOf({ scope, tokens, pictures = [] }: ScopedTokens, parent: Node, length: number): string {
  const begun = pictures.filter(({ first }) => first >= parent.length && first <= length);
  const ids =
    tokens.slice(parent.length, length + 1).join() + begun.map(({ first, key }) => `;${first}${key}`).join("");
  return parent.length === 0 ? `${ids} ${scope}` : ids;
}

function moveToEnd<T>(order: Set<T>, item: T): void {
  order.delete(item);
  order.add(item);
}

const countDown = (count: number): number[] => Array.from({ length: count }, (_, i) => count - 1 - i);

/**
 * Hands out pages and state slots, and keeps what finished work left in them until they are needed. The device runs
 * passes in order, so memory may be handed out again while a pass that uses it is still under way.
 */
export class PrefixCache {
  readonly #isRecurrent: boolean;
  readonly #root = createNode(undefined, "", 0, -1);
  readonly #freePages: number[];
  readonly #freeSlots: number[];
  /** Nodes without users, the least recently used first. A node always stands before its parent. */
  readonly #idle = new Set<Node>();
  /** Nodes with a snapshot, the least recently used first. */
  readonly #snapshots = new Set<Node>();

  constructor(pages: number, slots: number, isRecurrent: boolean) {
    this.#isRecurrent = isRecurrent;
    this.#freePages = countDown(pages);
    this.#freeSlots = countDown(slots);
  }

  /** What no running sequence holds. */
  get spare(): { readonly pages: number; readonly slots: number } {
    return { pages: this.#freePages.length + this.#idle.size, slots: this.#freeSlots.length + this.#snapshots.size };
  }

  /** The longest cached prefix from which a prefill can go on. It leaves at least one token to compute. */
  lookUp(text: ScopedTokens): Hit {
    const path = [this.#root];
    for (let node: Node | undefined = this.#root; node; ) {
      node = node.children.get(keyOf(text, node, node.length + PAGE_SIZE));
      if (node) path.push(node);
    }
    const matched = PAGE_SIZE * (path.length - 1);
    for (let depth = path.length - 1; ; depth--) {
      const node = path[depth];
      const tails = [...node.tails.values()].filter((it) => it.key === keyOf(text, node, it.length));
      const [tail] = tails.sort((a, b) => b.length - a.length);
      if (tail || node.snapshot || !this.#isRecurrent || depth === 0) {
        return { length: (tail ?? node).length, matched, shared: path.slice(1, depth + 1), tail };
      }
    }
  }

  /** The pages that would be spare once the `released` leases had ended and one of `length` tokens had begun. */
  spareAfter({ shared }: Hit, length: number, released: readonly Lease[] = []): number {
    const users = new Map<Node, number>();
    const usersOf = (node: Node): number => users.get(node) ?? node.users;
    let spare = this.spare.pages;
    for (const lease of released) {
      for (const node of lease.shared) users.set(node, usersOf(node) - 1);
      spare += lease.pages.length - lease.shared.filter((node) => usersOf(node) > 0).length;
    }
    return spare - ceilDiv(length, PAGE_SIZE) + shared.filter((node) => usersOf(node) > 0).length;
  }

  /** Takes a slot, and pages for `length` tokens. There must be enough of both. */
  lease({ shared, tail }: Hit, length: number): { lease: Lease; start: Start } {
    for (const node of shared) this.#use(node);
    const source = tail ?? shared.at(-1);
    const from = source?.snapshot;
    if (from) moveToEnd(this.#snapshots, source);
    if (tail) moveToEnd(this.#idle, tail);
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

  /** A free slot, or else that of the oldest snapshot. Undefined if running sequences hold all slots. */
  takeSlot(): number | undefined {
    const [oldest] = this.#snapshots;
    if (this.#freeSlots.length === 0 && oldest) {
      // A tail is of no use without its state.
      if (oldest.length % PAGE_SIZE === 0) this.#dropSnapshot(oldest);
      else this.#evict(oldest);
    }
    return this.#freeSlots.pop();
  }

  /** Shares the full pages among the first `length` tokens. A page that the cache already has replaces the lease's. */
  publish({ pages, shared }: Lease, text: ScopedTokens, length: number): void {
    for (let i = shared.length; (i + 1) * PAGE_SIZE <= Math.min(length, text.tokens.length - 1); i++) {
      const parent = shared.at(-1) ?? this.#root;
      const end = (i + 1) * PAGE_SIZE;
      const key = keyOf(text, parent, end);
      const node = parent.children.get(key) ?? createNode(parent, key, end, pages[i]);
      if (node.page !== pages[i]) this.#freePages.push(pages[i]);
      parent.children.set(key, node);
      pages[i] = node.page;
      shared.push(this.#use(node));
    }
  }

  /** Takes over a slot that holds the state after the lease's first `length` tokens, which are published. */
  keepAt({ shared }: Lease, length: number, snapshot: Snapshot): void {
    this.#keep(shared[length / PAGE_SIZE - 1], snapshot);
  }

  /**
   * Ends a lease. With `final`, its slot still holds the state before the last token of `text`, whose full pages are
   * published. That state is kept as a snapshot, if it saves a later prompt at least a page of prefill.
   */
  release(lease: Lease, final?: { readonly text: ScopedTokens; readonly accepted: number }): void {
    const { slot, pages, shared } = lease;
    const ownPages = pages.slice(shared.length);
    const parent = shared.at(-1) ?? this.#root;
    const length = (final?.text.tokens.length ?? 0) - 1;
    const saved = length - (shared.findLast(({ snapshot }) => snapshot)?.length ?? 0);
    if (!final || !this.#isRecurrent || saved < PAGE_SIZE) this.#freeSlots.push(slot);
    else if (length === parent.length) this.#keep(parent, { slot, accepted: final.accepted });
    else {
      const key = keyOf(final.text, parent, length);
      const tail = parent.tails.get(key) ?? createNode(parent, key, length, ownPages.shift() as number);
      parent.tails.set(key, tail);
      moveToEnd(this.#idle, tail);
      this.#keep(tail, { slot, accepted: final.accepted });
    }
    for (const page of ownPages) this.#freePages.push(page);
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
    moveToEnd(this.#snapshots, node);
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
