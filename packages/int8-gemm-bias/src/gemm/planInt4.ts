// The plan of hopper_int4.cu.
import { type Params, type Planner, TensorMap } from "@warpfuse/core/kit";
import { ACTIVATIONS, type Gemm, type HopperConfig, type HopperProgram, planTiles, type Tile } from "#gemm-kit";

/** A box has half of a tile's weight rows, and a step's nibbles. */
const [BOX_ROWS, BOX_BYTES] = [64, 64] as const;

/** The product with weight rows as its rows, and tokens as its columns. Its epilogue only fetches the tokens' scales. */
function transposeOf(gemm: Gemm): Gemm {
  const { rows, weightRows, a } = gemm;
  const { rowScales, dtype } = gemm.epilogue;
  const epilogue: Params = {
    ...{ rowScales: null, scales: [rowScales, rowScales], biases: [null, null], gate: null, residual: null },
    ...{ rows: weightRows, columns: rows, dtype, activation: ACTIVATIONS.indexOf("none") },
  };
  return { ...gemm, rows: weightRows, weightRows: rows, isSwiglu: false, epilogue, halvesOf: () => [a, a] };
}

/** The weights' rows are aligned. */
export function planInt4<Width extends Tile>(
  gemm: Gemm,
  tiles: readonly Width[],
  config: HopperConfig,
  planner: Planner,
): HopperProgram<Width> {
  const [a, secondHalf] = gemm.halvesOf(gemm.weights).map((it) => new TensorMap(it, [BOX_ROWS], undefined, BOX_BYTES));
  // Results leave without TMA, so the map that is fetched ahead for them is the second half's.
  const kernels = { kernel: "hopper.int4", tiles, maps: { a, out: secondHalf } };
  const program = planTiles(transposeOf(gemm), kernels, config, planner);
  const rows = { secondHalf, epilogue: gemm.epilogue, out: planner.matrix(gemm.out) };
  return { ...program, launches: program.launches.map((it) => ({ ...it, params: { transpose: it.params, rows } })) };
}
