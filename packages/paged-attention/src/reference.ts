import type { Call, HostTensor } from "@warpfuse/core/kit";
import type { Options, rules } from "./contract.ts";
import { type Sequence, sequencesOf } from "./sequences.ts";

/** `[keys, Hkv, D]`. A page outside the cache reads as zeros. */
function gather(cache: HostTensor, { pages, keys }: Sequence): Float64Array {
  const [, pageSize, heads, size] = cache.shape;
  const rows = new Float64Array(keys * heads * size);
  for (const [i, page] of pages.entries()) {
    if (page === undefined) continue;
    const used = cache.select(0, page).narrow(0, 0, Math.min(pageSize, keys - i * pageSize));
    rows.set(used.read(), i * pageSize * heads * size);
  }
  return rows;
}

export function reference({ inputs, results, options }: Call<typeof rules, Options, HostTensor>): void {
  const [[allTokens, heads, size], [, , keyHeads]] = [inputs.q.shape, inputs.kCache.shape];
  const { scale = size ** -0.5 } = options;
  const q = inputs.q.read();
  const [out, lse] = [new Float64Array(q.length), new Float64Array(heads * allTokens).fill(-Infinity)];

  for (const sequence of sequencesOf(inputs, (name) => inputs[name].read())) {
    const [k, v] = [gather(inputs.kCache, sequence), gather(inputs.vCache, sequence)];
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
