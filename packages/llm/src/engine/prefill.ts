// The device's work in a prefill. Nothing here waits for the device.
import { scope, type Tensor } from "@warpfuse/core";
import { copyRows, embedding, resetCounts } from "@warpfuse/ops";
import { packBatch, uploadIndices } from "../models/Batch.ts";
import { type Half, hiddenStates, logitsOf } from "../models/Decoder.ts";
import { type NewTokens, proposeDrafts, runDraftHead, verifyDrafts } from "./chooseTokens.ts";
import type { Indices, Machine } from "./Machine.ts";
import type { FirstRow, Prefill, PromptChunk, WriteMasks } from "./Pass.ts";

/** Gets the logits of chunk `chunk`, from its row `first` on. They last until it returns. */
export type TakeLogits = (chunk: number, first: number, logits: Tensor<"float32">) => void;

export interface PrefillHooks {
  /** The most rows of a prompt whose logits exist at once. */
  readonly scoredRows: number;
  readonly takeLogits: TakeLogits;
  readonly writeMasks: WriteMasks | undefined;
  /** Gets the first token of each prompt that ends, ahead of the draft head's work. */
  readonly takeTokens: (first: NewTokens) => void;
}

/** The token after each of a chunk's. `missing` stands for the one after the prompt. */
export function followingIds({ ids, next }: PromptChunk, missing: number): number[] {
  return [...ids.slice(1), next ?? missing];
}

function prepareCache({ cache }: Machine, { starts, chunks }: Prefill): void {
  for (const { slot, from, copy } of starts) {
    cache.startSlot(slot, from);
    if (copy) cache.copyPage(...copy);
  }
  for (const { keep } of chunks) if (keep) cache.clearLog(keep.slot);
}

/** Fills a slot's token counts and logit bias, if its sequence has a use for them. */
function prepareSampler({ counts, biases }: Machine, { slot, history, logitBias }: FirstRow): void {
  const { device } = counts;
  if (history) {
    const prompt = uploadIndices(device, history.prompt);
    const generated = uploadIndices(device, history.generated);
    resetCounts({ counts, slot: uploadIndices(device, [slot]), prompt, generated });
  }
  if (logitBias?.size) {
    // `copyRows` scatters 32-bit words, whatever they mean.
    const source = device.tensor([...logitBias.values()], [logitBias.size, 1], "float32").view("int32");
    const target = biases.select(0, slot).fill(0).view("int32").reshape([-1, 1]);
    copyRows({ source, target, to: uploadIndices(device, [...logitBias.keys()]) });
  }
}

function scoreChunk({ model }: Machine, chunk: number, hidden: Half, { scoredRows, takeLogits }: PrefillHooks): void {
  const [rows] = hidden.shape;
  for (let first = 0; first < rows; first += scoredRows) {
    const slice = hidden.narrow(0, first, Math.min(scoredRows, rows - first));
    scope(() => takeLogits(chunk, first, logitsOf(model, model.head, slice)));
  }
}

export function prefill(machine: Machine, pass: Prefill, hooks: PrefillHooks): void {
  const { model, cache, table, cursors, draftHead } = machine;
  const { chunks, isMasked = false } = pass;
  const upload = (values: readonly number[]): Indices => uploadIndices(cursors.device, values);
  scope(() => {
    prepareCache(machine, pass);
    const batch = packBatch(cursors.device, chunks);
    const hidden = hiddenStates(model, batch, cache);

    const endings: { firstRow: FirstRow; lastRow: number; length: number }[] = [];
    let row = 0;
    for (const [n, { ids, first, firstRow, wantsLogits, promptLogprobs }] of chunks.entries()) {
      if (wantsLogits || promptLogprobs !== undefined) scoreChunk(machine, n, hidden.narrow(0, row, ids.length), hooks);
      row += ids.length;
      if (firstRow) endings.push({ firstRow, lastRow: row - 1, length: first + ids.length });
    }
    const following = upload(draftHead ? chunks.flatMap((chunk) => followingIds(chunk, 0)) : []);
    if (endings.length === 0) {
      // The draft head still needs keys and values for these tokens.
      if (draftHead) runDraftHead(machine, { ...batch, ids: following }, hidden, upload([0]));
      return;
    }

    const firstRows = endings.map(({ firstRow }) => firstRow);
    table.write(firstRows, firstRows.length);
    for (const firstRow of firstRows) prepareSampler(machine, firstRow);
    if (isMasked && hooks.writeMasks) machine.masks.write(hooks.writeMasks);
    const requests = table.first(endings.length);
    const lastRows = upload(endings.map(({ lastRow }) => lastRow));
    const lengths = upload(endings.map(({ length }) => length));
    const logits = logitsOf(model, model.head, embedding({ table: hidden, ids: lastRows }));
    const drafts = cursors.device.empty([endings.length, 0], "int32");
    const { tokens, next } = verifyDrafts(machine, { requests, logits, lengths, drafts, isMasked });
    hooks.takeTokens({ tokens, logits });
    if (draftHead) {
      copyRows({ source: tokens, target: following.reshape([-1, 1]), to: lastRows });
      proposeDrafts(machine, requests, runDraftHead(machine, { ...batch, ids: following }, hidden, lastRows), next);
    }
    copyRows({ source: next, target: cursors, to: requests.slots });
  });
}
