/**
 * The tile for each layout, by the number of values quantised: the first whose bound is not passed.
 * Small tiles spread a small input over the GPU, and large ones write scales in whole sectors
 * (H100; `warpfuse bench swiglu-mxfp8`).
 */
export const TILES = [
  { name: "8x128", hasColumnSide: false, upTo: 2 ** 26 },
  { name: "16x128", hasColumnSide: false, upTo: Infinity },
  { name: "32x32", hasColumnSide: true, upTo: 2 ** 21 },
  { name: "64x64", hasColumnSide: true, upTo: 2 ** 26 },
  { name: "128x128", hasColumnSide: true, upTo: Infinity },
] as const;
