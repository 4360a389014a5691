// The device's work in a prefill and in a step. Nothing here waits for the device, and a step can be captured.
import { scope, type Tensor } from "@warpfuse/core";
import { acceptDrafts, copyRows, embedding, placeTokens, resetCounts, sample } from "@warpfuse/ops";
import { type Batch, packBatch } from "../models/Batch.ts";
import { type Cache, type KvPages, PAGE_SIZE } from "../models/Cache.ts";
import { type Decoder, type Half, hiddenStates, logitsOf } from "../models/Decoder.ts";
import { type Drafted, type DraftHead, draftStates } from "../models/draftHead.ts";
import type { Prefill } from "./Pass.ts";
import type { Requests, RequestTable } from "./RequestTable.ts";

type Indices = Tensor<"int32">;

/** A model with all that lasts from one pass to the next. */
export interface Machine {
  readonly model: Decoder;
  readonly draftHead: DraftHead | undefined;
  readonly cache: Cache;
  readonly table: RequestTable;
  /**
   * Where each slot's sequence stands: its length, or 0 once it has ended; the tokens that its last pass kept; its last
   * token, which the next step runs; and the drafts after that.
   */
  readonly cursors: Indices;
  /** The penalties' memory, by slot. */
  readonly counts: Indices;
  /** `cuSeqlens` for sequences of one row each, and of a step's rows each. */
  readonly bounds: { readonly single: Indices; readonly step: Indices };
}

/** The columns of a cursor. */
export const [LENGTH, ACCEPTED, TOKEN, DRAFTS] = [0, 1, 2, 3];

/** Unwritten cursors whose columns are dense. */
function cursorsFor({ cursors }: Machine, count: number): Indices {
  return cursors.device.empty([cursors.shape[1], count], "int32").permute(1, 0);
}

/** Samples each row, keeps the tokens that the `drafts` foresaw and one more, and moves the cursors past them. */
function advance(machine: Machine, requests: Requests, logits: Tensor<"float32">, lengths: Indices, drafts: Indices) {
  const [{ counts }, { slots, settings, seeds, limits, endTokens }, [count]] = [machine, requests, lengths.shape];
  const next = cursorsFor(machine, count);
  const sampled = sample({ logits, settings, seeds, positions: lengths, counts, slots, drafts });
  const { tokens, row } = acceptDrafts(
    { sampled: sampled.reshape([count, -1]), drafts, lengths, limits, endTokens, counts, slots },
    { out: { length: next.select(1, LENGTH), accepted: next.select(1, ACCEPTED), token: next.select(1, TOKEN) } },
  );
  return { next, sampled, tokens, row };
}

/**
 * Fills the cursors' drafts. Each is sampled with the random numbers that will decide its position, so a draft is
 * accepted whenever the two distributions pick the same token, and the reply is the one that no drafts would give.
 */
function propose(machine: Machine, requests: Requests, first: Drafted, next: Indices): void {
  const { model, cache, counts } = machine;
  const [draftHead, pages] = [machine.draftHead as DraftHead, cache.draftPages as KvPages];
  const [{ slots, settings, seeds, pageTable }, [count, columns]] = [requests, next.shape];
  const cuSeqlens = machine.bounds.single.narrow(0, 0, count + 1);
  const width = columns - DRAFTS;
  const placed = placeTokens({ lengths: next.select(1, LENGTH), pageTable }, { width, pageSize: PAGE_SIZE });
  for (let k = 0, state = first; k < width; k++) {
    const [positions, cacheRows, lengths] = [placed.positions, placed.cacheRows, placed.keys].map((it) =>
      it.select(1, k),
    );
    const [ids, drafts] = [next.select(1, DRAFTS + k), next.narrow(1, DRAFTS, k)];
    using logits = logitsOf(model, draftHead.head, state.forHead);
    sample({ logits, settings, seeds, positions: lengths, counts, slots, drafts }, { out: ids });
    if (k === width - 1) return;
    const batch = { ids, positions, cacheRows, cuSeqlens, lengths, pageTable, slots };
    state = draftStates(model, draftHead, pages, batch, state.hidden);
  }
}

function firstDraft({ model, draftHead, cache }: Machine, batch: Batch, hidden: Half, picked: Indices): Drafted {
  return draftStates(model, draftHead as DraftHead, cache.draftPages as KvPages, batch, hidden, picked);
}

