import { ceilDiv, type Operand, type Params, type Planner, product, roundUp, sameShape } from "@warpfuse/core/kit";

/** Values that share one scale. */
export const BLOCK = 32;

// Swizzled scales come in tiles of this many rows and scale columns.
const TILE_ROWS = 128;
const TILE_BLOCKS = 4;

export type ScaleLayout = "swizzled" | "linear";

/** The rows and columns of `[..., columns]`, with all leading axes merged. */
export function asMatrix(shape: readonly number[]): [rows: number, columns: number] {
  return [product(shape.slice(0, -1)), shape.at(-1) as number];
}

/** The rows and scale columns that are stored for data of this shape. */
function storedExtent(data: readonly number[], layout: ScaleLayout): [number, number] {
  const [rows, columns] = asMatrix(data);
  const blocks = ceilDiv(columns, BLOCK);
  return layout === "linear" ? [rows, blocks] : [roundUp(rows, TILE_ROWS), roundUp(blocks, TILE_BLOCKS)];
}

export function scalesShape(data: readonly number[], layout: ScaleLayout): number[] {
  const [rows, blocks] = storedExtent(data, layout);
  return layout === "linear" ? data.with(-1, blocks) : [rows * blocks];
}

/** Both layouts give a lone row's scales one axis, but never of one length. */
export function layoutOf({ shape }: { readonly shape: readonly number[] }, data: readonly number[]): ScaleLayout {
  return shape.length !== 1 || sameShape(shape, scalesShape(data, "linear")) ? "linear" : "swizzled";
}

/** Where the scale of each row and block is stored. */
export function scaleIndexer(data: readonly number[], layout: ScaleLayout): (row: number, block: number) => number {
  const [, blocks] = storedExtent(data, layout);
  if (layout === "linear") return (row, block) => row * blocks + block;
  return (row, block) => {
    const tile = Math.floor(row / TILE_ROWS) * (blocks / TILE_BLOCKS) + Math.floor(block / TILE_BLOCKS);
    return 512 * tile + 16 * (row % 32) + 4 * Math.floor((row % TILE_ROWS) / 32) + (block % TILE_BLOCKS);
  };
}

/** Fills a `Scales` (scales.cuh). */
export function scalesParams(planner: Planner, scales: Operand, dataShape: readonly number[]): Params {
  const data = planner.matrix(scales, 1);
  const layout = layoutOf(scales, dataShape);
  const [lines, blocks] = storedExtent(dataShape, layout);
  return { data, isSwizzled: layout === "swizzled", lines, blocks, lineStride: data.strides[0] };
}
