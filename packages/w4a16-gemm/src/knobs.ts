import type { Knobs } from "@warpfuse/core";
import { hopperKnobs } from "#gemm-kit";

export const HOPPER_TILES = ["128x256", "128x128"] as const;

const { schedule, pieces, cluster, band } = hopperKnobs;

export const knobs = {
  tile: {
    description: "Weight rows by tokens of a Hopper block, Hopper's streamed program, or one of the two for every GPU",
    values: [...HOPPER_TILES, "streamed", "few-rows", "portable"],
  },
  height: {
    description: "Weight rows of a streamed tile, or of a few-rows block, which has at most 48",
    values: [16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 240, 256, 272, 288, 304, 320],
  },
  split: { description: "Blocks that share the depth of a streamed tile", values: [1, 2, 4, 8] },
  warps: {
    description: "That share the depth of a few-rows block",
    values: [2, 3, 4, 5, 6, 8, 10, 12, 16],
  },
  blocks: { description: "Blocks of the portable program for each SM", values: [1, 2, 3, 4] },
  prefetch: {
    description: "Bytes of each weight row that a block fetches into L2 while the kernel before it runs",
    values: [0, 128, 256, 512, 1024, 4096],
  },
  schedule,
  pieces,
  cluster,
  band,
} as const satisfies Knobs;
