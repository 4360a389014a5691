import type { Call, HostTensor } from "@warpfuse/core/kit";
import type { CodedMatrix, HostGemm } from "#cpu-kit";
import { type Options, type Projection, projectionsOf, type inputs as rules } from "./contract.ts";

const f32 = Math.fround;

/** `int8Gemm` on the CPU, with each step rounded as the kernels round it. */
export function computeOnHost(
  { inputs, results, options }: Call<typeof rules, Options, HostTensor>,
  gemm: HostGemm,
): void {
  const rowScales = inputs.aScale.read();
  const rows = rowScales.length;
  const depth = inputs.a.shape.at(-1) as number;
  const a: CodedMatrix = { format: "int8", bytes: inputs.a.viewBytes(), rows, depth };
  const gates = inputs.gate?.read();

  function project({ weight, scale, bias }: Projection<HostTensor>): Float32Array {
    const [columns] = weight.shape;
    const scales = scale.read();
    const biases = bias?.read();
    const values = new Float32Array(
      gemm(a, { format: options.weightFormat, bytes: weight.viewBytes(), rows: columns, depth }),
    );
    for (let row = 0, i = 0; row < rows; row++) {
      for (let n = 0; n < columns; n++, i++) {
        const gate = gates ? gates[n] : 1;
        const scaled = f32(f32(values[i] * rowScales[row]) * f32(scales[n % scales.length] * gate));
        values[i] = biases ? scaled + f32(biases[n] * gate) : scaled;
      }
    }
    return values;
  }

  const [first, separateUp] = projectionsOf(inputs).map(project);
  if (options.activation !== "swiglu") {
    const residual = inputs.residual?.read();
    if (residual) for (let i = 0; i < first.length; i++) first[i] += residual[i];
    results.out.write(first);
    return;
  }
  const columns = results.out.shape.at(-1) as number;
  const up = separateUp ?? first.subarray(columns);
  const stride = separateUp ? columns : 2 * columns;
  const out = new Float32Array(rows * columns);
  for (let row = 0; row < rows; row++) {
    for (let n = 0, i = row * stride; n < columns; n++, i++) {
      out[row * columns + n] = f32(first[i] / f32(1 + f32(Math.exp(-first[i])))) * up[i];
    }
  }
  results.out.write(out);
}
