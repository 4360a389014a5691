// The plan of few_tokens.cuh and many_tokens.cuh.
import { ceilDiv, type Launch, type Operand, type Params, type Planner } from "@warpfuse/core/kit";
import { type ExpertsOperands, weightParams } from "./ExpertsOperands.ts";
import { type ExpertWeight, formatOf, rowBytesOf } from "./ExpertWeight.ts";
import { planSort } from "./planSort.ts";

export const GROUPED_HEIGHT = 64;

/** The weight rows of a block. */
const FEW_BLOCK_ROWS = 32;
const GROUPED_BLOCK_ROWS = 256;

/** With few tokens a block's warps share out the depth, and each takes this much of a weight row in a turn. */
const TURN_BYTES = 128;
const MOST_FEW_WARPS = 4;

/** A warp can look at this many pairs at once, so the products' blocks find their own tiles. */
const MOST_UNSORTED_PAIRS = 64;

/** Leaves each pair's row in `results`. */
export function planPortableTiles(
  { x, ids, gateUp, down }: ExpertsOperands,
  results: Operand,
  height: number,
  planner: Planner,
): Launch[] {
  const [experts, rows] = gateUp.codes.shape;
  const [pairs] = results.shape;
  const sorted = pairs > MOST_UNSORTED_PAIRS ? planSort(ids, experts, height, planner) : undefined;
  const { tileCount = pairs, tiles = null, sortedPairs = null } = sorted ?? {};
  const tiling: Params = { ids, pairs, topK: ids.shape[1], experts, tiles, sortedPairs };
  const isFew = height < GROUPED_HEIGHT;

  function gemmLaunch(input: Operand, weight: ExpertWeight<Operand>, out: Operand): Launch {
    const rowBytes = rowBytesOf(weight);
    const blocksPerTile = ceilDiv(weight.codes.shape[1], isFew ? FEW_BLOCK_ROWS : GROUPED_BLOCK_ROWS);
    return {
      kernel: `product.${formatOf(weight)}.${height}`,
      grid: [tileCount * blocksPerTile],
      threads: isFew ? 32 * Math.min(ceilDiv(rowBytes, TURN_BYTES), MOST_FEW_WARPS) : undefined,
      params: {
        tiling,
        in: input,
        ...weightParams(weight, planner),
        out,
        pairsPerRow: pairs / input.shape[0],
        columns: out.shape[1],
        rowBytes,
        blocksPerTile,
        isSwiglu: weight.name === "gateUp",
      },
    };
  }

  const hidden = planner.scratch("hidden", [pairs, rows / 2], "bfloat16");
  return [...(sorted ? [sorted.launch] : []), gemmLaunch(x, gateUp, hidden), gemmLaunch(hidden, down, results)];
}
