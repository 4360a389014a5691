import type { Tensor } from "@warpfuse/core";
import type { Keeping } from "@warpfuse/gdn-verify";
import { concat } from "@warpfuse/layers";
import { PAGE_SIZE } from "./Cache.ts";
import { positionsOf, type Span } from "./Vision.ts";

type Indices = Tensor<"int32">;

/** The new tokens of B sequences, in consecutive rows. Only prompts can save snapshots. */
export interface RowRange extends Keeping<Indices> {
  readonly rows: number;
  /** `[B + 1]`, from 0 to `rows`. */
  readonly cuSeqlens: Indices;
  /** `[B]`: each sequence's length, with its new tokens. */
  readonly lengths: Indices;
  /** `[B, most pages]` */
  readonly pageTable: Indices;
  /** `[B]`: each sequence's recurrent state. */
  readonly slots: Indices;
  /**
   * `[B]`, for decoding alone: the tokens that the previous step kept, which is 1 after a prompt. Decoding sequences
   * all have the same number of rows.
   */
  readonly accepted?: Indices;
}

/** What the vision tower gave for a batch's rows from `row` on. */
export interface PictureRows {
  readonly row: number;
  readonly values: Tensor<"bfloat16">;
}

/** A pass's T rows, all on the device. */
export interface Batch {
  /** `[T]` */
  readonly ids: Indices;
  /** They stand in for those rows' embeddings. */
  readonly pictureRows?: readonly PictureRows[] | undefined;
  /** `[T]`. After a picture they are lower than the tokens' indices. */
  readonly positions: Indices;
  /** With pictures: what `ropeAppend` takes by these names. */
  readonly mrope?: { readonly offsets: Indices; readonly sections: readonly number[] } | undefined;
  /** `[T]`: where each token's key and value go, as `page * PAGE_SIZE + offset`. */
  readonly cacheRows: Indices;
  /** The decoding rows, the prompts' rows, or the first and then the second. */
  readonly ranges: readonly RowRange[];
}

/** One sequence's share of a pass. */
export interface Chunk extends Span {
  readonly pages: readonly number[];
  readonly slot: number;
  /** Saves the recurrent state after the sequence's first `length` tokens in `slot`. That point lies in this chunk. */
  readonly keep?: { readonly length: number; readonly slot: number } | undefined;
}

export function uploadIndices(device: Tensor["device"], values: readonly number[]): Indices {
  return device.tensor(values, [values.length], "int32");
}

/** Uploads the batch that prefills `chunks`. Use it in a scope. */
export function packBatch(device: Tensor["device"], chunks: readonly Chunk[]): Batch {
  const list = (values: readonly number[]): Indices => uploadIndices(device, values);
  const eachToken = (value: (index: number, chunk: Chunk) => number): Indices =>
    list(chunks.flatMap((chunk) => chunk.ids.map((_, i) => value(chunk.first + i, chunk))));
  const bounds = [0];
  for (const [n, { ids }] of chunks.entries()) bounds.push(bounds[n] + ids.length);
  const mostPages = Math.max(...chunks.map(({ pages }) => pages.length));
  const table = chunks.flatMap(({ pages }) => Array.from({ length: mostPages }, (_, i) => pages[i] ?? -1));
  const keeping = (): Keeping<Indices> => ({
    keepAfter: list(chunks.map(({ first, keep }) => (keep ? keep.length - first : 0))),
    keepSlots: list(chunks.map(({ keep }) => keep?.slot ?? -1)),
  });
  const range = {
    rows: bounds[chunks.length],
    cuSeqlens: list(bounds),
    lengths: list(chunks.map(({ first, ids }) => first + ids.length)),
    pageTable: list(table).reshape([chunks.length, mostPages]),
    slots: list(chunks.map(({ slot }) => slot)),
    ...(chunks.some(({ keep }) => keep) && keeping()),
  };
  return {
    ids: list(chunks.flatMap(({ ids }) => ids)),
    positions: list(chunks.flatMap(positionsOf)),
    cacheRows: eachToken((at, { pages }) => pages[Math.floor(at / PAGE_SIZE)] * PAGE_SIZE + (at % PAGE_SIZE)),
    ranges: [range],
  };
}

/** One pass over the rows of both. Use it in a scope. */
export function joinBatches(decoding: Batch, prompts: Batch): Batch {
  const joined = (name: "ids" | "positions" | "cacheRows"): Indices => concat([decoding[name], prompts[name]], 0);
  return {
    ids: joined("ids"),
    positions: joined("positions"),
    cacheRows: joined("cacheRows"),
    ranges: [...decoding.ranges, ...prompts.ranges],
  };
}
