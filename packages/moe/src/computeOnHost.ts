import { type Call, type HostTensor, MINIFLOATS } from "@warpfuse/core/kit";
import { type CodedMatrix, type HostGemm, silu } from "#cpu-kit";
import { type inputs as rules, weightOf } from "./contract.ts";
import { depthOf, type ExpertWeight, formatOf, scaleBlockOf } from "./ExpertWeight.ts";

const { bfloat16 } = MINIFLOATS;

const HOST_FORMATS = { bf16: "bfloat16", fp8: "float8_e4m3fn", int4: "packedInt4", e2m1: "packedE2m1" } as const;

function matrixOf(weight: ExpertWeight<HostTensor>, expert: number): CodedMatrix {
  const format = HOST_FORMATS[formatOf(weight)];
  const [, rows] = weight.codes.shape;
  const matrix = { format, bytes: weight.codes.select(0, expert).viewBytes(), rows, depth: depthOf(weight) };
  const [scales, zeros, rowScales] = [weight.scales, weight.zeros, weight.rowScales].map((it) =>
    it?.select(0, expert).read(),
  );
  if (!scales) return matrix;
  const values = rowScales ? scales.map((it, i) => it * rowScales[Math.floor(i / (scales.length / rows))]) : scales;
  return { ...matrix, scales: { values, zeros: zeros?.map((it) => it - 8), ...scaleBlockOf(weight) } };
}

function rounded(values: Float32Array | Float64Array): Uint16Array {
  const codes = new Uint16Array(values.length);
  bfloat16.encodeAll(values, codes);
  return codes;
}

function activations(codes: Uint16Array, depth: number): CodedMatrix {
  return { format: "bfloat16", bytes: new Uint8Array(codes.buffer), rows: codes.length / depth, depth };
}

/** `silu(gate) * up` of rows that have `width` of each. */
function swiglu(sums: Float32Array | Float64Array, width: number): Float64Array {
  const hidden = new Float64Array(sums.length / 2);
  for (let i = 0; i < hidden.length; i++) {
    const at = 2 * i - (i % width);
    hidden[i] = silu(sums[at]) * sums[at + width];
  }
  return hidden;
}

/** A pair is one choice of one token, and has the number `token * topK + choice`. */
function pairsByExpert(ids: Float64Array, experts: number): Map<number, number[]> {
  const groups = new Map<number, number[]>();
  for (const [pair, id] of ids.entries()) {
    if (id < 0 || id >= experts) continue;
    if (!groups.has(id)) groups.set(id, []);
    groups.get(id)?.push(pair);
  }
  return groups;
}

export function computeOnHost({ inputs, results }: Call<typeof rules, object, HostTensor>, gemm: HostGemm): void {
  const gateUp = weightOf(inputs, "gateUp");
  const down = weightOf(inputs, "down");
  const [tokens, width] = inputs.x.shape;
  const [experts, rows] = gateUp.codes.shape;
  const ids = inputs.ids.read();
  const tokenOf = (pair: number): number => Math.floor(pair / inputs.ids.shape[1]);
  const rowOf = (all: Uint16Array, row: number): Uint16Array => all.subarray(row * width, (row + 1) * width);
  const codesOf = (tensor: HostTensor): Uint16Array => new Uint16Array(Uint8Array.from(tensor.viewBytes()).buffer);

  const x = codesOf(inputs.x);
  const resultOfPair = new Map<number, Uint16Array>();
  for (const [expert, pairs] of pairsByExpert(ids, experts)) {
    const gathered = new Uint16Array(pairs.length * width);
    for (const [i, pair] of pairs.entries()) gathered.set(rowOf(x, tokenOf(pair)), i * width);
    const hidden = rounded(swiglu(gemm(activations(gathered, width), matrixOf(gateUp, expert)), rows / 2));
    const y = rounded(gemm(activations(hidden, rows / 2), matrixOf(down, expert)));
    for (const [i, pair] of pairs.entries()) resultOfPair.set(pair, rowOf(y, i));
  }

  const shared = inputs.shared && codesOf(inputs.shared);
  const weights = inputs.weights.read();
  const out = new Float64Array(tokens * width);
  for (const [pair, id] of ids.entries()) {
    const y = shared && id === experts ? rowOf(shared, tokenOf(pair)) : resultOfPair.get(pair);
    if (!y) continue;
    const first = tokenOf(pair) * width;
    for (let i = 0; i < width; i++) out[first + i] += weights[pair] * bfloat16.values[y[i]];
  }
  results.out.write(out);
}
