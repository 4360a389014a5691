// The launches of portable.cuh and few_rows.cuh, whatever the operands' format.

import type { Planner } from "@warpfuse/core/kit";
import { ceilDiv, itemBytes, type Launch } from "@warpfuse/core/kit";
import { blockScaleViews, factorRows, type Gemm } from "./Gemm.ts";

const TILE = 128;
const FEW_ROWS = 32;
const RESIDENT_WARPS = 16;

const hasFp8Weights = ({ weights }: Gemm): boolean => weights[0].dtype === "float8_e4m3fn";

/** Waves times the bytes of a row of activations. In shorter products two blocks to an SM are faster (H100). */
const LEAST_WIDE_WORK = 16_384;

/** The weight rows of a tile. Wide tiles read a quarter less from L2, but only one fits an SM. */
export function portableTileWidth(gemm: Gemm, { target }: Planner): 128 | 256 {
  const { rows, weightRows, depth, a } = gemm;
  const waves = (ceilDiv(rows, TILE) * ceilDiv(weightRows, 2 * TILE)) / target.smCount;
  const isLong = waves >= 2 && waves * depth * itemBytes(a.dtype) >= LEAST_WIDE_WORK;
  return isLong && !hasFp8Weights(gemm) ? 256 : 128;
}

/** `family` is the name given to `addTiles`. Whole tiles go down `band` before they move across. */
export function portableTilesLaunch(
  family: string,
  gemm: Gemm,
  { band, width }: { readonly band: number; readonly width: 128 | 256 },
  planner: Planner,
): Launch {
  const { rows, weightRows, depth, a, epilogue } = gemm;
  const blockScales = blockScaleViews(gemm, planner);
  const tileRows = hasFp8Weights(gemm) ? TILE / 2 : TILE;
  const order = { down: ceilDiv(rows, tileRows), across: ceilDiv(weightRows, width), band };
  const weights = gemm.halvesOf(gemm.weights.map((it) => factorRows(it, planner)));
  const params = { a, weights, out: planner.matrix(gemm.out), epilogue, blockScales, order, depth };
  return { kernel: `${family}.${width}`, grid: [order.down * order.across], params };
}

function weightBytesOf({ weights: [{ shape, dtype }] }: Gemm): number {
  return shape[1] * itemBytes(dtype);
}

export function fitsFewRows(gemm: Gemm): boolean {
  return gemm.rows <= FEW_ROWS && gemm.depth > 0 && weightBytesOf(gemm) % 16 === 0;
}

/** A second wave would leave memory idle between the two, so blocks shrink until all fit at once. */
export function fewRowsWarps(gemm: Gemm, { target }: Planner): 4 | 8 | 16 {
  // As `kIsHalved` in few_rows.cuh.
  const isHalved = target.computeCapability[0] >= 10 && hasFp8Weights(gemm) && gemm.rows > 8;
  const sizes = isHalved ? ([8] as const) : ([16, 8] as const);
  return sizes.find((it) => it * ceilDiv(gemm.weightRows, 32) <= RESIDENT_WARPS * target.smCount) ?? 4;
}

/** `family` is the name given to `addFewRows`, and `warps` share out a block's depth. */
export function fewRowsLaunch(family: string, gemm: Gemm, warps: number, planner: Planner): Launch {
  const { rows, weightRows, a, epilogue } = gemm;
  const blockScales = blockScaleViews(gemm, planner);
  const paddedRows = [8, 16].find((it) => rows <= it) ?? FEW_ROWS;
  const params = {
    a,
    epilogue,
    blockScales,
    weightBytes: weightBytesOf(gemm),
    weights: gemm.halvesOf(gemm.weights.map((it) => planner.matrix(it))),
    out: planner.require(gemm.out, "evenly spaced rows", (it) => it.asMatrix()),
    firstWave: (RESIDENT_WARPS * planner.target.smCount) / warps,
  };
  return {
    kernel: `${family}.${paddedRows}`,
    grid: [ceilDiv(weightRows, 32)],
    threads: 32 * warps,
    sharedBytes: 4 * warps * paddedRows * 36,
    params,
  };
}
