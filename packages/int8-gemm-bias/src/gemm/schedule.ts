// How the Hopper program covers a product, and what each way costs.
import type { Config } from "@warpfuse/core";
import { ceilDiv } from "@warpfuse/core/kit";
import { knobs } from "./contract.ts";

export const TILE_ROWS = 128;
export const STEP_DEPTH = 128;

export interface Sizes {
  readonly rows: number;
  /** Gate and up together. */
  readonly weightRows: number;
  readonly depth: number;
  readonly isSwiglu: boolean;
}

type Choice = Pick<Config<typeof knobs>, "tile" | "schedule" | "pieces" | "cluster">;

/** `order` and `schedule` fill the structs of native/schedule.cuh. */
export interface Covering {
  readonly config: Choice;
  readonly tileColumns: number;
  readonly cluster: number;
  readonly order: { down: number; across: number };
  readonly schedule: { workers: number; steps: number; wholeTiles: number; sharedTiles: number; share: number };
}

/**
 * Clock cycles by tile width, fitted to timings on an H100 (`warpfuse tune int8Gemm`). A narrow tile's step waits on L2,
 * the more so when it is shared, because then no other block wants the same operands at the same time.
 */
const CYCLES: Record<number, { step: number; sharedStep: number; epilogue: number; partial: number }> = {
  256: { step: 1024, sharedStep: 1024, epilogue: 1500, partial: 7500 },
  128: { step: 570, sharedStep: 800, epilogue: 800, partial: 4000 },
  64: { step: 420, sharedStep: 600, epilogue: 500, partial: 3000 },
};
const CLEARING_CYCLES = 2000;

function cover({ rows, weightRows, depth }: Sizes, smCount: number, config: Choice): Covering {
  const { cluster = 1, pieces } = config;
  const tileColumns = Number(config.tile?.split("x")[1]);
  const order = { down: ceilDiv(rows, cluster * TILE_ROWS), across: ceilDiv(weightRows, tileColumns) };
  const [tiles, steps, most] = [order.down * order.across, ceilDiv(depth, STEP_DEPTH), Math.floor(smCount / cluster)];
  const sharedTiles = pieces ? tiles % most : 0;
  const share = Math.max(ceilDiv(sharedTiles * steps, most), ceilDiv(steps, pieces ?? 1));
  const wholeTiles = tiles - sharedTiles;
  const workers = Math.min(most, Math.max(wholeTiles, ceilDiv(sharedTiles * steps, share)));
  return { config, tileColumns, cluster, order, schedule: { workers, steps, wholeTiles, sharedTiles, share } };
}

function cyclesOf({
  tileColumns,
  schedule: { workers, steps, wholeTiles, sharedTiles, share },
  config,
}: Covering): number {
  const { step, sharedStep, epilogue, partial } = CYCLES[tileColumns];
  const whole = ceilDiv(wholeTiles, workers) * (steps * step + epilogue);
  const shared = sharedTiles > 0 ? share * sharedStep + epilogue + ceilDiv(steps, share) * partial : 0;
  return whole + shared + (config.pieces ? CLEARING_CYCLES : 0);
}

/** The cheapest covering among those that agree with `asked`; if none does, the cheapest of all. */
export function chooseCovering(sizes: Sizes, smCount: number, asked: Choice): Covering {
  const cluster = asked.cluster ?? (sizes.rows > TILE_ROWS ? 2 : 1);
  const schedules = [
    { schedule: "regular" } as const,
    ...knobs.pieces.values.map((pieces) => ({ schedule: "stream-k", pieces }) as const),
  ];
  const all = (["128x256", "128x128", ...(sizes.isSwiglu ? [] : (["128x64"] as const))] as const)
    .flatMap((tile) => schedules.map((it) => cover(sizes, smCount, { tile, ...it, cluster })))
    .sort((a, b) => cyclesOf(a) - cyclesOf(b));
  const agrees = ({ config }: Covering): boolean =>
    (["tile", "schedule", "pieces"] as const).every(
      (knob) => asked[knob] === undefined || asked[knob] === config[knob],
    );
  return all.find(agrees) ?? all[0];
}
