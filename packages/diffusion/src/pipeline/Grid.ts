import type { Grid } from "@warpfuse/vision";

export type { Grid };

/** `[plane, row, column]` for each token, row by row. Rows and columns count from `first`. */
export function gridPositions({ rows, columns }: Grid, plane: number, first: number): number[][] {
  return Array.from({ length: rows * columns }, (_, i) => [
    plane,
    first + Math.floor(i / columns),
    first + (i % columns),
  ]);
}
