// Chooses a program by how many tokens each expert gets, on average.
import { WarpfuseError } from "@warpfuse/core";
import { ceilDiv, type Planner, type Program } from "@warpfuse/core/kit";
import { idLimitOf, type knobs, type PlannedExperts, weightOf } from "./contract.ts";
import type { ExpertsOperands } from "./ExpertsOperands.ts";
import { isBlockFp8 } from "./ExpertWeight.ts";
import { planByPair } from "./planByPair.ts";
import { HOPPER_HEIGHT, planHopperTiles } from "./planHopperTiles.ts";
import { GROUPED_HEIGHT, planPortableTiles } from "./planPortableTiles.ts";

type Height = (typeof knobs.height.values)[number];

/** A block of the weighted sum has 128 threads, with eight columns each. */
const SUM_BLOCK_COLUMNS = 1024;

const FEW_TOKENS = {
  name: "few-tokens",
  reason: "reading the chosen experts takes all the time, so each is read once",
};

const PROGRAMS: Readonly<Record<Height, { name: string; reason: string }>> = {
  1: { name: "by-pair", reason: "tokens seldom share an expert, so nothing is sorted" },
  8: FEW_TOKENS,
  16: FEW_TOKENS,
  64: { name: "grouped", reason: "each expert has enough tokens for a tiled GEMM" },
  128: { name: "hopper", reason: "FP8 in blocks, with enough tokens to repay sorting and quantising them" },
};

/**
 * Reading by pair is the fastest up to one pair for each expert, where Hopper's GEMM draws level (H100, FP8).
 * Otherwise, the lowest tile that holds all the pairs of most experts, so that few are read twice.
 */
function heightFor(tokens: number, pairsPerExpert: number, mayQuantize: boolean): Height {
  if (tokens === 1 || pairsPerExpert <= 1) return 1;
  if (tokens <= 8) return 8;
  if (tokens <= 16) return 16;
  if (mayQuantize) return HOPPER_HEIGHT;
  if (pairsPerExpert <= 4) return 8;
  return pairsPerExpert <= 16 ? 16 : GROUPED_HEIGHT;
}

function operandsOf({ inputs, results }: PlannedExperts, planner: Planner): ExpertsOperands {
  const { x, ids, weights, shared, gateUp } = inputs;
  return {
    x: planner.alignedRows(x),
    ids,
    gateUp: weightOf(inputs, "gateUp"),
    down: weightOf(inputs, "down"),
    sum: {
      ids,
      weights,
      shared: shared ? planner.alignedRows(shared) : null,
      out: planner.alignedRows(results.out),
      topK: ids.shape[1],
      experts: gateUp.shape[0],
      columns: x.shape[1],
      fault: planner.faultFlag(`ids must be below ${idLimitOf(inputs)}`),
    },
  };
}

export function planExperts(call: PlannedExperts, planner: Planner): Program<typeof knobs> {
  const operands = operandsOf(call, planner);
  const { x, ids, gateUp, down, sum } = operands;
  const [tokens, width] = x.shape;
  const pairs = tokens * ids.shape[1];
  const mayQuantize = planner.isHopper && !call.options.weightOnly && isBlockFp8(gateUp) && isBlockFp8(down);
  const { height = heightFor(tokens, pairs / gateUp.codes.shape[0], mayQuantize) } = call.config;
  if (height === HOPPER_HEIGHT && !mayQuantize)
    throw new WarpfuseError("ERR_CONFIG", `height ${height} needs Hopper, FP8 weights in blocks, and no weightOnly`);

  const program = { ...PROGRAMS[height], config: { height } };
  if (height === 1) return { ...program, launches: planByPair(operands, planner) };
  const results = planner.scratch("results", [pairs, width], "bfloat16");
  const gemms =
    height === HOPPER_HEIGHT
      ? planHopperTiles(operands, results, planner)
      : planPortableTiles(operands, results, height, planner);
  const grid = [tokens, ceilDiv(width, SUM_BLOCK_COLUMNS)] as const;
  return { ...program, launches: [...gemms, { kernel: "weighted-sum", grid, params: { ...sum, results } }] };
}
