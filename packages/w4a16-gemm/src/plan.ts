import {
  ceilDiv,
  type Launch,
  type Operand,
  type PlannedCall,
  type Planner,
  type Program,
  product,
  type Tuning,
} from "@warpfuse/core/kit";
import { planTransposedTiles } from "#gemm-kit";
import { orderParams } from "./columnOrder.ts";
import type { Options, inputs as rules } from "./contract.ts";
import { HOPPER_TILES, type knobs } from "./knobs.ts";
import { describePackedGemm, type PackedGemm, type W4Config } from "./PackedGemm.ts";
import { MOST_FEW_ROWS, planFewRows } from "./planFewRows.ts";
import { planPortable } from "./planPortable.ts";
import { MOST_STREAMED_ROWS, planStreamed } from "./planStreamed.ts";

/** On Hopper the streamed program starts later, but reads several rows' activations less often (H100). */
const LEAST_STREAMED_WEIGHTS = 48 * 2 ** 20;

/** Clock cycles of the tiled kernels, by their tokens (H200; `warpfuse bench w4a16Gemm`). */
const CYCLES = {
  256: { step: 1060, sharedStep: 1100, epilogue: 4000, partial: 7500 },
  128: { step: 660, sharedStep: 740, epilogue: 2500, partial: 4000 },
};

const REORDER_THREADS = 256;

function planHopper(gemm: PackedGemm, asked: W4Config, planner: Planner): Program<typeof knobs> {
  // A band holds weights here, which are a quarter of the tokens' size, so it can be high.
  const { prefetch = 256, band = 16, tile, schedule, pieces, cluster } = asked;
  const params = { weight: gemm.weight, prefetchBytes: prefetch };
  const kernels = {
    kernel: `hopper.${gemm.format}`,
    tiles: HOPPER_TILES,
    cycles: CYCLES,
    stepBytes: 32,
    params,
  } as const;
  const { config, ...program } = planTransposedTiles(gemm, kernels, { tile, schedule, pieces, cluster, band }, planner);
  return { ...program, config: { ...(config as W4Config), prefetch } };
}

function planGemm(gemm: PackedGemm, asked: W4Config, planner: Planner): Program<typeof knobs> {
  const { rows, weightRows, depth } = gemm;
  const { tile } = asked;
  const prefersStreamed = planner.isHopper && rows > 1 && weightRows * depth >= LEAST_STREAMED_WEIGHTS;
  if (rows <= MOST_FEW_ROWS && (tile ? tile === "few-rows" : !prefersStreamed))
    return planFewRows(gemm, asked, planner);
  if (!planner.isHopper || tile === "portable") return planPortable(gemm, asked, planner);
  const isStreamed = (tile ?? "streamed") === "streamed" && rows <= MOST_STREAMED_ROWS;
  return (isStreamed ? planStreamed : planHopper)(gemm, asked, planner);
}

/** The activations' columns in the weight's order. */
function reorder(given: Operand, order: Operand, planner: Planner): { a: Operand; launches: Launch[] } {
  const a = planner.require(given, "evenly spaced rows", (it) => it.asMatrix());
  const [rows, depth] = a.shape;
  const out = planner.scratch("reordered a", a.shape, a.dtype);
  const grid = [rows, ceilDiv(depth, REORDER_THREADS)] as const;
  return {
    a: out,
    launches: [{ kernel: "reorder", grid, params: { a, order: orderParams(order, planner), out, depth } }],
  };
}

export function plan(call: PlannedCall<typeof rules, Options, typeof knobs>, planner: Planner): Program<typeof knobs> {
  const { inputs, results, options, config } = call;
  const { a, launches } = inputs.order ? reorder(inputs.a, inputs.order, planner) : { a: inputs.a, launches: [] };
  const program = planGemm(describePackedGemm({ ...inputs, a }, results.out, options, planner), config, planner);
  return { ...program, launches: [...launches, ...program.launches] };
}

/** The other knobs change the order in which terms are added. */
export const tuning: Tuning<typeof rules, Options, typeof knobs> = {
  version: 1,
  knobs: ["prefetch"],
  problem: ({ a, weight, scales, zeros }, options) => ({
    m: product(a.shape.slice(0, -1)),
    n: weight.shape[0],
    k: a.shape.at(-1),
    dtype: a.dtype,
    scales: scales.dtype,
    groups: scales.shape[1],
    zeros: zeros !== undefined,
    ...options,
  }),
};
