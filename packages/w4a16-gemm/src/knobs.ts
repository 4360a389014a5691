import type { Knobs } from "@warpfuse/core";

export const knobs = {} as const satisfies Knobs;
