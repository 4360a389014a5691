import {
  type Call,
  type HostTensor,
  type Inputs,
  MINIFLOATS,
  product,
  SCALE_BLOCK,
  tanhGelu,
} from "@warpfuse/core/kit";
import { FP8, hasBlockScales, type OperandDType, type Options, type inputs as rules } from "./contract.ts";

/** Weight rows that one pass over a row of `a` serves. */
const GROUP = 4;

type RowReader = (row: number, into: Float64Array) => void;

/** Widens a row at a time, because a vocabulary's weights in FP64 would not stay in any cache. */
function rowReader(matrix: HostTensor, blockScales: Float64Array | undefined, rowsInBlock: number): RowReader {
  const [bytes, depth] = [matrix.readBytes(), matrix.shape.at(-1) as number];
  const codes = matrix.dtype === FP8 ? bytes : new Uint16Array(bytes.buffer, bytes.byteOffset, bytes.length / 2);
  const { values } = MINIFLOATS[matrix.dtype as OperandDType];
  return (row, into) => {
    for (let first = 0, at = row * depth; first < depth; first += SCALE_BLOCK) {
      const scale = blockScales ? blockScales[(Math.floor(row / rowsInBlock) * depth + first) / SCALE_BLOCK] : 1;
      for (let k = first, end = Math.min(first + SCALE_BLOCK, depth); k < end; k++)
        into[k] = values[codes[at++]] * scale;
    }
  };
}

function dots(x: Float64Array, [w0, w1, w2, w3]: Float64Array[], into: Float64Array): void {
  let [s0, s1, s2, s3] = [0, 0, 0, 0];
  for (let k = 0; k < x.length; k++) {
    const value = x[k];
    s0 += value * w0[k];
    s1 += value * w1[k];
    s2 += value * w2[k];
    s3 += value * w3[k];
  }
  into[0] = s0;
  into[1] = s1;
  into[2] = s2;
  into[3] = s3;
}

function multiply(readA: RowReader, readWeight: RowReader, rows: number, columns: number, depth: number): Float64Array {
  const [a, weights] = [rows, GROUP].map((length) => Array.from({ length }, () => new Float64Array(depth)));
  const [sums, group] = [new Float64Array(rows * columns), new Float64Array(GROUP)];
  for (let row = 0; row < rows; row++) readA(row, a[row]);
  for (let first = 0; first < columns; first += GROUP) {
    const count = Math.min(GROUP, columns - first);
    for (let i = 0; i < count; i++) readWeight(first + i, weights[i]);
    for (let row = 0; row < rows; row++) {
      dots(a[row], weights, group);
      for (let i = 0; i < count; i++) sums[row * columns + first + i] = group[i];
    }
  }
  return sums;
}

const silu = (x: number): number => x / (1 + Math.exp(-x));

/** The result, before it is rounded to its dtype. */
export function productValues(
  inputs: Inputs<typeof rules, HostTensor>,
  activation: Options["activation"],
): Float32Array {
  const { a, weight } = inputs;
  const [rows, [weightRows, depth]] = [product(a.shape.slice(0, -1)), weight.shape];
  const columns = activation === "swiglu" ? weightRows / 2 : weightRows;
  const scales = [inputs.aScale?.read(), inputs.weightScale?.read()];
  const [[aBlocks, weightBlocks], [rowScales, columnScales]] = hasBlockScales(inputs) ? [scales, []] : [[], scales];
  const [bias, gate, residual] = [inputs.bias?.read(), inputs.gate?.read(), inputs.residual?.read()];
  const sums = multiply(
    rowReader(a, aBlocks, 1),
    rowReader(weight, weightBlocks, SCALE_BLOCK),
    rows,
    weightRows,
    depth,
  );
  const linear = (row: number, n: number): number =>
    sums[row * weightRows + n] * (rowScales?.[row] ?? 1) * (columnScales?.[n % columnScales.length] ?? 1) +
    (bias?.[n] ?? 0);
  return new Float32Array(rows * columns).map((_, i) => {
    const [row, n] = [Math.floor(i / columns), i % columns];
    const y = linear(row, n);
    if (activation === "swiglu") return silu(y) * linear(row, columns + n);
    return activation === "gelu" ? tanhGelu(y) : (residual?.[i] ?? 0) + (gate?.[n] ?? 1) * y;
  });
}

export function reference({ inputs, results: { out }, options }: Call<typeof rules, Options, HostTensor>): void {
  out.write(productValues(inputs, options.activation));
}
