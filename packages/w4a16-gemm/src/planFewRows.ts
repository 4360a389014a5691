// The plan of few_rows.cu.
import { ceilDiv, type Planner, type Program, roundUp } from "@warpfuse/core/kit";
import { knobs } from "./knobs.ts";
import type { PackedGemm, W4Config } from "./PackedGemm.ts";

export const MOST_FEW_ROWS = 8;

/** The columns that a warp takes in one turn. */
const TURN_DEPTH = 256;

/** The kernels, with the warps whose registers fit an SM. As `kMostThreads`. */
const KERNELS = [
  { height: 16, resident: 24 },
  { height: 32, resident: 16 },
  { height: 48, resident: 12 },
] as const;

type Kernel = (typeof KERNELS)[number];

const LEAST_WARPS = 4;

/**
 * The kernel whose busiest SM has the least to do. A last wave takes as long as a whole one, and low blocks read the
 * activations more often.
 */
function chooseKernel({ rows, weightRows }: PackedGemm, smCount: number): Kernel {
  const costOf = ({ height, resident }: Kernel): number => {
    const blocks = ceilDiv(weightRows, height * smCount);
    const wave = resident / LEAST_WARPS;
    return (blocks <= wave ? blocks : roundUp(blocks, wave)) * (height + (rows - 2) / 2);
  };
  return KERNELS.toSorted((a, b) => costOf(a) - costOf(b))[0];
}

/** As many warps as let all blocks run at once, but none that would save no turn. */
function chooseWarps(blocksPerSm: number, resident: number, depth: number): NonNullable<W4Config["warps"]> {
  const turns = (warps: number): number => ceilDiv(depth, TURN_DEPTH * warps);
  const fitting = knobs.warps.values.filter((warps) => warps <= LEAST_WARPS || warps * blocksPerSm <= resident);
  const fewestTurns = turns(Math.max(...fitting));
  return fitting.find((warps) => turns(warps) === fewestTurns) ?? LEAST_WARPS;
}

export function planFewRows(gemm: PackedGemm, asked: W4Config, planner: Planner): Program<typeof knobs> {
  const { weightRows, depth, a, weight, epilogue } = gemm;
  const { smCount } = planner.target;
  const { height, resident } = KERNELS.find((it) => it.height === asked.height) ?? chooseKernel(gemm, smCount);
  const blocks = ceilDiv(weightRows, height);
  const warps =
    asked.warps && asked.warps <= resident ? asked.warps : chooseWarps(ceilDiv(blocks, smCount), resident, depth);
  const { prefetch = 512 } = asked;
  const out = planner.require(gemm.out, "evenly spaced rows", (it) => it.asMatrix());
  const firstWave = Math.floor(resident / warps) * smCount;
  const launch = {
    kernel: `few-rows.${gemm.format}.${height}`,
    grid: [blocks] as const,
    threads: 32 * warps,
    sharedBytes: 4 * warps * MOST_FEW_ROWS * height,
    params: { a, weight, out, epilogue, prefetchBytes: prefetch, firstWave },
  };
  return {
    name: "few-rows",
    reason: `reading the weights takes all the time, so each of ${blocks} blocks streams ${height} whole rows`,
    config: { tile: "few-rows", height, warps, prefetch },
    launches: [launch],
  };
}
