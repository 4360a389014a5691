// The plan of portable.cu.
import { ceilDiv, type Params, type Planner, type Program } from "@warpfuse/core/kit";
import type { knobs } from "./knobs.ts";
import type { PackedGemm, W4Config } from "./PackedGemm.ts";

const STEP_DEPTH = 128;
const WARP_ROWS = 32;

/** The kernels, by the tokens of a tile. `residentWarps` is what an SM has registers for. */
const KERNELS = [
  { tokens: 16, warps: 4, stages: 4, residentWarps: 16 },
  { tokens: 32, warps: 8, stages: 4, residentWarps: 8 },
  { tokens: 64, warps: 8, stages: 3, residentWarps: 8 },
] as const;

/** The system keeps this much shared memory for each block. */
const RESERVED_BYTES = 1024;

/** Joining a piece costs about as much as a few steps. */
const LEAST_SHARE = 4;
const MOST_PIECES = 16;

/** A second block on an SM hides more waits, but doubles the pieces, so it needs this many steps of its own. */
const LEAST_STEPS_OF_SECOND_BLOCK = 6;

type Schedule = Record<"workers" | "steps" | "wholeTiles" | "sharedTiles" | "share", number>;

/** Stream-K over at most `most` workers. */
function scheduleOf(down: number, across: number, steps: number, most: number): Schedule {
  const tiles = down * across;
  // With one row of tiles no weight is read twice, so workers may be out of step, and the last whole wave is shared
  // too.
  const sharedTiles = Math.min((tiles % most) + (down === 1 && tiles % most > 0 ? most : 0), tiles);
  const share = Math.max(ceilDiv(sharedTiles * steps, most), ceilDiv(steps, MOST_PIECES), Math.min(LEAST_SHARE, steps));
  const wholeTiles = tiles - sharedTiles;
  const workers = wholeTiles > 0 ? most : ceilDiv(sharedTiles * steps, share);
  return { workers, steps, wholeTiles, sharedTiles, share };
}

export function planPortable(gemm: PackedGemm, asked: W4Config, planner: Planner): Program<typeof knobs> {
  const { rows, weightRows, depth, a, weight, epilogue } = gemm;
  const { smCount, sharedMemoryPerBlock } = planner.target;
  const { tokens, warps, stages, residentWarps } = KERNELS.find((it) => rows <= it.tokens) ?? KERNELS[2];
  const sharedBytes = stages * STEP_DEPTH * (2 * tokens + (warps * WARP_ROWS) / 2);
  const down = ceilDiv(rows, tokens);
  const across = ceilDiv(weightRows, warps * WARP_ROWS);
  const steps = ceilDiv(depth, STEP_DEPTH);

  const fitting = Math.min(
    residentWarps / warps,
    (sharedMemoryPerBlock + RESERVED_BYTES) / (sharedBytes + RESERVED_BYTES),
  );
  const isLong = down * across * steps >= 2 * smCount * LEAST_STEPS_OF_SECOND_BLOCK;
  const { blocks = fitting >= 2 && isLong ? 2 : 1, prefetch = 256, band = 8 } = asked;
  const schedule = scheduleOf(down, across, steps, blocks * smCount);
  const { workers, wholeTiles, sharedTiles, share } = schedule;
  const isCut = sharedTiles > 0 && share % steps !== 0;
  const scheduler: Params = {
    ...schedule,
    order: { down, across, band },
    partials: isCut
      ? planner.scratch("partial sums", [workers + sharedTiles, warps * WARP_ROWS, tokens], "float32")
      : null,
    arrivals: isCut ? planner.restoredCounters("arrivals", sharedTiles * warps) : null,
  };
  const params = { a, weight, out: planner.matrix(gemm.out), epilogue, scheduler, prefetchBytes: prefetch };
  return {
    name: "portable",
    reason: `${workers} blocks take ${wholeTiles} whole tiles and share ${sharedTiles}`,
    config: { tile: "portable", blocks, prefetch, band },
    launches: [{ kernel: `portable.${gemm.format}.${tokens}`, grid: [workers], sharedBytes, params }],
  };
}
