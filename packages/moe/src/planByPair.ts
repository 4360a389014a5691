// The plan of by_pair.cu.
import { ceilDiv, type Launch, type Planner } from "@warpfuse/core/kit";
import { type ExpertsOperands, weightParams } from "./ExpertsOperands.ts";
import { formatOf, rowBytesOf } from "./ExpertWeight.ts";

/** A warp takes this many weight rows, and this much of each in a turn. */
const STRIP_ROWS = 16;
const TURN_BYTES = 512;

const MOST_CHOICE_WARPS = 9;

/** Of `down`, while gate and up end. */
const PREFETCHED_BYTES = 10 * 2 ** 20;

export function planByPair({ x, ids, gateUp, down, sum }: ExpertsOperands, planner: Planner): Launch[] {
  const [tokens, topK] = ids.shape;
  const [experts, rows] = gateUp.codes.shape;
  const hidden = planner.scratch("hidden", [tokens, topK, rows / 2], "bfloat16");
  const first = { ...weightParams(gateUp, planner), rowBytes: rowBytesOf(gateUp) };
  const second = { ...weightParams(down, planner), rowBytes: rowBytesOf(down) };
  // One token's blocks must all run at once, and those of more tokens should leave room for others on their SM.
  const depthWarps = tokens === 1 ? 2 : 4;
  const choiceWarps = tokens === 1 ? topK : ceilDiv(topK, 2);
  const prefetchedStrips = Math.floor(PREFETCHED_BYTES / (tokens * topK * STRIP_ROWS * second.rowBytes));
  return [
    {
      kernel: `pairs.gateUp.${formatOf(gateUp)}`,
      grid: [tokens, topK, rows / STRIP_ROWS],
      threads: 32 * Math.min(ceilDiv(first.rowBytes, TURN_BYTES), depthWarps),
      params: { ids, x, product: first, hidden, experts, columns: rows / 2 },
    },
    {
      kernel: `pairs.down.${formatOf(down)}`,
      grid: [tokens, ceilDiv(x.shape[1], STRIP_ROWS)],
      threads: 32 * Math.min(choiceWarps, MOST_CHOICE_WARPS),
      params: { ...sum, hidden, product: second, prefetchedStrips },
    },
  ];
}
