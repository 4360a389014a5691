// Four-bit weights on the tiled GEMM. They widen in registers, from which wgmma takes only its rows, so the kernel
// computes the transposed product.
import { type Params, type Planner, TensorMap } from "@warpfuse/core/kit";
import { ACTIVATIONS, type Gemm, wholeVectors } from "./Gemm.ts";
import type { HopperConfig, Tile } from "./hopperKnobs.ts";
import { type HopperProgram, planTiles } from "./planTiles.ts";
import { type Cycles, TILE_ROWS } from "./tileSchedule.ts";

export interface TransposedKernels<Width extends Tile> {
  readonly kernel: string;
  readonly tiles: readonly Width[];
  readonly cycles?: Cycles;
  /** Of one step of a weight row. */
  readonly stepBytes: 32 | 64;
  /** The kernel's parameters beside `transpose` and `product`. */
  readonly params?: Params;
}

/**
 * The product with weight rows as its rows, and tokens as its columns. Its epilogue only fetches the tokens' scales.
 */
function transposeOf(gemm: Gemm): Gemm {
  const { rows, weightRows, a } = gemm;
  const { rowScales, dtype } = gemm.epilogue;
  const epilogue: Params = {
    rowScales: null,
    scales: [rowScales, rowScales],
    biases: [null, null],
    gate: null,
    residual: null,
    rows: weightRows,
    columns: rows,
    dtype,
    activation: ACTIVATIONS.indexOf("none"),
  };
  return { ...gemm, rows: weightRows, weightRows: rows, isSwiglu: false, epilogue, halvesOf: () => [a, a] };
}

/** The weights' rows are aligned. */
export function planTransposedTiles<Width extends Tile>(
  gemm: Gemm,
  { kernel, tiles, cycles, stepBytes, params }: TransposedKernels<Width>,
  config: HopperConfig,
  planner: Planner,
): HopperProgram<Width> {
  const [a, secondHalf] = gemm
    .halvesOf(gemm.weights)
    .map((it) => new TensorMap(it, [TILE_ROWS / 2], undefined, stepBytes));
  // Results leave without TMA, so the map that is fetched ahead for them is the second half's.
  const program = planTiles(
    transposeOf(gemm),
    { kernel, tiles, cycles, maps: { a, out: secondHalf } },
    config,
    planner,
  );
  const product = { secondHalf, epilogue: gemm.epilogue, out: wholeVectors(gemm.out, planner) };
  const launches = program.launches.map((it) => ({ ...it, params: { ...params, transpose: it.params, product } }));
  return { ...program, launches };
}
