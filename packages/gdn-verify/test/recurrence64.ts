/** The recurrence of one head over some rows, in FP64, as the README states it. `inputs` holds `{ shape, values }`. */
export function recurrence64({ q, k, v, a, b, aLog, dtBias }, initial, head, first, end) {
  const [[, keyHeads, keys], [, heads, values]] = [q.shape, v.shape];
  const keyHead = Math.floor(head / (heads / keyHeads));
  const unit = (x, t) => {
    const row = Float64Array.from(x.values.subarray((t * keyHeads + keyHead) * keys).subarray(0, keys));
    const norm = Math.sqrt(row.reduce((sum, it) => sum + it * it, 1e-6));
    return row.map((it) => it / norm);
  };
  const [state, out] = [Float64Array.from(initial), new Float64Array((end - first) * values)];
  for (let t = first; t < end; t++) {
    const at = t * heads + head;
    const x = a.values[at] + dtBias.values[head];
    const decay = Math.exp(-Math.exp(aLog.values[head]) * (Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)))));
    const [key, query, beta] = [unit(k, t), unit(q, t), 1 / (1 + Math.exp(-b.values[at]))];
    const update = Float64Array.from(v.values.subarray(at * values, (at + 1) * values));
    for (let i = 0; i < keys; i++) for (let j = 0; j < values; j++) update[j] -= key[i] * decay * state[i * values + j];
    for (let i = 0; i < keys; i++) {
      for (let j = 0; j < values; j++) {
        state[i * values + j] = decay * state[i * values + j] + key[i] * beta * update[j];
        out[(t - first) * values + j] += (query[i] * state[i * values + j]) / Math.sqrt(keys);
      }
    }
  }
  return { state, out };
}
