import type { Config } from "@warpfuse/core";
import { type PlannedCall, type Planner, type Program, product, type Tuning } from "@warpfuse/core/kit";
import {
  describeGemm,
  fewRowsLaunch,
  fewRowsWarps,
  fitsFewRows,
  type Gemm,
  hopperKnobs,
  isStreamed,
  planStreamed,
  planTiles,
  planTransposedTiles,
  portableTilesLaunch,
  portableTileWidth,
} from "#gemm-kit";
import { type inputs, type knobs, type Options, projectionsOf } from "./contract.ts";

type GemmCall = PlannedCall<typeof inputs, Options, typeof knobs>;
type GemmProgram = Program<typeof knobs>;

/** From here on TMA reads weights faster than the few-rows program (H100; `warpfuse tune int8Gemm`). */
const LEAST_STREAMED_BYTES = 24 * 2 ** 20;

const TILES = ["128x256", "128x128", "128x64"] as const;

function planFewRows(gemm: Gemm, format: string, config: Config<typeof knobs>, planner: Planner): GemmProgram {
  const { warps = fewRowsWarps(gemm, planner) } = config;
  return {
    name: "few-rows",
    reason: `with ${gemm.rows} rows, reading the weights takes all the time`,
    config: { tile: "few-rows", warps },
    launches: [fewRowsLaunch(`few-rows.${format}`, gemm, warps, planner)],
  };
}

function planPortable(gemm: Gemm, format: string, config: Config<typeof knobs>, planner: Planner): GemmProgram {
  const { band = 8, tile = `128x${portableTileWidth(gemm, planner)}` } = config;
  const width = tile === "128x256" ? 256 : 128;
  return {
    name: "portable",
    reason: `${gemm.depth === 0 ? "TMA cannot describe empty operands" : "this GPU has no wgmma"}, so blocks take whole tiles`,
    config: { tile: `128x${width}`, schedule: "regular", band },
    launches: [portableTilesLaunch(`portable.${format}`, gemm, { band, width }, planner)],
  };
}

function planHopper(given: Gemm, format: string, config: Config<typeof knobs>, planner: Planner): GemmProgram {
  const gemm = { ...given, weights: given.weights.map((it) => planner.matrix(it)) };
  if (format === "int4") {
    return planTransposedTiles(gemm, { kernel: "hopper.int4", tiles: TILES, stepBytes: 64 }, config, planner);
  }
  if (isStreamed(gemm, config)) return planStreamed(gemm, "streamed", config, planner);
  return planTiles(gemm, { kernel: "hopper", tiles: TILES }, config, planner);
}

export function plan(call: GemmCall, planner: Planner): GemmProgram {
  const { inputs, results, config } = call;
  const { weightFormat, activation } = call.options;
  const gemm = describeGemm(
    {
      a: inputs.a,
      rowScales: inputs.aScale,
      weights: projectionsOf(inputs),
      out: results.out,
      activation,
      gate: inputs.gate,
      residual: inputs.residual,
    },
    planner,
  );
  const streamsBetter =
    planner.isHopper &&
    weightFormat === "int8" &&
    gemm.weightRows * gemm.depth >= LEAST_STREAMED_BYTES &&
    !config.warps;
  const wantsFewRows = config.tile
    ? config.tile === "few-rows"
    : !streamsBetter && !Object.keys(hopperKnobs).some((knob) => knob in config);
  if (wantsFewRows && fitsFewRows(gemm)) {
    return planFewRows(gemm, weightFormat, config, planner);
  }
  return (planner.isHopper && gemm.depth > 0 ? planHopper : planPortable)(gemm, weightFormat, config, planner);
}

export const tuning: Tuning<typeof inputs, Options, typeof knobs> = {
  version: 1,
  knobs: ["tile", "schedule", "pieces", "cluster", "band", "warps"],
  table: new URL("../../bench/tuned.json", import.meta.url),
  // The best tile turns on how the last wave fills, which the cost model knows better than a neighbouring shape.
  reach: 1,
  problem: ({ aScale, a, weight, upWeight }, options) => ({
    m: product(aScale.shape),
    n: weight.shape[0] * (upWeight ? 2 : 1),
    k: a.shape.at(-1),
    ...options,
  }),
};
