import type { Knobs } from "@warpfuse/core";
import { hopperKnobs } from "#gemm-kit";

export const knobs = {
  tile: {
    description: "Rows by weight rows of a block, or the program for few rows",
    values: ["128x256", "128x128", "streamed"],
  },
  ...hopperKnobs,
} as const satisfies Knobs;
