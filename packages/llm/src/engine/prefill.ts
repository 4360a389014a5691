// The device's work in a prefill. Nothing here waits for the device.
import { scope, Tensor } from "@warpfuse/core";
import { concat } from "@warpfuse/layers";
import { copyRows, embedding, resetCounts } from "@warpfuse/ops";
import { joinBatches, packBatch, uploadIndices } from "../models/Batch.ts";
import { type Half, hiddenStates, type Logits, logitsOf } from "../models/Decoder.ts";
import { emptyCursors, followRows, type Pending, proposeDrafts, verifyDrafts } from "./chooseTokens.ts";
import type { Indices, Machine } from "./Machine.ts";
import type { FirstRow, Prefill, PromptChunk } from "./Pass.ts";
import { readCursors } from "./step.ts";
import { type PicturedBatch, withPictures } from "./withPictures.ts";

/** Gets the logits of chunk `chunk`, from its row `first` on. They last until it returns. */
export type TakeLogits = (chunk: number, first: number, logits: Logits) => void;

/** What the forward half of a prefill leaves for the second. */
interface Forward extends PicturedBatch {
  readonly hidden: Half;
  /** The replies that are under way, if there are any. Their rows come first. */
  readonly decoding: Pending | undefined;
}

/** A prompt that ends in the pass, and is followed by a reply. */
interface Ending {
  readonly firstRow: FirstRow;
  readonly lastRow: number;
  readonly length: number;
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

/** Each chunk's first row in the batch. */
function firstRowsOf({ rows, depth, chunks }: Prefill): number[] {
  const firsts = [rows.length * (depth + 1)];
  for (const [n, { ids }] of chunks.entries()) firsts.push(firsts[n] + ids.length);
  return firsts;
}

function endingsOf(pass: Prefill): Ending[] {
  const firsts = firstRowsOf(pass);
  return pass.chunks.flatMap(({ firstRow, first, ids }, n) =>
    firstRow ? { firstRow, lastRow: firsts[n + 1] - 1, length: first + ids.length } : [],
  );
}

function disposeWithin(value: unknown): void {
  if (value instanceof Tensor) value.dispose();
  else if (typeof value === "object" && value !== null) Object.values(value).forEach(disposeWithin);
}

/** The forward pass, and the logits of the chunks that want them, for at most `scoredRows` rows at once. */
export function forwardPrefill(
  machine: Machine,
  pass: Prefill,
  scoredRows: number,
  takeLogits: TakeLogits,
): Forward & Disposable {
  const { model, cache, cursors } = machine;
  const { rows, depth, chunks } = pass;
  const forward = scope(() => {
    prepareCache(machine, pass);
    const prompts = packBatch(cursors.device, chunks);
    const decoding = rows.length > 0 ? readCursors(machine, { size: rows.length, depth }) : undefined;
    const firsts = firstRowsOf(pass);
    const tokens = decoding ? joinBatches(decoding.batch, prompts) : prompts;
    const { batch, ahead } = withPictures(tokens, chunks, firsts, machine.tower);
    const hidden = hiddenStates(model, batch, cache);
    for (const [n, { ids, wantsLogits, promptLogprobs }] of chunks.entries()) {
      if (!wantsLogits && promptLogprobs === undefined) continue;
      for (let first = 0; first < ids.length; first += scoredRows) {
        const slice = hidden.narrow(0, firsts[n] + first, Math.min(scoredRows, ids.length - first));
        scope(() => takeLogits(n, first, logitsOf(model, slice)));
      }
    }
    return { batch, ahead, hidden, decoding };
  });
  return { ...forward, [Symbol.dispose]: () => disposeWithin(forward) };
}

/** Samples and drafts. `readTokens` is called once the machine has the tokens, ahead of the draft head's work. */
export function finishPrefill(machine: Machine, pass: Prefill, forward: Forward, readTokens: () => void): void {
  const { model, table, cursors, draftHead } = machine;
  const { rows, depth, chunks, isMasked = false } = pass;
  const { batch, ahead, hidden, decoding } = forward;
  const upload = (values: readonly number[]): Indices => uploadIndices(cursors.device, values);
  const endings = endingsOf(pass);
  const [decodingRows] = firstRowsOf(pass);
  const count = rows.length + endings.length;
  scope(() => {
    // Sampled tokens will take the places of the zeros.
    const following = upload([...Array(decodingRows).fill(0), ...chunks.flatMap((it) => followingIds(it, 0))]);
    const followed = { batch: { ...batch, ids: following, pictureRows: ahead }, hidden };
    if (count === 0) return followRows(machine, followed);

    const picked = upload([...Array(decodingRows).keys(), ...endings.map(({ lastRow }) => lastRow)]);
    logitsOf(model, embedding({ table: hidden, ids: picked }), machine.logits.narrow(0, 0, picked.shape[0]));
    const next = emptyCursors(machine, count, draftHead ? depth : 0);
    const parts: { sampled: Indices; lastRows: Indices }[] = [];
    if (decoding)
      parts.push(verifyDrafts(machine, decoding, { firstRow: 0, isMasked, next: next.narrow(0, 0, rows.length) }));
    if (endings.length > 0) {
      for (const { firstRow } of endings) prepareSampler(machine, firstRow);
      const starting = {
        requests: table.rows(rows.length, endings.length),
        lengths: upload(endings.map(({ length }) => length)),
        drafts: cursors.device.empty([endings.length, 0], "int32"),
      };
      const place = { firstRow: decodingRows, isMasked, next: next.narrow(0, rows.length, endings.length) };
      const { sampled } = verifyDrafts(machine, starting, place);
      parts.push({ sampled, lastRows: picked.narrow(0, decodingRows, endings.length) });
    }
    readTokens();

    const joined = (name: "sampled" | "lastRows"): Indices =>
      concat(
        parts.map((it) => it[name]),
        0,
      );
    copyRows({ source: joined("sampled").reshape([-1, 1]), target: following.reshape([-1, 1]), to: picked });
    proposeDrafts(machine, followed, { requests: table.rows(0, count), lastRows: joined("lastRows"), next });
  });
}
