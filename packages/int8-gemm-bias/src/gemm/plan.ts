import type { Config } from "@warpfuse/core";
import {
  ceilDiv,
  describeProduct,
  divisor,
  fewRowsLaunch,
  fewRowsWarps,
  fitsFewRows,
  hopperKnobs,
  isStreamed,
  type Launch,
  type Operand,
  type PlannedCall,
  type Planner,
  type Product,
  type Program,
  planStreamed,
  planTiles,
  portableTilesLaunch,
  product,
  roundUp,
  streamingGrid,
  type Tuning,
} from "@warpfuse/core/kit";
import { type inputs, type knobs, type Options, projectionsOf } from "./contract.ts";

type GemmCall = PlannedCall<typeof inputs, Options, typeof knobs>;
type GemmProgram = Program<typeof knobs>;

/** From here on TMA reads weights faster than the few-rows program (H100; `warpfuse tune int8Gemm`). */
const LEAST_STREAMED_BYTES = 24 * 2 ** 20;

function planFewRows(gemm: Product, format: string, config: Config<typeof knobs>, planner: Planner): GemmProgram {
  const { warps = fewRowsWarps(gemm, planner) } = config;
  return {
    name: "few-rows",
    reason: `with ${gemm.rows} rows, reading the weights takes all the time`,
    config: { tile: "few-rows", warps },
    launches: [fewRowsLaunch(`few-rows.${format}`, gemm, warps, planner)],
  };
}

function planPortable(gemm: Product, { band = 8 }: Config<typeof knobs>, planner: Planner): GemmProgram {
  return {
    name: "portable",
    reason: `${gemm.depth === 0 ? "TMA cannot describe empty operands" : "this GPU has no wgmma"}, so blocks take whole 128 x 128 tiles`,
    config: { tile: "128x128", schedule: "regular", band },
    launches: [portableTilesLaunch("portable", gemm, band, planner)],
  };
}

function planHopper(gemm: Product, config: Config<typeof knobs>, planner: Planner): GemmProgram {
  if (isStreamed(gemm, config)) return planStreamed(gemm, "streamed", config, planner);
  return planTiles(gemm, { kernel: "hopper", tiles: ["128x256", "128x128", "128x64"] }, config, planner);
}

/** Tensor cores have no INT4, so the tiled programs read a copy that is widened to INT8. */
function unpacked(weight: Operand, planner: Planner): { codes: Operand; launches: Launch[] } {
  const [rows, bytes] = weight.shape;
  const vectors = ceilDiv(bytes, 8);
  const codes = planner.scratch("INT8 weights", [rows, roundUp(2 * bytes, 16)], "int8").narrow(1, 0, 2 * bytes);
  const params = {
    packed: planner.matrix(weight, 8),
    codes,
    bytes,
    count: rows * vectors,
    vectorsPerRow: divisor(vectors),
  };
  return {
    codes,
    launches: bytes > 0 ? [{ kernel: "unpack-int4", grid: streamingGrid(params.count, 128), params }] : [],
  };
}

export function plan(call: GemmCall, planner: Planner): GemmProgram {
  const { inputs, results, config } = call;
  const { weightFormat, activation } = call.options;
  const gemm = describeProduct(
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
  const prepared = gemm.weights.map((it) =>
    weightFormat === "int4" ? unpacked(it, planner) : { codes: planner.matrix(it), launches: [] },
  );
  const planProgram = planner.isHopper && gemm.depth > 0 ? planHopper : planPortable;
  const program = planProgram({ ...gemm, weights: prepared.map(({ codes }) => codes) }, config, planner);
  return { ...program, launches: [...prepared.flatMap(({ launches }) => launches), ...program.launches] };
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
