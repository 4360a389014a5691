import { ceilDiv, type Operand, type Params, type Planner, roundUp } from "@warpfuse/core/kit";

/** Values that share one scale. */
export const BLOCK = 32;

/** Swizzled scales come in tiles of this many rows and scale columns. */
const [TILE_ROWS, TILE_BLOCKS] = [128, 4];

export type ScaleLayout = "swizzled" | "linear";

/** The rows and scale columns that are stored for a `[rows, columns]` matrix. */
export function storedExtent([rows, columns]: readonly number[], layout: ScaleLayout): [number, number] {
  const blocks = ceilDiv(columns, BLOCK);
  return layout === "linear" ? [rows, blocks] : [roundUp(rows, TILE_ROWS), roundUp(blocks, TILE_BLOCKS)];
}

export function scalesShape(matrix: readonly number[], layout: ScaleLayout): number[] {
  const [rows, blocks] = storedExtent(matrix, layout);
  return layout === "linear" ? [rows, blocks] : [rows * blocks];
}

export function layoutOf(scales: { readonly shape: readonly number[] }): ScaleLayout {
  return scales.shape.length === 1 ? "swizzled" : "linear";
}

/** Where the scale of each row and block is stored. */
export function scaleIndexer(matrix: readonly number[], layout: ScaleLayout): (row: number, block: number) => number {
  const [, blocks] = storedExtent(matrix, layout);
  if (layout === "linear") return (row, block) => row * blocks + block;
  return (row, block) => {
    const tile = Math.floor(row / TILE_ROWS) * (blocks / TILE_BLOCKS) + Math.floor(block / TILE_BLOCKS);
    return 512 * tile + 16 * (row % 32) + 4 * Math.floor((row % TILE_ROWS) / 32) + (block % TILE_BLOCKS);
  };
}

/** Fills a `Scales` (scales.cuh). */
export function scalesParams(planner: Planner, scales: Operand, matrix: readonly number[]): Params {
  const data = planner.alignedRows(scales, 1);
  const [lines, blocks] = storedExtent(matrix, layoutOf(scales));
  return { data, isSwizzled: layoutOf(scales) === "swizzled", lines, blocks, lineStride: data.strides[0] };
}
