import { ceilDiv, type Params, type Planner } from "@warpfuse/core/kit";

/** As in last_wave.cuh. */
const [WARPS, FLOATS_PER_WARP] = [8, 17 * 4 * 32];

/** What starting and joining a piece cost, in tiles of keys. */
const PIECE_TILES = 2.5;

interface Works {
  readonly count: number;
  readonly workers: number;
  readonly cluster: number;
  /** Of each work; 0 if works must stay whole. */
  readonly keyTiles: number;
}

/** Fills a `LastWave`, with the number of pieces that ends it soonest. */
export function lastWave({ count, workers, cluster, keyTiles }: Works, planner: Planner): Params {
  const rest = count % workers;
  const timeOf = (pieces: number): number => ceilDiv(rest * pieces, workers) * (keyTiles / pieces + PIECE_TILES);
  const [pieces] = [1, 2, 3, 4, 5, 6].filter((it) => it === 1 || it <= keyTiles).sort((a, b) => timeOf(a) - timeOf(b));
  if (pieces === 1) return { wholeWorks: count, pieces, sums: null, arrivals: null };
  const slots = rest * cluster * WARPS;
  return {
    ...{ wholeWorks: count - rest, pieces },
    sums: planner.scratch("pieces' sums", [slots * pieces, FLOATS_PER_WARP], "float32"),
    arrivals: planner.restoredCounters("arrivals", slots),
  };
}
