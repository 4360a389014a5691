// What follows the forward pass in a prefill and in a step alike: sampling, acceptance and drafting. Use it in a scope.
import { acceptDrafts, copyRows, placeTokens, sample } from "@warpfuse/ops";
import type { Batch } from "../models/Batch.ts";
import { type KvPages, PAGE_SIZE } from "../models/Cache.ts";
import type { Half } from "../models/Decoder.ts";
import { type DraftHead, draftKeys, draftLogits, draftStates } from "../models/draftHead.ts";
import { CURSOR, cursorsUpTo, type Indices, type Machine } from "./Machine.ts";
import type { Requests } from "./RequestTable.ts";

/** Sequences that wait for their next tokens. */
export interface Pending {
  readonly requests: Requests;
  readonly lengths: Indices;
  /** `[B, depth]` */
  readonly drafts: Indices;
}

interface Verification {
  /** From this row on, the machine's logits have a row after each sequence's last token and one after each draft. */
  readonly firstRow: number;
  readonly isMasked: boolean;
  /** Gets the cursors behind the kept tokens, still without drafts. */
  readonly next: Indices;
}

interface Verified {
  /** The model's choice in every row of logits, kept or not. */
  readonly sampled: Indices;
  /** Among those, the row of each sequence's last kept token. */
  readonly lastRows: Indices;
}

/** A pass's rows as the draft head reads them: `batch.ids` are the tokens that follow the rows of `hidden`. */
interface Followed {
  readonly batch: Batch;
  readonly hidden: Half;
}

/** The sequences that a pass has given tokens. */
interface Advanced extends Pick<Verified, "lastRows">, Pick<Verification, "next"> {
  readonly requests: Requests;
}

/** Unwritten cursors with room for `depth` drafts, whose columns are dense. */
export function emptyCursors({ cursors }: Machine, count: number, depth: number): Indices {
  return cursors.device.empty([CURSOR.drafts + depth, count], "int32").permute(1, 0);
}

function samplerInputs({ counts, biases }: Machine, { settings, seeds, slots, biasRows }: Requests) {
  return { settings, seeds, counts, slots, biases, biasRows };
}

/** Samples every row, and keeps the tokens that the drafts foresaw and one more. They go to the machine's `tokens`. */
export function verifyDrafts(
  machine: Machine,
  { requests, lengths, drafts }: Pending,
  { firstRow, isMasked, next }: Verification,
): Verified {
  const { counts, model } = machine;
  const { slots, limits, endTokens } = requests;
  const [count, depth] = drafts.shape;
  const rows = count * (depth + 1);
  const logits = machine.logits.narrow(0, firstRow, rows);
  const masks = isMasked ? machine.masks.rows(firstRow, rows) : {};
  const own = sample({ ...samplerInputs(machine, requests), ...masks, logits, positions: lengths, drafts });
  // Only rank 0 has the masks. Its tokens are far fewer bytes to send.
  const sampled = isMasked && model.ranks ? model.ranks.broadcast(own) : own;
  const out = {
    tokens: machine.tokens.narrow(0, firstRow, rows).reshape([count, -1]),
    length: next.select(1, CURSOR.length),
    accepted: next.select(1, CURSOR.accepted),
    token: next.select(1, CURSOR.token),
  };
  const { row } = acceptDrafts(
    { sampled: sampled.reshape([count, -1]), drafts, lengths, limits, endTokens, counts, slots },
    { out },
  );
  return { sampled, lastRows: row };
}

/** Gives the draft head, if there is one, the keys and values that later drafts will read. */
export function followRows({ model, draftHead, cache }: Machine, { batch, hidden }: Followed): void {
  if (draftHead) draftKeys(model, draftHead, cache.draftPages as KvPages, batch, hidden);
}

/**
 * Each draft is sampled with the random numbers that will decide its position, so it is accepted whenever the two
 * distributions pick the same token, and the reply is the one that no drafts give.
 */
function sampleDrafts(machine: Machine, { batch, hidden }: Followed, { requests, lastRows, next }: Advanced): void {
  const { model } = machine;
  const head = machine.draftHead as DraftHead;
  const pages = machine.cache.draftPages as KvPages;
  const { slots, pageTable, shifts } = requests;
  const [count, columns] = next.shape;
  const width = columns - CURSOR.drafts;
  const cuSeqlens = machine.bounds.select(0, 0).narrow(0, 0, count + 1);
  const placed = placeTokens(
    { lengths: next.select(1, CURSOR.length), pageTable, shifts },
    { width, pageSize: PAGE_SIZE },
  );
  let state = draftStates(model, head, pages, batch, hidden, lastRows);
  for (let k = 0; k < width; k++) {
    const ids = next.select(1, CURSOR.drafts + k);
    const drafts = next.narrow(1, CURSOR.drafts, k);
    const lengths = placed.keys.select(1, k);
    using logits = draftLogits(model, head, state);
    sample({ ...samplerInputs(machine, requests), logits, positions: lengths, drafts }, { out: ids });
    if (k === width - 1) return;
    const positions = placed.positions.select(1, k);
    const cacheRows = placed.cacheRows.select(1, k);
    const ranges = [{ rows: count, cuSeqlens, lengths, pageTable, slots }];
    state = draftStates(model, head, pages, { ids, positions, cacheRows, ranges }, state.hidden);
  }
}

/** Fills the drafts that the `next` cursors have room for, and stores those cursors. */
export function proposeDrafts(machine: Machine, followed: Followed, advanced: Advanced): void {
  const { next, requests } = advanced;
  const depth = next.shape[1] - CURSOR.drafts;
  if (depth > 0) sampleDrafts(machine, followed, advanced);
  else followRows(machine, followed);
  copyRows({ source: next, target: cursorsUpTo(machine, depth), to: requests.slots });
}
