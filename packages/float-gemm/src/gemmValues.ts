import { type HostTensor, type Inputs, product, SCALE_BLOCK, tanhGelu } from "@warpfuse/core/kit";
import type { CodedMatrix, HostGemm } from "#gemm-kit";
import { hasBlockScales, type OperandDType, type Options, type inputs as rules } from "./contract.ts";

function codedMatrix(tensor: HostTensor, blockScales: HostTensor | undefined, height: number): CodedMatrix {
  return {
    format: tensor.dtype as OperandDType,
    bytes: tensor.viewBytes(),
    rows: product(tensor.shape.slice(0, -1)),
    depth: tensor.shape.at(-1) as number,
    scales: blockScales && { values: blockScales.read(), height, width: SCALE_BLOCK },
  };
}

const silu = (x: number): number => x / (1 + Math.exp(-x));

/** `floatGemm`'s result, before it is rounded to its dtype. */
export function gemmValues(
  inputs: Inputs<typeof rules, HostTensor>,
  activation: Options["activation"],
  gemm: HostGemm,
): Float32Array {
  const inBlocks = hasBlockScales(inputs);
  const a = codedMatrix(inputs.a, inBlocks ? inputs.aScale : undefined, 1);
  const weight = codedMatrix(inputs.weight, inBlocks ? inputs.weightScale : undefined, SCALE_BLOCK);
  const rowScales = inBlocks ? undefined : inputs.aScale?.read();
  const columnScales = inBlocks ? undefined : inputs.weightScale?.read();
  const bias = inputs.bias?.read();
  const gate = inputs.gate?.read();
  const residual = inputs.residual?.read();

  const sums = gemm(a, weight);
  const columns = activation === "swiglu" ? weight.rows / 2 : weight.rows;
  const out = new Float32Array(a.rows * columns);
  const linear = new Float64Array(weight.rows);
  for (let row = 0; row < a.rows; row++) {
    const rowScale = rowScales ? rowScales[row] : 1;
    for (let n = 0; n < linear.length; n++) {
      const columnScale = columnScales ? columnScales[n % columnScales.length] : 1;
      linear[n] = sums[row * linear.length + n] * rowScale * columnScale + (bias ? bias[n] : 0);
    }
    for (let n = 0, i = row * columns; n < columns; n++, i++) {
      if (activation === "swiglu") out[i] = silu(linear[n]) * linear[columns + n];
      else if (activation === "gelu") out[i] = tanhGelu(linear[n]);
      else out[i] = (residual ? residual[i] : 0) + (gate ? gate[n] : 1) * linear[n];
    }
  }
  return out;
}
