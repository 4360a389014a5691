import type { Call, HostTensor } from "@warpfuse/core/kit";
import { type Options, type Projection, projectionsOf, type inputs as rules } from "./contract.ts";

const f32 = Math.fround;

function codesOf(tensor: HostTensor, isInt4 = false): Int8Array {
  const bytes = new Int8Array(tensor.readBytes().buffer);
  return isInt4 ? new Int8Array(2 * bytes.length).map((_, i) => (bytes[i >> 1] << (i % 2 ? 24 : 28)) >> 28) : bytes;
}

function dot(a: Int8Array, aFirst: number, b: Int8Array, bFirst: number, depth: number): number {
  let sum = 0;
  for (let k = 0; k < depth; k++) sum = (sum + Math.imul(a[aFirst + k], b[bFirst + k])) | 0;
  return sum;
}

export function reference({ inputs, results: { out }, options }: Call<typeof rules, Options, HostTensor>): void {
  const [a, rowScales, depth] = [codesOf(inputs.a), inputs.aScale.read(), inputs.a.shape.at(-1) as number];
  const [gates, residual] = [inputs.gate?.read(), inputs.residual?.read()];
  const projector = ({ weight, scale, bias }: Projection<HostTensor>) => {
    const [codes, scales, biases] = [codesOf(weight, options.weightFormat === "int4"), scale.read(), bias?.read()];
    return (row: number, n: number): number => {
      const sum = f32(dot(a, row * depth, codes, n * depth, depth));
      const gate = gates?.[n] ?? 1;
      return f32(
        f32(f32(sum * rowScales[row]) * f32(scales[n % scales.length] * gate)) + (biases ? f32(biases[n] * gate) : -0),
      );
    };
  };
  const columns = out.shape.at(-1) as number;
  const [first, up = (row: number, n: number) => first(row, columns + n)] = projectionsOf(inputs).map(projector);
  out.write(
    new Float32Array(rowScales.length * columns).map((_, i) => {
      const [row, n] = [Math.floor(i / columns), i % columns];
      const y = first(row, n);
      return options.activation === "swiglu"
        ? f32(y / f32(1 + f32(Math.exp(-y)))) * up(row, n)
        : y + (residual?.[i] ?? -0);
    }),
  );
}
