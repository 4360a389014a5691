import type { Knobs } from "@warpfuse/core";
import { hopperKnobs } from "#gemm-kit";

export const HOPPER_TILES = ["128x256", "128x128", "128x64"] as const;

const { schedule, pieces, cluster, band } = hopperKnobs;

export const knobs = {
  tile: {
    description: "Weight rows by tokens of a Hopper block, or one of the two programs for every GPU",
    values: [...HOPPER_TILES, "few-rows", "portable"],
  },
  height: { description: "Weight rows of a block of the few-rows program", values: [16, 32] },
  warps: {
    description: "Of a block. With few rows they share its depth; in the portable program each has 32 weight rows",
    values: [2, 3, 4, 5, 6, 8, 10, 12, 16],
  },
  blocks: { description: "Blocks of the portable program for each SM", values: [1, 2, 3, 4] },
  prefetch: {
    description: "Bytes of each weight row that a block fetches into L2 while the kernel before it runs",
    values: [0, 256, 512, 1024, 4096],
  },
  schedule,
  pieces,
  cluster,
  band,
} as const satisfies Knobs;
