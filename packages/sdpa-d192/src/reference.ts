import type { Call, HostTensor } from "@warpfuse/core/kit";
import { type Options, reachOf, type rules, VALUE_SIZE } from "./contract.ts";

/** A sequence's first row, counted through the whole batch, and its length. */
type Span = readonly [first: number, length: number];

/** The true values: codes times one scale, or times one for each 32 entries of the axis that has fewer scales. */
function valuesOf(tensor: HostTensor, scale: HostTensor | undefined): Float64Array {
  const values = tensor.read();
  const factors = scale?.read() ?? [1];
  if (!scale) return values;
  if (scale.dtype !== "float8_e8m0fnu") return values.map((it) => it * factors[0]);
  if (scale.shape[3] !== tensor.shape[3]) return values.map((it, i) => it * factors[Math.floor(i / 32)]);
  const rows = tensor.shape[1];
  const width = tensor.shape[2] * tensor.shape[3];
  const blockOf = (token: number): number =>
    Math.floor(token / rows) * scale.shape[1] + Math.floor((token % rows) / 32);
  return values.map((it, i) => it * factors[blockOf(Math.floor(i / width)) * width + (i % width)]);
}

function spansOf({ shape }: HostTensor, lengths: HostTensor | undefined, bounds: HostTensor | undefined): Span[] {
  const rows = shape.at(-3) as number;
  const clamped = (bounds ?? lengths)?.read().map((it) => Math.min(Math.max(it, 0), rows));
  if (!bounds || !clamped) return Array.from({ length: shape[0] }, (_, n) => [n * rows, clamped?.[n] ?? rows]);
  return Array.from(clamped.subarray(1), (end, n) => [clamped[n], Math.max(end - clamped[n], 0)]);
}

export function dot(a: Float64Array, aFirst: number, b: Float64Array, bFirst: number, size: number): number {
  let sum = 0;
  for (let i = 0; i < size; i++) sum += a[aFirst + i] * b[bFirst + i];
  return sum;
}

/** The log of the sum of the exponentials of `scores` and of `sink`. */
export function logSumExp(scores: ArrayLike<number>, sink = -Infinity): number {
  let most = sink;
  for (let i = 0; i < scores.length; i++) most = Math.max(most, scores[i]);
  if (most === -Infinity) return most;
  let sum = Math.exp(sink - most);
  for (let i = 0; i < scores.length; i++) sum += Math.exp(scores[i] - most);
  return most + Math.log(sum);
}

export function reference({ inputs, results, options }: Call<typeof rules, Options, HostTensor>): void {
  const q = valuesOf(inputs.q, inputs.qScale);
  const k = valuesOf(inputs.k, inputs.kScale);
  const v = valuesOf(inputs.v, inputs.vScale);
  const rope = inputs.kRope && valuesOf(inputs.kRope, inputs.kScale);
  const sinks = inputs.sinks?.read();
  const [rows, heads, size] = inputs.q.shape.slice(-3);
  const [, keyHeads, keySize] = inputs.k.shape.slice(-3);
  const { left, right } = reachOf(options);
  const scale = options.scale ?? size ** -0.5;
  const out = new Float64Array((q.length / size) * VALUE_SIZE);
  const lse = new Float64Array(q.length / size).fill(-Infinity);

  function attend(token: number, head: number, from: number, to: number): void {
    const line = token * heads + head;
    const keyHead = Math.floor(head / (heads / keyHeads));
    const scores = new Float64Array(Math.max(to - from, 0)).map((_, i) => {
      const ofRope = rope ? dot(q, line * size + keySize, rope, (from + i) * 64, 64) : 0;
      return scale * (dot(q, line * size, k, ((from + i) * keyHeads + keyHead) * keySize, keySize) + ofRope);
    });
    const total = logSumExp(scores, sinks?.[head]);
    lse[(Math.floor(token / rows) * heads + head) * rows + (token % rows)] = total;
    for (let i = 0; i < scores.length; i++) {
      const weight = Math.exp(scores[i] - total);
      const first = ((from + i) * keyHeads + keyHead) * VALUE_SIZE;
      for (let j = 0; j < VALUE_SIZE; j++) out[line * VALUE_SIZE + j] += weight * v[first + j];
    }
  }

  const keySpans = spansOf(inputs.k, inputs.seqlensKv, inputs.cuSeqlensKv ?? inputs.cuSeqlensQ);
  for (const [n, [first, length]] of spansOf(inputs.q, inputs.seqlensQ, inputs.cuSeqlensQ).entries()) {
    const [firstKey, keys] = keySpans[n];
    for (let row = 0; row < length; row++) {
      const diagonal = row + (options.align === "bottom-right" ? keys - length : 0);
      const from = Math.max(diagonal - left, 0);
      const to = Math.min(diagonal + right + 1, keys);
      for (let head = 0; head < heads; head++) attend(first + row, head, firstKey + from, firstKey + to);
    }
  }
  results.out.write(out);
  results.lse?.write(lse);
}
