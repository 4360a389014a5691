import { type Simd, simdWithMemory } from "./simd.ts";

/**
 * An FP32 matrix that stays in WebAssembly's memory between operations on it, as a recurrent state must. Both sizes are
 * multiples of 4. It lasts until the next one is made, or a GEMM runs.
 */
export class SimdMatrix {
  /** `[rows, columns]` */
  readonly values: Float32Array;
  /** A vector as long as a row, and one as long as a column. */
  readonly #row: Float32Array;
  readonly #column: Float32Array;
  readonly #simd: Simd;

  constructor(rows: number, columns: number) {
    this.#simd = simdWithMemory(4 * (rows * columns + columns + rows));
    const { buffer } = this.#simd.memory;
    this.values = new Float32Array(buffer, 0, rows * columns);
    this.#row = new Float32Array(buffer, 4 * rows * columns, columns);
    this.#column = new Float32Array(buffer, 4 * (rows + 1) * columns, rows);
  }

  /** Writes `matrix @ vector` from `first` on. */
  times(vector: Float32Array, out: Float64Array, first: number): void {
    const { byteOffset, byteLength } = this.#row;
    this.#row.set(vector);
    this.#simd.multiplyTile(
      false,
      this.#column.byteOffset,
      byteOffset,
      0,
      1,
      this.#column.length,
      byteLength,
      byteLength,
    );
    out.set(this.#column, first);
  }

  /** `matrix = matrix * decay + column x row`, where `column` may be padded at its end. */
  decayAndAdd(decay: number, column: Float32Array, row: Float32Array): void {
    this.#row.set(row);
    const rows = this.#column.length;
    this.#column.set(column.length > rows ? column.subarray(0, rows) : column);
    this.#simd.decayAndAdd(0, decay, this.#column.byteOffset, this.#row.byteOffset, rows, this.#row.byteLength);
  }
}
