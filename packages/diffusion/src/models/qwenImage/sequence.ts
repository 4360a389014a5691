// The order of Qwen-Image's tokens: the text with the references within it, and last the noisy picture.
import type { Grid } from "../../pipeline/Grid.ts";
import type { Reference } from "../networks.ts";

/** A run of the text's tokens from `first` on, or all those of a reference. */
export type Segment = { readonly length: number } & ({ readonly first: number } | { readonly reference: Reference });

/** What comes before the noisy picture. */
export function promptSegments(textTokens: number, references: readonly Reference[]): Segment[] {
  const segments: Segment[] = [];
  let first = 0;
  for (const reference of references) {
    const { grid, place = textTokens } = reference;
    segments.push({ first, length: place - first }, { reference, length: grid.rows * grid.columns });
    first = place;
  }
  return [...segments, { first, length: textTokens - first }].filter(({ length }) => length > 0);
}

/** Text counts up on all three axes. A picture keeps one count on the first, and is centred on the others. */
export function positionsOf(textTokens: number, noisy: Grid, references: readonly Reference[]): number[][] {
  const positions: number[][] = [];
  let next = 0;
  function addPicture({ rows, columns }: Grid): void {
    for (let i = 0; i < rows * columns; i++)
      positions.push([next, Math.floor(i / columns) - Math.ceil(rows / 2), (i % columns) - Math.ceil(columns / 2)]);
    next += Math.max(rows, columns);
  }
  for (const segment of promptSegments(textTokens, references)) {
    if ("reference" in segment) addPicture(segment.reference.grid);
    else for (let i = 0; i < segment.length; i++) positions.push(Array(3).fill(next++));
  }
  addPicture(noisy);
  return positions;
}
