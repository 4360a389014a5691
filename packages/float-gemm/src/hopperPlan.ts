import type { Config } from "@warpfuse/core";
import type { Planner, Program } from "@warpfuse/core/kit";
import { type Gemm, isStreamed, planStreamed, planTiles } from "#gemm-kit";
import { BLOCK_SCALED_TILES, type knobs, TILES } from "./knobs.ts";

/** For operands of one dtype. */
export function planHopper(given: Gemm, config: Config<typeof knobs>, planner: Planner): Program<typeof knobs> {
  const gemm = { ...given, weights: given.weights.map((it) => planner.matrix(it)) };
  const { dtype } = gemm.a;
  if (isStreamed(gemm, config)) return planStreamed(gemm, `streamed.${dtype}`, config, planner);
  const form = dtype !== "float8_e4m3fn" ? dtype : gemm.blockScales ? "blocks" : "rows";
  return planTiles(
    gemm,
    { kernel: `hopper.${form}`, tiles: gemm.blockScales ? BLOCK_SCALED_TILES : TILES },
    config,
    planner,
  );
}
