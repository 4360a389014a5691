import { type Call, type HostTensor, product } from "@warpfuse/core/kit";
import { type CodedMatrix, finishSums, type HostGemm } from "#cpu-kit";
import { readOrder } from "./columnOrder.ts";
import type { ActivationDType, Options, inputs as rules } from "./contract.ts";
import { groupOf, isInt4, packedShape } from "./packedWeight.ts";

type HostCall = Call<typeof rules, Options, HostTensor>;

function activationsOf({ a, order }: HostCall["inputs"]): CodedMatrix {
  const depth = a.shape.at(-1) as number;
  const matrix = { format: a.dtype as ActivationDType, rows: product(a.shape.slice(0, -1)), depth };
  if (!order) return { ...matrix, bytes: a.viewBytes() };
  const columns = readOrder(order);
  const given = new Uint16Array(Uint8Array.from(a.viewBytes()).buffer);
  const sorted = given.map((_, i) => given[i - (i % depth) + columns[i % depth]]);
  return { ...matrix, bytes: new Uint8Array(sorted.buffer) };
}

function weightOf({ weight, scales, zeros }: HostCall["inputs"]): CodedMatrix {
  const [rows, depth] = packedShape(weight);
  const shifts = zeros?.read().map((zero) => zero - 8);
  return {
    format: isInt4(scales) ? "packedInt4" : "packedE2m1",
    bytes: weight.viewBytes(),
    rows,
    depth,
    scales: { values: scales.read(), zeros: shifts, height: 1, width: groupOf(scales, depth) },
  };
}

export function computeOnHost({ inputs, results, options }: HostCall, gemm: HostGemm): void {
  const a = activationsOf(inputs);
  const weight = weightOf(inputs);
  const epilogue = { ...inputs, columnScales: inputs.rowScale, activation: options.activation };
  results.out.write(finishSums(gemm(a, weight), [a.rows, weight.rows], epilogue));
}
