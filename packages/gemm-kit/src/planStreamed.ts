// The plan of include/warpfuse/gemm/streamed.cuh.

import type { Planner } from "@warpfuse/core/kit";
import { ceilDiv, itemBytes, TensorMap } from "@warpfuse/core/kit";
import { blockScaleViews, type Gemm, wholeVectors } from "./Gemm.ts";
import { type HopperConfig, hopperKnobs } from "./hopperKnobs.ts";
import type { HopperProgram } from "./planTiles.ts";
import { STEP_BYTES } from "./tileSchedule.ts";

/** Streaming is the default up to this many rows. */
const FEW_ROWS = 64;
/** It is also the default for weights so narrow that they would make a single column of tiles. */
const FEW_WEIGHT_ROWS = 128;
const MOST_ROWS = 512;

/**
 * Of each block's weights. More only queues in DRAM, and delays the previous kernel (H100; `warpfuse bench floatGemm`).
 */
const BYTES_IN_FLIGHT = 72 * 1024;
const EARLY_STEPS = 6;

/** Over half of an SM's, because two blocks on one SM would leave another idle. */
const LEAST_SHARED_BYTES = 120 * 1024;
const MOST_SHARED_BYTES = 220 * 1024;
const MOST_STAGES = 16;

interface Spread {
  readonly height: (typeof hopperKnobs.height.values)[number];
  readonly split: (typeof hopperKnobs.split.values)[number];
  readonly tiles: number;
  readonly workers: number;
  readonly nanoseconds: number;
}

/** A cluster lies within one GPC, whose SMs may not divide by its size: an H100 holds 66 of 2, 30 of 4 and 15 of 8. */
export function mostClusters(smCount: number, size: number): number {
  return Math.floor((size > 2 ? 0.91 * smCount : smCount) / size);
}

function spreads({ rows, weightRows }: Gemm, tokens: number, steps: number, smCount: number): Spread[] {
  const groups = ceilDiv(rows, tokens);
  return hopperKnobs.split.values.flatMap((split) =>
    hopperKnobs.height.values.flatMap((height) => {
      const tiles = ceilDiv(weightRows, height);
      const waves = ceilDiv(tiles, Math.max(1, Math.floor(mostClusters(smCount, split) / groups)));
      if (split > 1 && (waves > 1 || split > steps)) return [];
      const step = Math.max(150, 2.5 * tokens, ((height + Math.min(rows, tokens)) * STEP_BYTES) / 45);
      const nanoseconds = waves * (ceilDiv(steps, split) * step + 300) + (split > 1 ? 300 : 0);
      return [{ height, split, tiles, workers: ceilDiv(tiles, waves), nanoseconds }];
    }),
  );
}

/** Whether the streamed program is the one asked for, or the best where nothing is asked. */
export function isStreamed(
  { rows, weightRows }: Pick<Gemm, "rows" | "weightRows">,
  { tile, height, split, ...others }: HopperConfig,
): boolean {
  if (tile ?? height ?? split) return (tile ?? "streamed") === "streamed" && rows <= MOST_ROWS;
  return (
    rows <= (weightRows <= FEW_WEIGHT_ROWS ? MOST_ROWS : FEW_ROWS) &&
    Object.values(others).every((it) => it === undefined)
  );
}

/** The kernels are named `kernel`.TOKENS. The weights' rows are aligned. */
export function planStreamed(
  gemm: Gemm,
  kernel: string,
  asked: HopperConfig,
  planner: Planner,
): HopperProgram<"streamed"> {
  const tokens = gemm.rows <= 16 ? 16 : 64;
  const steps = ceilDiv(gemm.depth * itemBytes(gemm.a.dtype), STEP_BYTES);
  const all = spreads(gemm, tokens, steps, planner.target.smCount).sort((a, b) => a.nanoseconds - b.nanoseconds);
  const agrees = (it: Spread): boolean =>
    (asked.height ?? it.height) === it.height && (asked.split ?? it.split) === it.split;
  const { height, split, tiles, workers } = all.find(agrees) ?? all[0];
  const stageBytes = (height + tokens) * STEP_BYTES;
  const fixedBytes = 600 * tokens + 2560;
  const wanted = Math.round(BYTES_IN_FLIGHT / (height * STEP_BYTES));
  const stages = Math.min(MOST_STAGES, wanted, Math.floor((MOST_SHARED_BYTES - fixedBytes) / stageBytes));
  const sharedBytes = Math.max(stages * stageBytes + fixedBytes, LEAST_SHARED_BYTES);
  const params = {
    a: new TensorMap(gemm.a, [tokens]),
    weights: gemm.halvesOf(gemm.weights).map((it) => new TensorMap(it, [height / 2])),
    out: wholeVectors(gemm.out, planner),
    epilogue: gemm.epilogue,
    blockScales: blockScaleViews(gemm, planner),
    halfRows: height / 2,
    tiles,
    steps,
    split,
    splitBits: Math.log2(split),
    earlySteps: EARLY_STEPS,
    stages,
  };
  const grid = [workers * split, ceilDiv(gemm.rows, tokens)] as const;
  return {
    name: "streamed",
    reason: `with ${gemm.rows} rows, reading the weights takes the time: ${workers * split} blocks read ${tiles} tiles`,
    config: { tile: "streamed", height, split },
    launches: [{ kernel: `${kernel}.${tokens}`, grid, sharedBytes, clusterSize: split, params }],
  };
}
