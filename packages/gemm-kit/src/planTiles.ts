// The plan of include/warpfuse/gemm/tiles.cuh.
import type { Launch, Operand, Params, Planner } from "@warpfuse/core/kit";
import { itemBytes, TensorMap } from "@warpfuse/core/kit";
import { type Gemm, wholeVectors } from "./Gemm.ts";
import type { HopperConfig, Tile } from "./hopperKnobs.ts";
import { type Cycles, chooseTileSchedule, TILE_ROWS } from "./tileSchedule.ts";

const CONSUMER_WARPS = 8;

/** A band's activations should stay in L2 while the weights pass. */
const MOST_BAND_BYTES = 13 * 2 ** 20;

export interface HopperProgram<Name extends string> {
  readonly name: string;
  readonly reason: string;
  readonly config: HopperConfig & { readonly tile: Name };
  readonly launches: Launch[];
}

/** The kernels are named `kernel`.TILE, for each of `tiles`. One that gives FP8 codes writes `outScales` too. */
export interface TileKernels<Width extends Tile> {
  readonly kernel: string;
  readonly tiles: readonly Width[];
  readonly outScales?: Operand;
  readonly cycles?: Cycles | undefined;
  /** Where rows are not a matrix's. */
  readonly maps?: Readonly<Record<"a" | "out", TensorMap>>;
}

/** Of a row in the boxes through which results leave, as in tile_store.cuh. */
function boxBytesOf(tileColumns: number): 32 | 64 | 128 {
  return tileColumns % 64 === 0 ? 128 : tileColumns % 32 === 0 ? 64 : 32;
}

/**
 * Wide fetches suit an operand that is read once, from DRAM. For one that several clusters read they add 3 to 5% to the
 * requests to L2, since fewer are merged (H100 and H200; `lts__t_sectors` in Nsight Compute).
 */
function fetchesWide(readers: number): false | undefined {
  return readers > 1 ? false : undefined;
}

/** Fills a `ScaleMaps`. */
function scaleMaps({ blockScales }: Gemm, planner: Planner): Params | null {
  if (!blockScales?.a) return null;
  const mapOf = (scales: Operand, rows: number): TensorMap => {
    const need = "float32 values in evenly spaced, dense rows aligned to 16 bytes";
    const matrix = planner.require(scales, need, (it) => it.hasAlignedRows() && it.asMatrix(), "float32");
    return new TensorMap(matrix, [rows], false, 16);
  };
  return { a: mapOf(blockScales.a, TILE_ROWS), weights: mapOf(blockScales.weights, 1), upBlocks: blockScales.upBlocks };
}

/** The weights' rows are aligned. */
export function planTiles<Width extends Tile>(
  gemm: Gemm,
  { kernel, tiles, outScales, cycles, maps }: TileKernels<Width>,
  asked: HopperConfig,
  planner: Planner,
): HopperProgram<Width> {
  const sizes = {
    ...gemm,
    depth: gemm.depth * itemBytes(gemm.a.dtype),
    isFp8: gemm.a.dtype === "float8_e4m3fn",
    cycles,
  };
  const { config, tileColumns, cluster, order, schedule } = chooseTileSchedule(
    sizes,
    planner.target.smCount,
    asked,
    tiles,
  );
  const { workers, wholeTiles, sharedTiles } = schedule;
  const { band = 8 * cluster * TILE_ROWS * sizes.depth <= MOST_BAND_BYTES ? 8 : 4 } = asked;
  const isShared = sharedTiles > 0;
  const slots = (workers + sharedTiles) * cluster;
  const scheduler = {
    ...schedule,
    order: { ...order, band },
    partials: isShared ? planner.scratch("partial sums", [slots, TILE_ROWS, tileColumns], "int32") : null,
    arrivals: isShared ? planner.restoredCounters("arrivals", sharedTiles * cluster * CONSUMER_WARPS) : null,
  };
  const params = {
    a: maps?.a ?? new TensorMap(gemm.a, [TILE_ROWS], fetchesWide(order.across)),
    weights: gemm.halvesOf(gemm.weights).map((it) => new TensorMap(it, [tileColumns / 2], fetchesWide(order.down))),
    out:
      maps?.out ??
      new TensorMap(wholeVectors(gemm.out, planner), [TILE_ROWS / CONSUMER_WARPS], undefined, boxBytesOf(tileColumns)),
    epilogue: gemm.epilogue,
    blockScales: scaleMaps(gemm, planner),
    scheduler,
    clusterSize: cluster,
    outScales: outScales ?? null,
  };
  return {
    name: "hopper",
    reason: `${workers} clusters take ${wholeTiles} whole tiles and share ${sharedTiles}`,
    config: { ...config, band },
    launches: [{ kernel: `${kernel}.${config.tile}`, grid: [workers * cluster], clusterSize: cluster, params }],
  };
}
