import { ceilDiv, type Launch, type Operand, type PlannedCall, type Planner, type Program } from "@warpfuse/core/kit";
import { planTransposedTiles } from "#gemm-kit";
import { orderParams } from "./columnOrder.ts";
import type { Options, inputs as rules } from "./contract.ts";
import { HOPPER_TILES, type knobs } from "./knobs.ts";
import { describePackedGemm, type PackedGemm, type W4Config } from "./PackedGemm.ts";
import { MOST_FEW_ROWS, planFewRows } from "./planFewRows.ts";
import { planPortable } from "./planPortable.ts";

/** Past this, a few-rows block would read more bytes of activations from L2 than of weights. */
const MOST_UNSHARED_ROWS = 8;

/** Up to this, `mma.sync` keeps up with memory, and wgmma's narrowest tile would be half empty. */
const MOST_PORTABLE_ROWS_ON_HOPPER = 32;

const REORDER_THREADS = 256;

function planHopper(gemm: PackedGemm, asked: W4Config, planner: Planner): Program<typeof knobs> {
  // A band holds weights here, which are a quarter of the tokens' size, so it can be high.
  const { prefetch = 256, band = 8, tile, schedule, pieces, cluster } = asked;
  const rowParams = { weight: gemm.weight, prefetchBytes: prefetch };
  const kernels = { kernel: `hopper.${gemm.format}`, tiles: HOPPER_TILES, stepBytes: 32, rowParams } as const;
  const { config, ...program } = planTransposedTiles(gemm, kernels, { tile, schedule, pieces, cluster, band }, planner);
  return { ...program, config: { ...(config as W4Config), prefetch } };
}

function planProduct(gemm: PackedGemm, asked: W4Config, planner: Planner): Program<typeof knobs> {
  const { rows } = gemm;
  const { tile } = asked;
  const isFew = tile ? tile === "few-rows" && rows <= MOST_FEW_ROWS : rows <= MOST_UNSHARED_ROWS;
  if (isFew) return planFewRows(gemm, asked, planner);
  const isPortable = !planner.isHopper || (tile ? tile === "portable" : rows <= MOST_PORTABLE_ROWS_ON_HOPPER);
  return (isPortable ? planPortable : planHopper)(gemm, asked, planner);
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
  const program = planProduct(describePackedGemm({ ...inputs, a }, results.out, options, planner), config, planner);
  return { ...program, launches: [...launches, ...program.launches] };
}
