import type { FittedPicture, Grid, Processor, Qwen3TowerConfig } from "@warpfuse/vision";

/** How a model sees pictures. */
export interface Vision {
  readonly tower: Qwen3TowerConfig;
  readonly processor: Processor;
  /** The token whose embeddings a picture's rows replace. */
  readonly padToken: number;
  /** How mRoPE shares out the pairs of columns. */
  readonly sections: readonly number[];
}

/** A picture's place in a prompt: a run of pad tokens, row by row. */
export interface PlacedPicture {
  readonly first: number;
  readonly grid: Grid;
  /** Equal only for equal content at an equal size, in one cache scope. */
  readonly key: string;
}

export type PromptPicture = PlacedPicture & FittedPicture;

export const tokensIn = ({ rows, columns }: Grid): number => rows * columns;

/** The pictures that have a token from `first` on and before `end`. */
export function picturesIn<T extends PlacedPicture>(pictures: readonly T[], first: number, end: number): T[] {
  return pictures.filter((it) => it.first < end && it.first + tokensIn(it.grid) > first);
}

/** A picture takes only as many positions as its longer side has tokens. */
const shiftBy = ({ grid }: PlacedPicture): number => Math.max(grid.rows, grid.columns) - tokensIn(grid);

/** What the pictures that end by `index` add to an index to give its position. It is never positive. */
export function shiftAt(pictures: readonly PlacedPicture[], index: number): number {
  return pictures.reduce((sum, it) => sum + (it.first + tokensIn(it.grid) <= index ? shiftBy(it) : 0), 0);
}

/** Consecutive tokens of a sequence. */
export interface Span {
  readonly ids: readonly number[];
  /** How many of the sequence's tokens came before these. */
  readonly first: number;
  /** What the pictures before these tokens add to an index to give its position. Default: 0. */
  readonly shift?: number | undefined;
  /** Those that have a token among these, or the next one. */
  readonly pictures?: readonly PlacedPicture[] | undefined;
}

/** Each token's position. All of a picture's tokens have that of its first. */
export function positionsOf({ ids, first, shift = 0, pictures = [] }: Span): number[] {
  const positions = ids.map((_, i) => first + i + shift);
  for (const picture of pictures) {
    const count = tokensIn(picture.grid);
    for (let i = Math.max(picture.first - first, 0); i < ids.length; i++) {
      const token = first + i - picture.first;
      positions[i] += token < count ? -token : shiftBy(picture);
    }
  }
  return positions;
}

/** Each token's row and column in its picture, and zeros for text: `[tokens, 2]`. */
export function offsetsOf({ ids, first, pictures = [] }: Span): number[] {
  const offsets: number[] = Array(2 * ids.length).fill(0);
  for (const { first: start, grid } of pictures) {
    for (let at = Math.max(start, first); at < Math.min(start + tokensIn(grid), first + ids.length); at++) {
      offsets[2 * (at - first)] = Math.floor((at - start) / grid.columns);
      offsets[2 * (at - first) + 1] = (at - start) % grid.columns;
    }
  }
  return offsets;
}
