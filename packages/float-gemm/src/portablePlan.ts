import type { Planner, Program } from "@warpfuse/core/kit";
import { fewRowsLaunch, fewRowsWarps, fitsFewRows, type Gemm, portableTilesLaunch, portableTileWidth } from "#gemm-kit";

const BAND = 8;

function whyNotHopper({ depth }: Gemm, { isHopper }: Planner): string {
  if (!isHopper) return "this GPU has no wgmma";
  return depth === 0 ? "TMA cannot describe empty operands" : "FP8 weights are widened in registers";
}

/** The programs that need nothing newer than Ampere. They have no knobs. */
export function planPortable(gemm: Gemm, planner: Planner): Program<Record<never, never>> {
  const format = `${gemm.a.dtype}.${gemm.weights[0].dtype}`;
  if (fitsFewRows(gemm)) {
    const launches = [fewRowsLaunch(`few-rows.${format}`, gemm, fewRowsWarps(gemm, planner), planner)];
    const reason = `with ${gemm.rows} rows, reading the weights takes all the time`;
    return { name: "few-rows", reason, config: {}, launches };
  }
  const tiles = { band: BAND, width: portableTileWidth(gemm, planner) };
  const launches = [portableTilesLaunch(`portable.${format}`, gemm, tiles, planner)];
  const reason = `${whyNotHopper(gemm, planner)}, so blocks take whole tiles`;
  return { name: "portable", reason, config: {}, launches };
}
