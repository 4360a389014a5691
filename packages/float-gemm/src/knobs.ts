import type { Knobs } from "@warpfuse/core";
import { hopperKnobs } from "#gemm-kit";

export const TILES = ["128x256", "128x128"] as const;
/** A decoder's batches have few row tiles, and fill the SMs only at the right width. */
export const BLOCK_SCALED_TILES = [...TILES, "128x192", "128x160", "128x80"] as const;

export const knobs = {
  tile: {
    description: "Rows by weight rows of a block, or the program for few rows",
    values: [...BLOCK_SCALED_TILES, "streamed"],
  },
  ...hopperKnobs,
} as const satisfies Knobs;
