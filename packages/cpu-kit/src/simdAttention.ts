import type { CodedMatrix } from "./CodedMatrix.ts";
import { simdGemm } from "./simdGemm.ts";

/** The queries whose scores are held at once. */
const BAND_QUERIES = 128;

export interface HostAttention {
  /** `[queries, heads, size]` */
  readonly q: Float64Array;
  /** `[keys, keyHeads, size]` */
  readonly k: Float64Array;
  readonly v: Float64Array;
  readonly heads: number;
  readonly keyHeads: number;
  readonly size: number;
  readonly scale: number;
  /** Changes a query's scaled scores. A key whose score is -Infinity is not seen. */
  adjust?(scores: Float32Array, query: number, head: number): void;
}

function matrixOf(values: Float32Array, rows: number, depth: number): CodedMatrix {
  return { format: "float32", bytes: new Uint8Array(values.buffer, values.byteOffset, values.byteLength), rows, depth };
}

/** Turns the scores times `scale` into their softmax, or into zeros if none is seen. Gives the log of the sum. */
export function softmax(scores: Float32Array, scale = 1): number {
  let most = -Infinity;
  for (let i = 0; i < scores.length; i++) most = Math.max(most, scores[i] * scale);
  if (most === -Infinity) {
    scores.fill(0);
    return most;
  }
  let sum = 0;
  for (let i = 0; i < scores.length; i++) {
    scores[i] = Math.exp(scores[i] * scale - most);
    sum += scores[i];
  }
  for (let i = 0; i < scores.length; i++) scores[i] /= sum;
  return most + Math.log(sum);
}

/** One head of `[tokens, heads, size]`, as `[tokens, size]` or as its transpose. */
function headOf(x: Float64Array, head: number, heads: number, size: number, isTransposed = false): Float32Array {
  const tokens = x.length / heads / size;
  const tokenStride = isTransposed ? 1 : size;
  const stride = isTransposed ? tokens : 1;
  const out = new Float32Array(tokens * size);
  for (let token = 0; token < tokens; token++) {
    const first = (token * heads + head) * size;
    for (let i = 0; i < size; i++) out[token * tokenStride + i * stride] = x[first + i];
  }
  return out;
}

/** Attention within one sequence, as two vectorised GEMMs for each head with a softmax between them. */
export function simdAttention({ q, k, v, heads, keyHeads, size, scale, adjust }: HostAttention): Float32Array {
  const out = new Float32Array(q.length);
  const queries = q.length / heads / size;
  const keys = k.length / keyHeads / size;
  for (let head = 0; head < heads && keys > 0; head++) {
    const keyHead = Math.floor((head * keyHeads) / heads);
    const ownQueries = headOf(q, head, heads, size);
    const ownKeys = matrixOf(headOf(k, keyHead, keyHeads, size), keys, size);
    const ownValues = matrixOf(headOf(v, keyHead, keyHeads, size, true), size, keys);
    for (let first = 0; first < queries; first += BAND_QUERIES) {
      const rows = Math.min(BAND_QUERIES, queries - first);
      const weights = simdGemm(matrixOf(ownQueries.subarray(first * size), rows, size), ownKeys);
      for (let i = 0; i < weights.length; i++) weights[i] *= scale;
      for (let row = 0; row < rows; row++) {
        const scores = weights.subarray(row * keys, (row + 1) * keys);
        adjust?.(scores, first + row, head);
        softmax(scores);
      }
      const mixed = simdGemm(matrixOf(weights, rows, keys), ownValues);
      for (let row = 0; row < rows; row++)
        out.set(mixed.subarray(row * size, (row + 1) * size), ((first + row) * heads + head) * size);
    }
  }
  return out;
}
