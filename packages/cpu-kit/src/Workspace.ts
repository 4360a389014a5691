import { roundUp } from "@warpfuse/core/kit";
import { CODE_FORMATS, type CodedMatrix } from "./CodedMatrix.ts";
import { type Simd, simdWithMemory } from "./simd.ts";

/** Both stay in the L2 cache. A token takes 40% longer with tiles of 24 KiB (EPYC; one row times SmolLM2's weights). */
const BAND_BYTES = 512 * 1024;
const TILE_BYTES = 128 * 1024;

/** Bounds the sums of one tile when rows are short. */
const MOST_ROWS = 128;

/** Room for the values that a widening writes past a row's end. It also keeps rows out of each other's cache sets. */
const ROW_SLACK = 64;

/** The weight rows that the inner loop takes together. */
const COLUMN_GROUP = 4;

function rowsWithin(bytes: number, stride: number, multiple: number): number {
  return Math.min(Math.max(Math.floor(bytes / stride / multiple), 1) * multiple, MOST_ROWS);
}

/**
 * WebAssembly's memory as one GEMM uses it: a band of rows of `a` and a tile of weight rows, both widened, and their
 * sums. Tensors lie outside that memory, which ends at 4 GiB, so their codes are copied in a little at a time.
 */
export class Workspace {
  readonly bandRows: number;
  readonly tileRows: number;
  readonly #areIntegers: boolean;
  readonly #rowBytes: number;
  readonly #stride: number;
  readonly #at: Readonly<Record<"band" | "tile" | "codes" | "scales" | "sums", number>>;
  readonly #simd: Simd;
  readonly #bytes: Uint8Array;
  readonly #floats: Float32Array;

  constructor({ format, depth }: CodedMatrix) {
    this.#areIntegers = CODE_FORMATS[format].isInteger;
    this.#rowBytes = depth * (this.#areIntegers ? 2 : 4);
    this.#stride = roundUp(this.#rowBytes, 64) + ROW_SLACK;
    this.bandRows = rowsWithin(BAND_BYTES, this.#stride, 2 * COLUMN_GROUP);
    this.tileRows = rowsWithin(TILE_BYTES, this.#stride, COLUMN_GROUP);

    const tile = this.bandRows * this.#stride;
    const codes = tile + this.tileRows * this.#stride;
    const scales = codes + this.bandRows * this.#stride;
    const sums = scales + this.#stride;
    this.#at = { band: 0, tile, codes, scales, sums };
    this.#simd = simdWithMemory(sums + 4 * this.bandRows * this.tileRows);
    this.#bytes = new Uint8Array(this.#simd.memory.buffer);
    this.#floats = new Float32Array(this.#simd.memory.buffer);
  }

  /** Widens `count` rows of a matrix into the band or the tile. */
  load(into: "band" | "tile", { format, bytes, depth, scales }: CodedMatrix, first: number, count: number): void {
    const simd = this.#simd;
    const at = this.#at;
    const widen = simd[format];
    const codeBytes = (depth * CODE_FORMATS[format].bits) / 8;
    this.#bytes.set(bytes.subarray(first * codeBytes, (first + count) * codeBytes), at.codes);
    for (let row = 0, target = at[into]; row < count; row++, target += this.#stride) {
      widen(target, at.codes + row * codeBytes, depth);
      if (this.#rowBytes % 16 !== 0) simd.zeroVector(target + this.#rowBytes);
      if (!scales) continue;
      const groups = Math.ceil(depth / scales.width);
      const firstScale = Math.floor((first + row) / scales.height) * groups;
      if (scales.zeros) {
        for (let i = 0; i < groups; i++) this.#floats[at.scales / 4 + i] = scales.zeros[firstScale + i];
        simd.shiftGroups(target, at.scales, depth, scales.width);
      }
      for (let i = 0; i < groups; i++) this.#floats[at.scales / 4 + i] = scales.values[firstScale + i];
      simd.scaleGroups(target, at.scales, depth, scales.width);
    }
  }

  /** Multiplies the band's first `rows` by the tile's first `columns`, into `out` from `corner` on. */
  multiply(rows: number, columns: number, out: Float32Array, corner: number, outStride: number): void {
    const { band, tile, sums } = this.#at;
    const floats = this.#floats;
    const width = roundUp(columns, COLUMN_GROUP);
    this.#simd.multiplyTile(this.#areIntegers, sums, band, tile, rows, width, this.#rowBytes, this.#stride);
    for (let row = 0; row < rows; row++) {
      const from = sums / 4 + row * width;
      const to = corner + row * outStride;
      out.set(floats.subarray(from, from + columns), to);
    }
  }
}
