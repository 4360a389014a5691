import { type HostTensor, type Inputs, product, SCALE_BLOCK } from "@warpfuse/core/kit";
import { type CodedMatrix, finishSums, type HostGemm } from "#cpu-kit";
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

/** `floatGemm`'s result, before it is rounded to its dtype. */
export function gemmValues(
  inputs: Inputs<typeof rules, HostTensor>,
  activation: Options["activation"],
  gemm: HostGemm,
): Float32Array {
  const inBlocks = hasBlockScales(inputs);
  const a = codedMatrix(inputs.a, inBlocks ? inputs.aScale : undefined, 1);
  const weight = codedMatrix(inputs.weight, inBlocks ? inputs.weightScale : undefined, SCALE_BLOCK);
  const scales = inBlocks ? {} : { rowScales: inputs.aScale, columnScales: inputs.weightScale };
  return finishSums(gemm(a, weight), [a.rows, weight.rows], { ...inputs, ...scales, activation });
}
