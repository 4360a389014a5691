export interface Size {
  readonly width: number;
  readonly height: number;
}

export interface Pixels extends Size {
  /** Row by row. */
  readonly pixels: Uint8Array;
  /** Grey, RGB or RGBA. Default: 3. */
  readonly channels?: 1 | 3 | 4 | undefined;
}

/** A picture's size in tokens. */
export interface Grid {
  readonly rows: number;
  readonly columns: number;
}

/** RGB pixels that fill whole tokens. */
export interface FittedPicture extends Pixels {
  readonly grid: Grid;
}
