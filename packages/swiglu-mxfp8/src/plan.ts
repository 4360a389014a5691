import {
  ceilDiv,
  type InputRules,
  itemBytes,
  listed,
  type Operand,
  type PlannedCall,
  type Planner,
  type Program,
  roundUp,
  type Tuning,
} from "@warpfuse/core/kit";
import type { forwardInputs, knobs, Options, plainInputs } from "./contract.ts";
import { asMatrix, scalesParams } from "./scales.ts";
import { TILES } from "./tiles.ts";

export type Source = "forward" | "backward" | "plain";

/** The values that are read for each column of a row. */
const INPUTS: Readonly<Record<Source, number>> = { forward: 2, backward: 3, plain: 1 };

function asBytes(operand: Operand): { data: Operand; strides: number[] } {
  return { data: operand, strides: [operand.strides[0] * itemBytes(operand.dtype), 1] };
}

export function planQuantize(
  source: Source,
  { inputs, results, options, config }: PlannedCall<InputRules, Options, typeof knobs>,
  planner: Planner,
): Program<typeof knobs> {
  const { rowData, rowScales, colData, colScales } = results;
  const x = planner.matrix(inputs.x);
  const rows = x.shape[0];
  const columns = x.shape[1] / (source === "plain" ? 1 : 2);
  const width = source === "backward" ? 2 * columns : columns;
  const fitting = TILES.filter(({ hasColumnSide }) => hasColumnSide === Boolean(colData));
  const asked = fitting.find(({ name }) => name === config.tile);
  const tile = (asked ?? fitting.filter(({ upTo }) => rows * width <= upTo)[0]).name;
  const [tileRows, tileColumns] = tile.split("x").map(Number);

  const { lookahead = 0 } = config;
  const tileBytes = tileRows * tileColumns * INPUTS[source] * itemBytes(x.dtype);

  // Tiles beyond the matrix write the padding of swizzled scales.
  const tilesAcross = ceilDiv(roundUp(width, 128) - (width - columns), tileColumns);
  const params = {
    source: { x: asBytes(x), grad: inputs.grad ? asBytes(planner.matrix(inputs.grad)) : null, rows, columns },
    rowData: rowData ? planner.matrix(rowData, 8) : null,
    rowScales: rowData ? scalesParams(planner, rowScales, rowData.shape) : null,
    colData: colData ? planner.matrix(colData, 1) : null,
    colScales: colData ? scalesParams(planner, colScales, colData.shape) : null,
    roundsUp: options.rounding === "rceil",
    tilesAcross,
    ahead: Math.round((lookahead * 2 ** 20) / tileBytes),
  };
  const kernel = `${source === "plain" ? x.dtype : source}.${tile}`;
  const launches = [{ kernel, grid: [(roundUp(rows, 128) / tileRows) * tilesAcross] as const, params }];
  const reason = `${rows} x ${width} values, ${options.layout}, take a tile of ${listed(fitting.map(({ name }) => name))}`;
  return { name: colData ? "transposing" : "rows", reason, config: { tile, lookahead }, launches };
}

export const tuning: Tuning<typeof plainInputs | typeof forwardInputs, Options, typeof knobs> = {
  version: 1,
  knobs: ["tile", "lookahead"],
  table: new URL("../bench/tuned.json", import.meta.url),
  // Further off, the rule by size chooses the tile better than a neighbouring shape.
  reach: 3,
  problem: ({ x }, { layout, scaleLayout }) => ({
    dtype: x.dtype,
    rows: asMatrix(x.shape)[0],
    columns: asMatrix(x.shape)[1],
    layout,
    scaleLayout,
  }),
};
