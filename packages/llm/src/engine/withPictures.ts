import { type Batch, type PictureRows, uploadIndices } from "../models/Batch.ts";
import { offsetsOf, tokensIn } from "../models/Vision.ts";
import type { PromptChunk } from "./Pass.ts";
import type { Tower } from "./Tower.ts";

export interface PicturedBatch {
  readonly batch: Batch;
  /** The pictures' rows for the draft head, which reads the token after each of the batch's. */
  readonly ahead?: readonly PictureRows[];
}

/** Adds the pictures of a batch's chunks, which begin at the rows `firsts`. Use it in a scope. */
export function withPictures(
  batch: Batch,
  chunks: readonly PromptChunk[],
  firsts: readonly number[],
  tower: Tower | undefined,
): PicturedBatch {
  if (!chunks.some(({ pictures }) => pictures?.length)) return { batch };
  if (!tower) throw new Error("A prompt has pictures, but the model has no vision tower.");
  const own: PictureRows[] = [];
  const ahead: PictureRows[] = [];
  for (const [n, { ids, first, pictures = [] }] of chunks.entries()) {
    for (const picture of pictures) {
      const from = Math.max(picture.first, first);
      const to = Math.min(picture.first + tokensIn(picture.grid), first + ids.length + 1);
      const values = tower.rowsOf(picture, from - picture.first, to - from);
      for (const [lead, list] of [own, ahead].entries()) {
        const start = Math.max(from, first + lead);
        const count = Math.min(to, first + lead + ids.length) - start;
        if (count > 0)
          list.push({ row: firsts[n] + start - first - lead, values: values.narrow(0, start - from, count) });
      }
    }
  }
  const offsets = uploadIndices(
    batch.ids.device,
    Array(2 * firsts[0])
      .fill(0)
      .concat(...chunks.map(offsetsOf)),
  );
  const mrope = { offsets: offsets.reshape([-1, 2]), sections: tower.vision.sections };
  return { batch: { ...batch, mrope, pictureRows: own }, ahead };
}
