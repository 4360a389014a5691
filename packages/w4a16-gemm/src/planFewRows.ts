// The plan of few_rows.cu.
import { ceilDiv, type Planner, type Program } from "@warpfuse/core/kit";
import { knobs } from "./knobs.ts";
import type { PackedGemm, W4Config } from "./PackedGemm.ts";

export const MOST_FEW_ROWS = 16;

/** The columns that a warp takes in one turn. */
const TURN_DEPTH = 256;

/** The warps whose registers fit an SM, by the kernel's weight rows and tokens. As `kMostThreads`. */
const RESIDENT_WARPS: Readonly<Record<string, number>> = { "16x8": 24, "32x8": 16, "32x16": 12 };

/** As many as let all blocks run at once, but none that would save no turn. */
function chooseWarps(blocksPerSm: number, resident: number, depth: number): NonNullable<W4Config["warps"]> {
  const turns = (warps: number): number => ceilDiv(depth, TURN_DEPTH * warps);
  const fitting = knobs.warps.values.filter((warps) => warps <= 4 || warps * blocksPerSm <= resident);
  const fewestTurns = turns(Math.max(...fitting));
  return fitting.find((warps) => turns(warps) === fewestTurns) ?? 4;
}

export function planFewRows(gemm: PackedGemm, asked: W4Config, planner: Planner): Program<typeof knobs> {
  const { rows, weightRows, depth, a, weight, epilogue } = gemm;
  const { smCount } = planner.target;
  const tokens = rows <= 8 ? 8 : MOST_FEW_ROWS;
  // Low blocks spread a small weight more evenly, and high ones read the activations half as often.
  const height = tokens > 8 ? 32 : (asked.height ?? (weightRows >= 2 * 32 * smCount ? 32 : 16));
  const resident = RESIDENT_WARPS[`${height}x${tokens}`];
  const blocks = ceilDiv(weightRows, height);
  const warps =
    asked.warps && asked.warps <= resident ? asked.warps : chooseWarps(ceilDiv(blocks, smCount), resident, depth);
  const { prefetch = 512 } = asked;
  const out = planner.require(gemm.out, "evenly spaced rows", (it) => it.asMatrix());
  const firstWave = Math.floor(resident / warps) * smCount;
  const launch = {
    kernel: `few-rows.${gemm.format}.${height}x${tokens}`,
    grid: [blocks] as const,
    threads: 32 * warps,
    sharedBytes: 4 * warps * tokens * height,
    params: { a, weight, out, epilogue, prefetchBytes: prefetch, firstWave },
  };
  return {
    name: "few-rows",
    reason: `reading the weights takes all the time, so each of ${blocks} blocks streams ${height} whole rows`,
    config: { tile: "few-rows", height, warps, prefetch },
    launches: [launch],
  };
}
