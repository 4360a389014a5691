import type { CodedMatrix } from "./CodedMatrix.ts";
import { Workspace } from "./Workspace.ts";

/**
 * `a @ weight.T` in WebAssembly SIMD, for two matrices of floats or two of integers. Floats are summed in FP32, in an
 * order that depends on the depth alone, so a row has the same bits in any batch and on any machine. Integers are
 * summed in 32 bits, and rounded once.
 */
export function simdGemm(a: CodedMatrix, weight: CodedMatrix): Float32Array {
  const out = new Float32Array(a.rows * weight.rows);
  const workspace = new Workspace(a);
  for (let row = 0; row < a.rows; row += workspace.bandRows) {
    const rows = Math.min(workspace.bandRows, a.rows - row);
    workspace.load("band", a, row, rows);
    for (let column = 0; column < weight.rows; column += workspace.tileRows) {
      const columns = Math.min(workspace.tileRows, weight.rows - column);
      workspace.load("tile", weight, column, columns);
      workspace.multiply(rows, columns, out, row * weight.rows + column, weight.rows);
    }
  }
  return out;
}
