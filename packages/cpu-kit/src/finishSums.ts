import { type HostTensor, tanhGelu } from "@warpfuse/core/kit";

export interface HostEpilogue {
  readonly activation: "none" | "swiglu" | "gelu";
  readonly rowScales?: HostTensor | undefined;
  /** One for each weight row, or one in all. */
  readonly columnScales?: HostTensor | undefined;
  readonly bias?: HostTensor | undefined;
  readonly gate?: HostTensor | undefined;
  readonly residual?: HostTensor | undefined;
}

export const silu = (x: number): number => x / (1 + Math.exp(-x));

/** From `[rows, weightRows]` sums to results, before they are rounded to their dtype. */
export function finishSums(
  sums: Float32Array | Float64Array,
  [rows, weightRows]: readonly [number, number],
  epilogue: HostEpilogue,
): Float32Array {
  const { activation } = epilogue;
  const rowScales = epilogue.rowScales?.read();
  const columnScales = epilogue.columnScales?.read();
  const bias = epilogue.bias?.read();
  const gate = epilogue.gate?.read();
  const residual = epilogue.residual?.read();

  const isBare = activation === "none" && !(rowScales || columnScales || bias || gate || residual);
  if (isBare) return sums instanceof Float32Array ? sums : new Float32Array(sums);

  const columns = activation === "swiglu" ? weightRows / 2 : weightRows;
  const out = new Float32Array(rows * columns);
  const linear = new Float64Array(weightRows);
  const scaleStride = Number(columnScales?.length !== 1);
  for (let row = 0; row < rows; row++) {
    const rowScale = rowScales ? rowScales[row] : 1;
    for (let n = 0; n < linear.length; n++) {
      const columnScale = columnScales ? columnScales[n * scaleStride] : 1;
      linear[n] = sums[row * linear.length + n] * rowScale * columnScale + (bias ? bias[n] : 0);
    }
    const first = row * columns;
    if (activation === "swiglu")
      for (let n = 0; n < columns; n++) out[first + n] = silu(linear[n]) * linear[columns + n];
    else if (activation === "gelu") for (let n = 0; n < columns; n++) out[first + n] = tanhGelu(linear[n]);
    else {
      for (let n = 0; n < columns; n++)
        out[first + n] = (residual ? residual[first + n] : 0) + (gate ? gate[n] : 1) * linear[n];
    }
  }
  return out;
}
