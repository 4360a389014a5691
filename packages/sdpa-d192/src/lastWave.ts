import { ceilDiv, type Params, type Planner } from "@warpfuse/core/kit";

// As in last_wave.cuh.
const WARPS = 8;
const FLOATS_PER_WARP = 17 * 4 * 32;

/** What starting and joining a piece cost, in tiles of keys. */
const PIECE_TILES = 2.5;

/** The works after the whole ones are cut into `pieces` each. */
export interface Cut {
  readonly wholeWorks: number;
  readonly pieces: number;
}

/** The cut that ends the last wave soonest. */
export function chooseCut(works: number, workers: number, keyTiles: number): Cut {
  const rest = works % workers;
  const timeOf = (pieces: number): number => ceilDiv(rest * pieces, workers) * (keyTiles / pieces + PIECE_TILES);
  const [pieces] = [1, 2, 3, 4, 5, 6].filter((it) => it === 1 || it <= keyTiles).sort((a, b) => timeOf(a) - timeOf(b));
  return { wholeWorks: works - rest, pieces };
}

/** Fills a `LastWave`. */
export function lastWave({ wholeWorks, pieces }: Cut, works: number, cluster: number, planner: Planner): Params {
  if (pieces === 1) return { wholeWorks: works, pieces, sums: null, arrivals: null };
  const slots = (works - wholeWorks) * cluster * WARPS;
  return {
    wholeWorks,
    pieces,
    sums: planner.scratch("pieces' sums", [slots * pieces, FLOATS_PER_WARP], "float32"),
    arrivals: planner.restoredCounters("arrivals", slots),
  };
}
