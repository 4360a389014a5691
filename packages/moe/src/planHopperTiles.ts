// The plan of grouped_hopper.cu.
import {
  ceilDiv,
  type Launch,
  type Operand,
  type Params,
  type Planner,
  roundUp,
  SCALE_BLOCK,
  TensorMap,
} from "@warpfuse/core/kit";
import type { ExpertsOperands } from "./ExpertsOperands.ts";
import type { ExpertWeight } from "./ExpertWeight.ts";
import { planSort } from "./planSort.ts";

export const HOPPER_HEIGHT = 128;

const TILE_WEIGHT_ROWS = 256;

/** Evicting weights first gains 3% with 8 pairs an expert, and loses 2% with 64 and 15% with 256 (H200). */
const MOST_PAIRS_READ_ONCE = 32;

/** A row's scales are fetched four at a time. */
const SCALES_AT_ONCE = 4;

type Quantized = { readonly codes: Operand; readonly scales: Operand };

function quantized(name: string, rows: number, columns: number, planner: Planner): Quantized {
  return {
    codes: planner.scratch(`${name} codes`, [rows, columns], "float8_e4m3fn"),
    scales: planner.scratch(`${name} scales`, [rows, roundUp(columns / SCALE_BLOCK, SCALES_AT_ONCE)], "float32"),
  };
}

/**
 * Of every 32 columns, wgmma gives lane q the two from `8 i + 2 q`, for each i. With the axes of i and q swapped in the
 * box, they are the weight rows from `8 q + 2 i`, and so a lane's eight results are neighbours.
 */
function swappedRows(codes: Operand): TensorMap {
  const [rows, depth] = codes.shape;
  const runs = codes.reshaped([rows / 32, 4, 4, 2, depth]) as Operand;
  return new TensorMap(runs.permute(0, 2, 1, 3, 4), [SCALE_BLOCK / 32, 4, 4, 2]);
}

/** Leaves each pair's row in `results`. Both weights are FP8 in blocks. */
export function planHopperTiles(
  { x, ids, gateUp, down }: ExpertsOperands,
  results: Operand,
  planner: Planner,
): Launch[] {
  const [experts, rows] = gateUp.codes.shape;
  const [tokens, width] = x.shape;
  const [pairs] = results.shape;
  const input = quantized("x", tokens, width, planner);
  const hidden = quantized("hidden", pairs, rows / 2, planner);
  const runsPerRow = width / SCALE_BLOCK;
  const quantize = { x, ...input, runsPerRow, runs: tokens * runsPerRow };
  const { launch, ...tiling } = planSort(ids, experts, HOPPER_HEIGHT, planner, quantize);

  function gemmLaunch({ codes, scales }: Quantized, weight: ExpertWeight<Operand>, store: Params): Launch {
    const [, weightRows, depth] = weight.codes.shape;
    const across = ceilDiv(weightRows, TILE_WEIGHT_ROWS);
    return {
      kernel: `hopper.${weight.name}`,
      grid: [Math.min(tiling.tileCount * across, planner.target.smCount)],
      params: {
        weights: swappedRows(planner.matrix(weight.codes)),
        weightScales: planner.alignedRows(planner.cast(weight.scales as Operand, "float32"), 1),
        codes,
        scales,
        ...tiling,
        store,
        pairsPerRow: pairs / codes.shape[0],
        across,
        weightBlocks: weightRows / SCALE_BLOCK,
        steps: depth / SCALE_BLOCK,
        readsOnce: pairs / experts <= MOST_PAIRS_READ_ONCE,
      },
    };
  }

  return [launch, gemmLaunch(input, gateUp, hidden), gemmLaunch(hidden, down, { results, columns: width })];
}
