import type { Config } from "@warpfuse/core";
import { isStreamed, type Planner, type Product, type Program, planStreamed, planTiles } from "@warpfuse/core/kit";
import type { knobs } from "./knobs.ts";

/** For operands of one dtype. */
export function planHopper(given: Product, config: Config<typeof knobs>, planner: Planner): Program<typeof knobs> {
  const gemm = { ...given, weights: given.weights.map((it) => planner.matrix(it)) };
  const { dtype } = gemm.a;
  if (isStreamed(gemm, config)) return planStreamed(gemm, `streamed.${dtype}`, config, planner);
  const form = dtype !== "float8_e4m3fn" ? dtype : gemm.blockScales ? "blocks" : "rows";
  return planTiles(gemm, { kernel: `hopper.${form}`, tiles: ["128x256", "128x128"] }, config, planner);
}
