import type { Config, Knobs } from "@warpfuse/core";

/** What a caller may choose of the two Hopper programs. Each operation adds `tile`, with the tiles that it has. */
export const hopperKnobs = {
  schedule: { description: "Whether the last wave's tiles are shared among blocks", values: ["regular", "stream-k"] },
  pieces: { description: "Stream-K gives no block less than a tile's depth divided by this", values: [1, 2, 3, 4, 8] },
  cluster: { description: "Blocks that share one fetch of the weights", values: [1, 2] },
  band: { description: "Tiles go down this many before they move across", values: [2, 4, 8, 16] },
  height: { description: "Weight rows in a streamed tile", values: [16, 32, 48, 64, 80, 96, 112, 128] },
  split: { description: "Blocks that share the depth of a streamed tile", values: [1, 2, 4, 8] },
} as const satisfies Knobs;

export type Tile = `128x${64 | 80 | 128 | 160 | 192 | 256}`;

export type HopperConfig = Config<typeof hopperKnobs> & { readonly tile?: string | undefined };
