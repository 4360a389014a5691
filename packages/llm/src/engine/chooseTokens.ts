// What follows the forward pass in a prefill and in a step alike: sampling, acceptance and drafting. Use it in a scope.
import type { Tensor } from "@warpfuse/core";
import { acceptDrafts, placeTokens, sample } from "@warpfuse/ops";
import type { Batch } from "../models/Batch.ts";
import { type KvPages, PAGE_SIZE } from "../models/Cache.ts";
import { type Half, logitsOf } from "../models/Decoder.ts";
import { type Drafted, type DraftHead, draftStates } from "../models/draftHead.ts";
import { CURSOR, type Indices, type Machine } from "./Machine.ts";
import type { Requests } from "./RequestTable.ts";

/** A pass's new tokens, on the device. */
export interface NewTokens {
  /** A row for each sequence, padded with -1. */
  readonly tokens: Indices;
  /** What each of those was sampled from. */
  readonly logits: Tensor<"float32">;
}

interface Verification {
  readonly requests: Requests;
  /** For each sequence, a row after its last token and one after each draft. */
  readonly logits: Tensor<"float32">;
  readonly lengths: Indices;
  readonly drafts: Indices;
  readonly isMasked: boolean;
}

interface Verified {
  /** The model's choice in every row of logits, kept or not. */
  readonly sampled: Indices;
  readonly tokens: Indices;
  /** The row of each sequence's last kept token. */
  readonly lastRows: Indices;
  /** The cursors behind the kept tokens, still without drafts. */
  readonly next: Indices;
}

/** Unwritten cursors whose columns are dense. */
export function emptyCursors({ cursors }: Machine, count: number): Indices {
  return cursors.device.empty([cursors.shape[1], count], "int32").permute(1, 0);
}

function samplerInputs({ counts, biases }: Machine, { settings, seeds, slots, biasRows }: Requests) {
  return { settings, seeds, counts, slots, biases, biasRows };
}

/** Samples every row, and keeps the tokens that the drafts foresaw and one more. */
export function verifyDrafts(
  machine: Machine,
  { requests, logits, lengths, drafts, isMasked }: Verification,
): Verified {
  const { counts, model } = machine;
  const { slots, limits, endTokens } = requests;
  const [count] = lengths.shape;
  const masks = isMasked ? machine.masks.first(logits.shape[0]) : {};
  const own = sample({ ...samplerInputs(machine, requests), ...masks, logits, positions: lengths, drafts });
  // Only rank 0 has the masks. Its tokens are far fewer bytes to send.
  const sampled = isMasked && model.ranks ? model.ranks.broadcast(own) : own;
  const next = emptyCursors(machine, count);
  const out = {
    length: next.select(1, CURSOR.length),
    accepted: next.select(1, CURSOR.accepted),
    token: next.select(1, CURSOR.token),
  };
  const { tokens, row } = acceptDrafts(
    { sampled: sampled.reshape([count, -1]), drafts, lengths, limits, endTokens, counts, slots },
    { out },
  );
  return { sampled, tokens, lastRows: row, next };
}

/** Runs the draft head over a pass's rows, whose following tokens are `batch.ids`, and gives its `picked` rows. */
export function runDraftHead(machine: Machine, batch: Batch, hidden: Half, picked?: Indices): Drafted {
  const { model, draftHead, cache } = machine;
  return draftStates(model, draftHead as DraftHead, cache.draftPages as KvPages, batch, hidden, picked);
}

/**
 * Fills the drafts of the `next` cursors. Each is sampled with the random numbers that will decide its position, so a
 * draft is accepted whenever the two distributions pick the same token, and the reply is the one that no drafts give.
 */
export function proposeDrafts(machine: Machine, requests: Requests, first: Drafted, next: Indices): void {
  const { head } = machine.draftHead as DraftHead;
  const { slots, pageTable } = requests;
  const [count, columns] = next.shape;
  const width = columns - CURSOR.drafts;
  const cuSeqlens = machine.singleBounds.narrow(0, 0, count + 1);
  const placed = placeTokens({ lengths: next.select(1, CURSOR.length), pageTable }, { width, pageSize: PAGE_SIZE });
  let state = first;
  for (let k = 0; k < width; k++) {
    const ids = next.select(1, CURSOR.drafts + k);
    const drafts = next.narrow(1, CURSOR.drafts, k);
    const lengths = placed.keys.select(1, k);
    using logits = logitsOf(machine.model, head, state.forHead);
    sample({ ...samplerInputs(machine, requests), logits, positions: lengths, drafts }, { out: ids });
    if (k === width - 1) return;
    const positions = placed.positions.select(1, k);
    const cacheRows = placed.cacheRows.select(1, k);
    state = runDraftHead(machine, { ids, positions, cacheRows, cuSeqlens, lengths, pageTable, slots }, state.hidden);
  }
}
