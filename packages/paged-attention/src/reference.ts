import { type Call, type HostTensor, MINIFLOATS } from "@warpfuse/core/kit";
import type { AttentionDType, Options, rules } from "./contract.ts";
import { type Sequence, sequencesOf } from "./sequences.ts";
import { widenPage } from "./widenPage.ts";

/** `[keys, Hkv, D]`. A page outside the cache reads as zeros. */
function gather(
  cache: HostTensor,
  scales: HostTensor | undefined,
  dtype: AttentionDType,
  { pages, keys }: Sequence,
): Float64Array {
  const [, pageSize, heads, size] = cache.shape;
  const { values } = MINIFLOATS[dtype];
  const rows = new Float64Array(keys * heads * size);
  for (const [i, page] of pages.entries()) {
    if (page === undefined) continue;
    const used = (it: HostTensor): HostTensor =>
      it.select(0, page).narrow(0, 0, Math.min(pageSize, keys - i * pageSize));
    const first = i * pageSize * heads * size;
    if (scales) {
      const bits = widenPage(used(cache), used(scales), dtype);
      for (let at = 0; at < bits.length; at++) rows[first + at] = values[bits[at]];
    } else {
      rows.set(used(cache).read(), first);
    }
  }
  return rows;
}

export function reference({ inputs, results, options }: Call<typeof rules, Options, HostTensor>): void {
  const [allTokens, heads, size] = inputs.q.shape;
  const [, , keyHeads] = inputs.kCache.shape;
  const { scale = size ** -0.5 } = options;
  const q = inputs.q.read();
  const dtype = inputs.q.dtype as AttentionDType;
  const out = new Float64Array(q.length);
  const lse = new Float64Array(heads * allTokens).fill(-Infinity);

  for (const sequence of sequencesOf(inputs, (name) => inputs[name].read())) {
    const k = gather(inputs.kCache, inputs.kScale, dtype, sequence);
    const v = gather(inputs.vCache, inputs.vScale, dtype, sequence);
    const { firstToken, tokens, keys } = sequence;
    for (let token = Math.max(tokens - keys, 0); token < tokens; token++) {
      for (let head = 0; head < heads; head++) {
        const row = ((firstToken + token) * heads + head) * size;
        const rowOfKey = (key: number): number => (key * keyHeads + Math.floor((head * keyHeads) / heads)) * size;
        const scores = new Float64Array(keys - tokens + token + 1).map((_, key) => {
          let sum = 0;
          for (let i = 0, at = rowOfKey(key); i < size; i++) sum += q[row + i] * k[at + i];
          return sum * scale;
        });
        const most = scores.reduce((top, it) => Math.max(top, it));
        const logSum = most + Math.log(scores.reduce((sum, it) => sum + Math.exp(it - most), 0));
        out.fill(0, row, row + size);
        for (const [key, score] of scores.entries()) {
          const weight = Math.exp(score - logSum);
          for (let i = 0, at = rowOfKey(key); i < size; i++) out[row + i] += weight * v[at + i];
        }
        lse[head * allTokens + firstToken + token] = logSum;
      }
    }
  }
  results.out.write(out);
  results.lse.write(lse);
}
