// Attention on the CPU as two vectorised GEMMs for each key head, with a softmax between them.
import { type Call, type HostTensor, itemBytes } from "@warpfuse/core/kit";
import { type CodedMatrix, simdGemm } from "#gemm-kit";
import type { Options, rules } from "./contract.ts";
import { type Sequence, sequencesOf } from "./sequences.ts";

/** The tokens whose scores are held at once. A band is multiplied only by the keys that its last token sees. */
const BAND_TOKENS = 64;

function asMatrix({ dtype, shape }: HostTensor, bytes: Uint8Array): CodedMatrix {
  const depth = shape.at(-1) as number;
  return { format: dtype as CodedMatrix["format"], bytes, rows: bytes.length / itemBytes(dtype) / depth, depth };
}

/** One head's `[keys, D]`. A page outside the cache reads as zeros. */
function gatherHead(cache: HostTensor, head: number, { pages, keys }: Sequence): CodedMatrix {
  const [, pageSize, , size] = cache.shape;
  const rowBytes = size * itemBytes(cache.dtype);
  const ofHead = cache.select(2, head);
  const bytes = new Uint8Array(pages.length * pageSize * rowBytes);
  for (const [i, page] of pages.entries()) {
    if (page !== undefined) bytes.set(ofHead.select(0, page).viewBytes(), i * pageSize * rowBytes);
  }
  return asMatrix(cache, bytes.subarray(0, keys * rowBytes));
}

/** The transpose of the first `rows` rows. */
function transposed({ format, bytes, depth }: CodedMatrix, rows: number): CodedMatrix {
  const Codes = itemBytes(format as HostTensor["dtype"]) === 2 ? Uint16Array : Uint8Array;
  const source = new Codes(bytes.buffer as ArrayBuffer);
  const target = new Codes(rows * depth);
  for (let row = 0; row < rows; row++) {
    for (let i = 0; i < depth; i++) target[i * rows + row] = source[row * depth + i];
  }
  return { format, bytes: new Uint8Array(target.buffer), rows: depth, depth: rows };
}

/** Turns a row's first `seen` scores into their softmax and the rest into zeros. Gives the log of the sum. */
function softmax(row: Float32Array, seen: number, scale: number): number {
  let most = -Infinity;
  for (let i = 0; i < seen; i++) most = Math.max(most, row[i] * scale);
  let sum = 0;
  for (let i = 0; i < seen; i++) {
    row[i] = Math.exp(row[i] * scale - most);
    sum += row[i];
  }
  for (let i = 0; i < seen; i++) row[i] /= sum;
  row.fill(0, seen);
  return most + Math.log(sum);
}

export function vectorised({ inputs, results, options }: Call<typeof rules, Options, HostTensor>): void {
  const [allTokens, heads, size] = inputs.q.shape;
  const keyHeads = inputs.kCache.shape[2];
  const group = heads / keyHeads;
  const { scale = size ** -0.5 } = options;
  const out = new Float32Array(allTokens * heads * size);
  const lse = new Float64Array(heads * allTokens).fill(-Infinity);

  for (const sequence of sequencesOf(inputs, (name) => inputs[name].read())) {
    const { firstToken, tokens, keys } = sequence;
    for (let keyHead = 0; keyHead < keyHeads; keyHead++) {
      const k = gatherHead(inputs.kCache, keyHead, sequence);
      const v = gatherHead(inputs.vCache, keyHead, sequence);
      for (let first = Math.max(tokens - keys, 0); first < tokens; first += BAND_TOKENS) {
        const count = Math.min(BAND_TOKENS, tokens - first);
        const seenByFirst = keys - tokens + first + 1;
        const width = seenByFirst + count - 1;
        const queries = inputs.q.narrow(0, firstToken + first, count).narrow(1, keyHead * group, group);
        const rows = count * group;
        const tokenOf = (row: number): number => firstToken + first + Math.floor(row / group);
        const headOf = (row: number): number => keyHead * group + (row % group);

        const weights = simdGemm(asMatrix(queries, queries.viewBytes()), { ...k, rows: width });
        for (let row = 0; row < rows; row++) {
          const scores = weights.subarray(row * width, (row + 1) * width);
          lse[headOf(row) * allTokens + tokenOf(row)] = softmax(scores, seenByFirst + Math.floor(row / group), scale);
        }
        const bytes = new Uint8Array(weights.buffer);
        const mixed = simdGemm({ format: "float32", bytes, rows, depth: width }, transposed(v, width));
        for (let row = 0; row < rows; row++) {
          out.set(mixed.subarray(row * size, (row + 1) * size), (tokenOf(row) * heads + headOf(row)) * size);
        }
      }
    }
  }
  results.out.write(out);
  results.lse.write(lse);
}
