// Qwen2.5-VL's image processor: from a picture to normalised patches, in the order of their windows.
import { formatError, roundEven } from "@warpfuse/core/kit";
import { z } from "zod";
import { moderate, positive, readPart } from "../models/readPart.ts";
import type { Grid } from "../pipeline/Grid.ts";
import { type Pixels, resized, type Size } from "../pipeline/pictures.ts";
import { size } from "./parts.ts";
import type { QwenVisionConfig } from "./qwenConfig.ts";

const FILE = "text_processor/preprocessor_config.json";
const BICUBIC = 3;
const on = z.literal(true).optional();
const area = z.int().min(1).nullish();

/** The defaults are transformers'. */
const CONFIG = z.object({
  do_resize: on,
  do_rescale: on,
  do_normalize: on,
  resample: z.literal(BICUBIC).optional(),
  rescale_factor: moderate.default(1 / 255),
  image_mean: z.array(moderate).length(3).default([0.48145466, 0.4578275, 0.40821073]),
  image_std: z.array(positive).length(3).default([0.26862954, 0.26130258, 0.27577711]),
  min_pixels: area,
  max_pixels: area,
  size: z.object({ shortest_edge: area, longest_edge: area, min_pixels: area, max_pixels: area }).nullish(),
  patch_size: size.default(14),
  temporal_patch_size: size.default(2),
  merge_size: size.default(2),
});

/** More would take the tower minutes. */
const MOST_PIXELS = 2 ** 24;

export function readProcessor(json: unknown, { patch, frames, merge }: QwenVisionConfig) {
  const it = readPart(CONFIG, json, FILE);
  if (it.patch_size !== patch || it.temporal_patch_size !== frames || it.merge_size !== merge)
    throw formatError(`${FILE}: the patches differ from those of the text encoder's vision_config`);
  const least = it.min_pixels ?? it.size?.shortest_edge ?? it.size?.min_pixels ?? 56 ** 2;
  if (least > MOST_PIXELS) throw formatError(`${FILE}: a picture of at least ${least} pixels is too large`);
  return {
    least,
    most: it.max_pixels ?? it.size?.longest_edge ?? it.size?.max_pixels ?? 1280 * 28 ** 2,
    /** For each channel, the value of each byte. */
    levels: it.image_mean.map((mean, c) =>
      Float32Array.from({ length: 256 }, (_, byte) => (byte * it.rescale_factor - mean) / it.image_std[c]),
    ),
  };
}

type Processor = ReturnType<typeof readProcessor>;

export interface Patches {
  /** In merged tokens. */
  readonly grid: Grid;
  /** `[patches, channels * frames * patch * patch]` */
  readonly values: Float32Array;
  /** Each patch's row and column, and the range of the patches in its window. */
  readonly positions: readonly number[][];
  readonly windows: readonly number[][];
  /** For each merged token, row by row, its place in the windows' order. */
  readonly places: readonly number[];
}

/** Whole tokens of `side` pixels, in about the picture's proportions and within the processor's bounds. */
export function gridFor(
  { width, height }: Size,
  side: number,
  { least, most }: Pick<Processor, "least" | "most">,
): Grid {
  const gridBy = (round: (tokens: number) => number, pixels = width * height): Grid => {
    const [rows, columns] = [height, width].map((it) => round((it * Math.sqrt(pixels / (width * height))) / side));
    return { rows, columns };
  };
  const nearest = gridBy(roundEven);
  const pixels = nearest.rows * nearest.columns * side ** 2;
  if (pixels > most) return gridBy((it) => Math.max(Math.floor(it), 1), most);
  return pixels < least ? gridBy(Math.ceil, least) : nearest;
}

/** The merged tokens of each window, as rows and columns. */
function windowsOf({ rows, columns }: Grid, side: number): number[][][] {
  const windows: number[][][] = [];
  for (let token = 0; token < rows * columns; token++) {
    const row = Math.floor(token / columns);
    const column = token % columns;
    const at = Math.floor(row / side) * Math.ceil(columns / side) + Math.floor(column / side);
    windows[at] ??= [];
    windows[at].push([row, column]);
  }
  return windows;
}

/** A still picture is the same in every frame. */
function valuesAt(
  positions: readonly number[][],
  { pixels, width }: Pixels,
  { patch, frames }: QwenVisionConfig,
  { levels }: Processor,
): Float32Array {
  const area = patch * patch;
  const values = new Float32Array(positions.length * 3 * frames * area);
  for (let plane = 0; plane < 3 * positions.length; plane++) {
    const [row, column] = positions[Math.floor(plane / 3)];
    const ofBytes = levels[plane % 3];
    const first = plane * frames * area;
    for (let y = 0, at = first; y < patch; y++) {
      const start = 3 * ((row * patch + y) * width + column * patch) + (plane % 3);
      for (let x = 0; x < patch; x++) values[at++] = ofBytes[pixels[start + 3 * x]];
    }
    for (let frame = 1; frame < frames; frame++) values.copyWithin(first + frame * area, first, first + area);
  }
  return values;
}

export async function patchesOf(picture: Pixels, config: QwenVisionConfig, processor: Processor): Promise<Patches> {
  const { patch, merge } = config;
  const grid = gridFor(picture, patch * merge, processor);
  const fitted = await resized(
    picture,
    { width: grid.columns * patch * merge, height: grid.rows * patch * merge },
    "cubic",
  );
  const positions: number[][] = [];
  const windows: number[][] = [];
  const places: number[] = [];
  for (const tokens of windowsOf(grid, config.window)) {
    const range = [positions.length, positions.length + tokens.length * merge ** 2];
    for (const [row, column] of tokens) {
      places[row * grid.columns + column] = positions.length / merge ** 2;
      for (let i = 0; i < merge ** 2; i++) {
        positions.push([row * merge + Math.floor(i / merge), column * merge + (i % merge)]);
        windows.push(range);
      }
    }
  }
  return { grid, values: valuesAt(positions, fitted, config, processor), positions, windows, places };
}
