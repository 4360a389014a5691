// Qwen's image processor: the size that a picture gets, and the values of its bytes.
import { WarpfuseError } from "@warpfuse/core";
import { formatError, roundEven } from "@warpfuse/core/kit";
import { z } from "zod";
import type { FittedPicture, Grid, Pixels, Size } from "./Pixels.ts";
import { resized } from "./resized.ts";
import { type Patching, readJson, size } from "./towers/TowerConfig.ts";

const BICUBIC = 3;
const on = z.literal(true).optional();
const area = z.int().min(1).nullish();
const moderate = z.number().min(-1e9).max(1e9);

/** The defaults are transformers'. */
const CONFIG = z.object({
  do_resize: on,
  do_rescale: on,
  do_normalize: on,
  resample: z.literal(BICUBIC).optional(),
  rescale_factor: moderate.default(1 / 255),
  image_mean: z.array(moderate).length(3).default([0.48145466, 0.4578275, 0.40821073]),
  image_std: z.array(moderate.min(1e-9)).length(3).default([0.26862954, 0.26130258, 0.27577711]),
  min_pixels: area,
  max_pixels: area,
  size: z.object({ shortest_edge: area, longest_edge: area, min_pixels: area, max_pixels: area }).nullish(),
  patch_size: size.default(14),
  temporal_patch_size: size.default(2),
  merge_size: size.default(2),
});

/** More would take the tower minutes. */
const MOST_PIXELS = 2 ** 24;
const MOST_ASPECT = 200;

export interface Processor {
  /** A token's side, and the bounds of a picture's area, in pixels. */
  readonly side: number;
  readonly least: number;
  readonly most: number;
  /** For each channel, a byte's value is `byte * factor + offset`. */
  readonly factors: readonly number[];
  readonly offsets: readonly number[];
}

/** Reads a `preprocessor_config.json`, which errors call `file`. */
export function readProcessor(json: unknown, { patch, frames, merge }: Patching, file: string): Processor {
  const it = readJson(CONFIG, json, file);
  if (it.patch_size !== patch || it.temporal_patch_size !== frames || it.merge_size !== merge)
    throw formatError(`${file}: the patches differ from those of the model's vision_config`);
  const least = it.min_pixels ?? it.size?.shortest_edge ?? it.size?.min_pixels ?? 56 ** 2;
  if (least > MOST_PIXELS) throw formatError(`${file}: a picture of at least ${least} pixels is too large`);
  return {
    side: patch * merge,
    least,
    most: it.max_pixels ?? it.size?.longest_edge ?? it.size?.max_pixels ?? 1280 * 28 ** 2,
    factors: it.image_std.map((deviation) => it.rescale_factor / deviation),
    offsets: it.image_std.map((deviation, channel) => -it.image_mean[channel] / deviation),
  };
}

/** Whole tokens, in about the picture's proportions and within the processor's bounds. */
export function gridFor({ width, height }: Size, { side, least, most }: Omit<Processor, "factors" | "offsets">): Grid {
  if (Math.max(width, height) > MOST_ASPECT * Math.min(width, height)) {
    const problem = `the picture has ${width} x ${height} pixels`;
    throw new WarpfuseError("ERR_ARGUMENT", `${problem}; one side may be at most ${MOST_ASPECT} times the other`);
  }
  const gridBy = (tokensOf: (pixels: number) => number): Grid => ({ rows: tokensOf(height), columns: tokensOf(width) });
  const nearest = gridBy((it) => roundEven(it / side));
  const pixels = nearest.rows * nearest.columns * side ** 2;
  // The order of the arithmetic is transformers', because its rounding decides where a side comes out whole.
  if (pixels > most) return gridBy((it) => Math.max(Math.floor(it / Math.sqrt((height * width) / most) / side), 1));
  return pixels < least ? gridBy((it) => Math.ceil((it * Math.sqrt(least / (height * width))) / side)) : nearest;
}

/** An RGB picture at the size that the processor gives it. */
export async function fitted(picture: Pixels, processor: Processor): Promise<FittedPicture> {
  const grid = gridFor(picture, processor);
  const size = { width: grid.columns * processor.side, height: grid.rows * processor.side };
  return { ...(await resized(picture, size, "cubic")), grid };
}
