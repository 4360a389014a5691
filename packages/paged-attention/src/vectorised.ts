// Attention on the CPU as two vectorised GEMMs for each key head, with a softmax between them.
import type { DType } from "@warpfuse/core";
import { type Call, type HostTensor, product } from "@warpfuse/core/kit";
import { type CodedMatrix, simdGemm, softmax } from "#cpu-kit";
import type { AttentionDType, Options, rules } from "./contract.ts";
import { type Sequence, sequencesOf } from "./sequences.ts";
import { widenPage } from "./widenPage.ts";

/** The tokens whose scores are held at once. A band is multiplied only by the keys that its last token sees. */
const BAND_TOKENS = 64;

/** A sequence's keys or values in 16 bits, `[keys, Hkv, D]`. A page outside the cache reads as zeros. */
class CachedRows {
  readonly #cache: HostTensor;
  readonly #dtype: AttentionDType;
  readonly #bits: Uint16Array<ArrayBuffer>;

  constructor(cache: HostTensor, scales: HostTensor | undefined, dtype: AttentionDType, { pages, keys }: Sequence) {
    const pageItems = product(cache.shape.slice(1));
    this.#cache = cache;
    this.#dtype = dtype;
    this.#bits = new Uint16Array(keys * product(cache.shape.slice(2)));
    const [, pageSize] = cache.shape;
    for (const [i, page] of pages.entries()) {
      if (page === undefined) continue;
      const used = (it: HostTensor): HostTensor =>
        it.select(0, page).narrow(0, 0, Math.min(pageSize, keys - i * pageSize));
      if (scales) this.#bits.set(widenPage(used(cache), used(scales), dtype), i * pageItems);
      else new Uint8Array(this.#bits.buffer).set(used(cache).viewBytes(), 2 * i * pageItems);
    }
  }

  /** One head's first `keys` rows, `[keys, D]`. */
  rows(head: number, keys: number): CodedMatrix {
    const [, , heads, size] = this.#cache.shape;
    if (heads === 1) return matrixOf(this.#dtype, this.#bits, keys, size);
    const words = size / 2;
    const source = new Int32Array(this.#bits.buffer);
    const target = new Int32Array(keys * words);
    for (let key = 0, to = 0; key < keys; key++) {
      for (let i = 0, from = (key * heads + head) * words; i < words; i++) target[to++] = source[from + i];
    }
    return matrixOf(this.#dtype, target, keys, size);
  }

  /** The same as `[D, keys]`. */
  columns(head: number, keys: number): CodedMatrix {
    const [, , heads, size] = this.#cache.shape;
    const source = this.#bits;
    const target = new Uint16Array(size * keys);
    const stride = heads * size;
    // Four columns at a time, since each row that is visited costs a cache line.
    for (let column = 0; column < size; column += 4) {
      for (let to = column * keys, from = head * size + column; to < (column + 1) * keys; to++, from += stride) {
        target[to] = source[from];
        target[to + keys] = source[from + 1];
        target[to + 2 * keys] = source[from + 2];
        target[to + 3 * keys] = source[from + 3];
      }
    }
    return matrixOf(this.#dtype, target, size, keys);
  }
}

function matrixOf(dtype: DType, codes: ArrayBufferView, rows: number, depth: number): CodedMatrix {
  const bytes = new Uint8Array(codes.buffer, codes.byteOffset, codes.byteLength);
  return { format: dtype as CodedMatrix["format"], bytes, rows, depth };
}

export function vectorised({ inputs, results, options }: Call<typeof rules, Options, HostTensor>): void {
  const [allTokens, heads, size] = inputs.q.shape;
  const keyHeads = inputs.kCache.shape[2];
  const group = heads / keyHeads;
  const dtype = inputs.q.dtype as AttentionDType;
  const { scale = size ** -0.5 } = options;
  const out = new Float32Array(allTokens * heads * size);
  const lse = new Float64Array(heads * allTokens).fill(-Infinity);

  for (const sequence of sequencesOf(inputs, (name) => inputs[name].read())) {
    const { firstToken, tokens, keys } = sequence;
    const k = new CachedRows(inputs.kCache, inputs.kScale, dtype, sequence);
    const v = new CachedRows(inputs.vCache, inputs.vScale, dtype, sequence);
    for (let keyHead = 0; keyHead < keyHeads; keyHead++) {
      for (let first = Math.max(tokens - keys, 0); first < tokens; first += BAND_TOKENS) {
        const count = Math.min(BAND_TOKENS, tokens - first);
        const seenByFirst = keys - tokens + first + 1;
        const width = seenByFirst + count - 1;
        const queries = inputs.q.narrow(0, firstToken + first, count).narrow(1, keyHead * group, group);
        const rows = count * group;
        const tokenOf = (row: number): number => firstToken + first + Math.floor(row / group);
        const headOf = (row: number): number => keyHead * group + (row % group);

        const weights = simdGemm(matrixOf(queries.dtype, queries.viewBytes(), rows, size), k.rows(keyHead, width));
        for (let row = 0; row < rows; row++) {
          const scores = weights.subarray(row * width, (row + 1) * width);
          const seen = seenByFirst + Math.floor(row / group);
          lse[headOf(row) * allTokens + tokenOf(row)] = softmax(scores.subarray(0, seen), scale);
          scores.fill(0, seen);
        }
        const mixed = simdGemm(matrixOf("float32", weights, rows, width), v.columns(keyHead, width));
        for (let row = 0; row < rows; row++) {
          out.set(mixed.subarray(row * size, (row + 1) * size), (tokenOf(row) * heads + headOf(row)) * size);
        }
      }
    }
  }
  results.out.write(out);
  results.lse.write(lse);
}
