// The tile schedules of the tiled Hopper GEMM, and what each costs.
import { ceilDiv } from "@warpfuse/core/kit";
import { type HopperConfig, hopperKnobs, type Tile } from "./hopperKnobs.ts";

export const TILE_ROWS = 128;
export const STEP_BYTES = 128;

export interface Sizes {
  readonly rows: number;
  /** Gate and up together. */
  readonly weightRows: number;
  /** In bytes. */
  readonly depth: number;
  readonly isSwiglu: boolean;
  readonly isFp8: boolean;
  /**
   * Of a four-bit kernel that has measured its own. It is transposed: `rows` are weight rows, and `weightRows` tokens.
   */
  readonly cycles?: Cycles | undefined;
}

type Choice<Width = Tile> = Pick<HopperConfig, "schedule" | "pieces" | "cluster"> & { readonly tile: Width };

/** `order` and `schedule` fill a `StreamKScheduler`. */
export interface TileSchedule<Width = Tile> {
  readonly config: Choice<Width>;
  readonly tileColumns: number;
  readonly cluster: number;
  readonly order: { down: number; across: number };
  readonly schedule: { workers: number; steps: number; wholeTiles: number; sharedTiles: number; share: number };
}

/** What a tile costs, by its width. */
export type Cycles = Record<number, { step: number; sharedStep: number; epilogue: number; partial: number }>;

/**
 * Clock cycles by tile width, fitted to timings on an H100 (`warpfuse tune int8Gemm`). A narrow tile's step waits on
 * L2, the more so when it is shared, because then no other block wants the same operands at the same time.
 */
const CYCLES: Cycles = {
  256: { step: 1024, sharedStep: 1024, epilogue: 1500, partial: 7500 },
  128: { step: 570, sharedStep: 800, epilogue: 800, partial: 4000 },
  64: { step: 420, sharedStep: 600, epilogue: 500, partial: 3000 },
};
/** FP8's partial sums are promoted beside the products. */
const FP8_CYCLES: Cycles = {
  256: { step: 1130, sharedStep: 1230, epilogue: 2300, partial: 5000 },
  192: { step: 890, sharedStep: 1000, epilogue: 1400, partial: 4200 },
  160: { step: 780, sharedStep: 860, epilogue: 1200, partial: 3300 },
  128: { step: 680, sharedStep: 800, epilogue: 1000, partial: 2500 },
  80: { step: 580, sharedStep: 700, epilogue: 1000, partial: 2000 },
};

const WIDEST_TILE = 256;
const FEW_ODD_TILES = [5, 7, 9];

const columnsOf = (tile: Tile): number => Number(tile.split("x")[1]);

function scheduleOf<Width extends Tile>(
  { rows, weightRows, depth }: Sizes,
  smCount: number,
  config: Choice<Width>,
): TileSchedule<Width> {
  const { cluster = 1, pieces } = config;
  const tileColumns = columnsOf(config.tile);
  const order = { down: ceilDiv(rows, cluster * TILE_ROWS), across: ceilDiv(weightRows, tileColumns) };
  const tiles = order.down * order.across;
  const steps = ceilDiv(depth, STEP_BYTES);
  const most = Math.floor(smCount / cluster);
  // In one piece, the last whole wave is shared too: no worker is left over, and a tile is cut once at most.
  const sharedTiles = pieces ? Math.min((tiles % most) + (pieces === 1 ? most : 0), tiles) : 0;
  const share = Math.max(ceilDiv(sharedTiles * steps, most), ceilDiv(steps, pieces ?? 1));
  const wholeTiles = tiles - sharedTiles;
  const workers = Math.min(most, Math.max(wholeTiles, ceilDiv(sharedTiles * steps, share)));
  return { config, tileColumns, cluster, order, schedule: { workers, steps, wholeTiles, sharedTiles, share } };
}

/** From here on a call is long enough to reach the power limit, where the SMs that idle speed up the rest. */
const MANY_WAVES = 3;

function cyclesOf({ tileColumns, schedule }: TileSchedule, { isFp8, cycles }: Sizes): number {
  const { workers, steps, wholeTiles, sharedTiles, share } = schedule;
  const { step, sharedStep, epilogue, partial } = (cycles ?? (isFp8 ? FP8_CYCLES : CYCLES))[tileColumns];
  const evenWaves = wholeTiles / workers;
  const waves = evenWaves < MANY_WAVES ? Math.ceil(evenWaves) : (evenWaves + Math.ceil(evenWaves)) / 2;
  const shared = sharedTiles > 0 ? share * sharedStep + epilogue + ceilDiv(steps, share) * partial : 0;
  return waves * (steps * step + epilogue) + shared;
}

/** The cheapest schedule among those that agree with `asked`; if none does, the cheapest of all. */
export function chooseTileSchedule<Width extends Tile>(
  sizes: Sizes,
  smCount: number,
  asked: HopperConfig,
  tiles: readonly Width[],
): TileSchedule<Width> {
  const cluster = asked.cluster ?? (sizes.rows > TILE_ROWS ? 2 : 1);
  // Workers that are out of step share nothing in L2, which costs nothing where each weight is read once anyway.
  const isOneBand = sizes.cycles
    ? sizes.weightRows <= 2 * WIDEST_TILE
    : sizes.isFp8 && sizes.rows <= cluster * TILE_ROWS;
  const schedules = [
    { schedule: "regular" } as const,
    ...hopperKnobs.pieces.values
      .filter((it) => it > 1 || asked.pieces === 1 || isOneBand)
      .map((pieces) => ({ schedule: "stream-k", pieces }) as const),
  ];
  // Of a few row tiles, an odd one leaves a large share of the paired blocks idle.
  const isUnpairedToo = asked.cluster === undefined && FEW_ODD_TILES.includes(ceilDiv(sizes.rows, TILE_ROWS));
  const choices = [
    ...schedules.map((it) => ({ ...it, cluster })),
    ...(isUnpairedToo ? [{ schedule: "regular", cluster: 1 } as const] : []),
  ];
  const all = tiles
    .filter((tile) => !sizes.isSwiglu || columnsOf(tile) % 128 === 0)
    .flatMap((tile) => choices.map((it) => scheduleOf(sizes, smCount, { tile, ...it })))
    .sort((a, b) => cyclesOf(a, sizes) - cyclesOf(b, sizes));
  const agrees = ({ config }: TileSchedule): boolean =>
    (["tile", "schedule", "pieces"] as const).every(
      (knob) => asked[knob] === undefined || asked[knob] === config[knob],
    );
  return all.find(agrees) ?? all[0];
}
