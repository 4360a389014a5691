import { normEps, oneOf } from "@warpfuse/core/kit";

export interface NormOptions {
  /** Added to the variance. Default: 1e-6. */
  readonly eps?: number;
}

export interface OffsetNormOptions extends NormOptions {
  /** Added to the weight: 1 for the zero-centred norms of Qwen3.5. Default: 0. */
  readonly weightOffset?: 0 | 1;
}

export const offsetNormRules = { eps: normEps, weightOffset: oneOf(0, 1) };

function meanOf(values: Float64Array): number {
  let sum = 0;
  for (let i = 0; i < values.length; i++) sum += values[i];
  return sum / values.length;
}

/** One over the root of the mean square of `length` values. */
function inverseRms(x: Float64Array, first: number, length: number, eps: number): number {
  let squares = 0;
  for (let i = first; i < first + length; i++) squares += x[i] * x[i];
  return (squares / length + eps) ** -0.5;
}

export function normalised(x: Float64Array, eps: number): Float64Array {
  const factor = inverseRms(x, 0, x.length, eps);
  return x.map((it) => it * factor);
}

/** `layerNorm(x) * (1 + scale) + shift` */
export function modulated(x: Float64Array, scale: Float64Array, shift: Float64Array, eps: number): Float64Array {
  const mean = meanOf(x);
  const out = new Float64Array(x.length);
  for (let i = 0; i < x.length; i++) out[i] = x[i] - mean;
  const factor = inverseRms(out, 0, x.length, eps);
  for (let i = 0; i < x.length; i++) out[i] = out[i] * factor * (1 + scale[i]) + shift[i];
  return out;
}

/** An RMS norm of each run of `x` that is as long as `weight`. */
export function normaliseRuns(x: Float64Array, weight: Float64Array, eps: number, weightOffset = 0): Float64Array {
  const out = new Float64Array(x.length);
  for (let first = 0; first < x.length; first += weight.length) {
    const factor = inverseRms(x, first, weight.length, eps);
    for (let i = 0; i < weight.length; i++) out[first + i] = x[first + i] * factor * (weightOffset + weight[i]);
  }
  return out;
}