export interface Stepped {
  /** `[count, drafts + 1]`, padded with -1. */
  readonly tokens: Indices;
  /** For each of those. */
  readonly logits: Tensor<"float32">;
}

/** One step of the table's first `count` rows. */
export function step(machine: Machine, count: number): Stepped {
  const { model, cache, cursors } = machine;
  const width = cursors.shape[1] - TOKEN;
  return scope(() => {
    const requests = machine.table.first(count);
    const { slots, pageTable } = requests;
    const now = cursorsFor(machine, count);
    copyRows({ source: cursors, target: now, from: slots });
    const lengths = now.select(1, LENGTH);
    const placed = placeTokens({ lengths, pageTable }, { width, pageSize: PAGE_SIZE });
    const flat = (it: Indices): Indices => it.contiguous().reshape([count * width]);
    const batch = {
      ...{
        ids: flat(now.narrow(1, TOKEN, width)),
        positions: flat(placed.positions),
        cacheRows: flat(placed.cacheRows),
      },
      ...{ cuSeqlens: machine.bounds.step.narrow(0, 0, count + 1), lengths: placed.keys.select(1, width - 1) },
      ...{ pageTable, slots, accepted: now.select(1, ACCEPTED) },
    };
    const hidden = hiddenStates(model, batch, cache);
    const logits = logitsOf(model, model.head, hidden);
    const { next, sampled, tokens, row } = advance(
      machine,
      requests,
      logits,
      lengths,
      now.narrow(1, DRAFTS, width - 1),
    );
    if (machine.draftHead)
      propose(machine, requests, firstDraft(machine, { ...batch, ids: sampled }, hidden, row), next);
    copyRows({ source: next, target: cursors, to: slots });
    return { tokens, logits };
  });
}

/** Use it in a scope. */
function runChunks({ model, cache, cursors }: Machine, { starts, chunks }: Prefill): { batch: Batch; hidden: Half } {
  for (const { slot, from, copy } of starts) {
    cache.startSlot(slot, from);
    if (copy) cache.copyPage(...copy);
  }
  for (const { keep } of chunks) if (keep) cache.clearLog(keep.slot);
  const batch = packBatch(cursors.device, chunks);
  return { batch, hidden: hiddenStates(model, batch, cache) };
}

export function score(machine: Machine, pass: Prefill): Tensor<"float32"> {
  return scope(() => logitsOf(machine.model, machine.model.head, runChunks(machine, pass).hidden));
}

/** `onTokens` gets the first token of each prompt that ends, ahead of the draft head's work. */
export function prefill(machine: Machine, pass: Prefill, onTokens: (first: Stepped) => void): void {
  const { model, table, cursors, counts, draftHead } = machine;
  const list = (values: readonly number[]): Indices => cursors.device.tensor(values, [values.length], "int32");
  let end = 0;
  const endings = pass.chunks.flatMap(({ ids, first, ending }) => {
    end += ids.length;
    return ending ? [{ ending, row: end - 1, length: first + ids.length }] : [];
  });
  scope(() => {
    const { batch, hidden } = runChunks(machine, pass);
    const ids = list(draftHead ? pass.chunks.flatMap(({ ids, next = 0 }) => [...ids.slice(1), next]) : []);
    if (endings.length === 0) {
      if (draftHead) firstDraft(machine, { ...batch, ids }, hidden, list([0]));
      return;
    }
    table.write(
      endings.map(({ ending: { history, ...row } }) => row),
      endings.length,
    );
    for (const { slot, history } of endings.map(({ ending }) => ending)) {
      if (!history) continue;
      resetCounts({ counts, slot: list([slot]), prompt: list(history.prompt), generated: list(history.generated) });
    }
    const requests = table.first(endings.length);
    const [rows, lengths] = [list(endings.map(({ row }) => row)), list(endings.map(({ length }) => length))];
    const logits = logitsOf(model, model.head, embedding({ table: hidden, ids: rows }));
    const noDrafts = cursors.device.empty([endings.length, 0], "int32");
    const { next, tokens } = advance(machine, requests, logits, lengths, noDrafts);
    onTokens({ tokens, logits });
    if (draftHead) {
      copyRows({ source: tokens, target: ids.reshape([-1, 1]), to: rows });
      propose(machine, requests, firstDraft(machine, { ...batch, ids }, hidden, rows), next);
    }
    copyRows({ source: next, target: cursors, to: requests.slots });
  });
}
