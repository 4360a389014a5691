// A tile is up to `height` pairs that chose one expert. The launches' sizes depend on no routing.
import { ceilDiv, itemBytes, type Launch, type Operand, type Params, type Planner, roundUp } from "@warpfuse/core/kit";
import { MOST_EXPERTS } from "./limits.ts";

/** A block that sorts places this many pairs, or more where there would be over `MOST_SORTING_BLOCKS`. */
const PAIRS_PER_BLOCK = 2048;
const MOST_SORTING_BLOCKS = 32;

/** For any routing: only an expert's last tile can be short, and it holds at least one pair. */
export function mostTiles(pairs: number, experts: number, height: number): number {
  const chosen = Math.min(pairs, experts);
  return chosen + Math.floor((pairs - chosen) / height);
}

/** Fills a `Quantize` of sorting.cu. */
type Quantize = Params & { readonly runs: number };

export interface SortedTiles {
  readonly tileCount: number;
  readonly tiles: Operand;
  readonly sortedPairs: Operand;
  readonly launch: Launch;
}

/** The launch that sorts the pairs by expert, and also does `quantize`. */
export function planSort(
  ids: Operand,
  experts: number,
  tileHeight: number,
  planner: Planner,
  quantize?: Quantize,
): SortedTiles {
  const pairs = ids.shape[0] * ids.shape[1];
  const tileCount = mostTiles(pairs, experts, tileHeight);
  const tiles = planner.scratch("tiles", [tileCount, 4], "int32");
  const sortedPairs = planner.scratch("sorted pairs", [pairs], "int32");
  const sortingBlocks = Math.min(ceilDiv(pairs, PAIRS_PER_BLOCK), MOST_SORTING_BLOCKS);
  const threads = roundUp(Math.max(experts, Math.min(pairs, MOST_EXPERTS)), 32);
  const sort = {
    ids: planner.require(ids, "contiguous values", (it) => it.isContiguous && it),
    wordsPerId: itemBytes(ids.dtype) / 4,
    share: ceilDiv(pairs, sortingBlocks),
    sortedPairs,
    tiles,
    pairs,
    experts,
    tileHeight,
    tileCount,
  };
  const launch: Launch = {
    kernel: "sort",
    grid: [sortingBlocks + ceilDiv(8 * (quantize?.runs ?? 0), threads)],
    threads,
    params: { sort, quantize: quantize ?? null, sortingBlocks },
  };
  return { tileCount, tiles, sortedPairs, launch };
}
