// The plan of by_pair.cu.
import { ceilDiv, type Launch, type Planner } from "@warpfuse/core/kit";
import { type ExpertsOperands, weightParams } from "./ExpertsOperands.ts";
import { formatOf, rowBytesOf } from "./ExpertWeight.ts";

/** A warp takes this many weight rows, and this much of each in a turn. */
const STRIP_ROWS = 16;
const TURN_BYTES = 512;

const MOST_DEPTH_WARPS = 4;
const MOST_CHOICE_WARPS = 9;

/** Past one token, small blocks that share an SM are up to 10% faster than a warp for each choice (H100). */
const MOST_SHARING_WARPS = 4;

/**
 * The bytes of `down` that are fetched while the gate and up kernel ends. For one token, 10 MiB is 3% slower and none
 * 5% (H100).
 */
const PREFETCHED_BYTES = 6 * 2 ** 20;

export function planByPair({ x, ids, gateUp, down, sum }: ExpertsOperands, planner: Planner): Launch[] {
  const [tokens, topK] = ids.shape;
  const [experts, rows] = gateUp.codes.shape;
  const hidden = planner.scratch("hidden", [tokens, topK, rows / 2], "bfloat16");
  const first = { ...weightParams(gateUp, planner), rowBytes: rowBytesOf(gateUp) };
  const second = { ...weightParams(down, planner), rowBytes: rowBytesOf(down) };
  const choicesPerWarp = ceilDiv(topK, tokens === 1 ? MOST_CHOICE_WARPS : MOST_SHARING_WARPS);
  const prefetchedStrips = Math.floor(PREFETCHED_BYTES / (tokens * topK * STRIP_ROWS * second.rowBytes));
  return [
    {
      kernel: `pairs.gateUp.${formatOf(gateUp)}`,
      grid: [tokens, topK, rows / STRIP_ROWS],
      threads: 32 * Math.min(ceilDiv(first.rowBytes, TURN_BYTES), MOST_DEPTH_WARPS),
      params: { ids, x, product: first, hidden, experts, columns: rows / 2 },
    },
    {
      kernel: `pairs.down.${formatOf(down)}`,
      grid: [tokens, ceilDiv(x.shape[1], STRIP_ROWS)],
      threads: 32 * ceilDiv(topK, choicesPerWarp),
      params: { ...sum, hidden, product: second, prefetchedStrips },
    },
  ];
}
