export type Kind = "flux" | "longcat" | "longcat-edit";

/** An image's size in tokens of 16 x 16 pixels. */
export interface Grid {
  readonly rows: number;
  readonly columns: number;
}

/** LongCat pads its prompts to this, and counts from there however long the embeddings are. Its Edit form does not. */
const LONGCAT_TEXT_TOKENS = 512;

/** Three coordinates for each token: the text's, the noisy image's, and in an edit the reference's. */
export function positionsOf(kind: Kind, textTokens: number, { rows, columns }: Grid): number[][] {
  const text = Array.from({ length: textTokens }, (_, i) => (kind === "flux" ? [0, 0, 0] : [0, i, i]));
  const first = { flux: 0, longcat: LONGCAT_TEXT_TOKENS, "longcat-edit": textTokens }[kind];
  const image = (plane: number): number[][] =>
    Array.from({ length: rows * columns }, (_, i) => [plane, first + Math.floor(i / columns), first + (i % columns)]);
  return text.concat(...{ flux: [0], longcat: [1], "longcat-edit": [1, 2] }[kind].map(image));
}
