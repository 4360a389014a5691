// Gated DeltaNet's forward pass, for a single layer and for whole models.
import type { Tensor } from "@warpfuse/core";
import {
  convPrefill,
  convVerify,
  type GdnTokens,
  gatedRmsNorm,
  gdnChunked,
  gdnPrefill,
  gdnVerify,
  gdnVerifyDeferred,
  type Keeping,
} from "@warpfuse/gdn-verify";
import { type HalfDType, NORM_GATE_SIZES, normGate } from "@warpfuse/ops";
import { byRowRanges } from "../byRowRanges.ts";
import { split } from "../concat.ts";
import type { Activations } from "../formats/WeightFormat.ts";
import type { DeltaNetSizes, DeltaNetWeights } from "./deltaNetRules.ts";
import type { GdnPool } from "./GdnPool.ts";

type Indices = Tensor<"int32" | "int64">;

/** A range of rows: prompts, or with `accepted` a step of decoding. The rest is as for gdn-verify's operations. */
export interface DeltaNetBatch extends Keeping {
  readonly rows: number;
  readonly slots: Indices;
  readonly cuSeqlens?: Indices;
  readonly accepted?: Indices;
}

export interface DeltaNetOptions {
  readonly eps?: number;
  /** Whether prompts run on tensor cores. */
  readonly chunked?: boolean;
}

type States = Pick<GdnPool, "conv" | "state" | "log">;

function convolve<D extends HalfDType>(
  x: Tensor<D>,
  { filters, filterBias }: DeltaNetWeights,
  { slots, cuSeqlens, accepted, keepAfter, keepSlots }: DeltaNetBatch,
  { conv, log }: States,
  out: Tensor<D> | undefined,
): Tensor<D> {
  const window = { x, weight: filters.select(1, 0), bias: filterBias, state: conv };
  if (!accepted)
    return convPrefill({ ...window, slots, cuSeqlens: cuSeqlens as Indices, keepAfter, keepSlots }, { out });
  // A snapshot pool has the convolution's state in the first of a request's slots.
  return convVerify({ ...window, slots: log ? slots : slots.select(1, 0), cuSeqlens, accepted }, { out });
}

function recur<D extends HalfDType>(
  tokens: GdnTokens<D>,
  { slots, cuSeqlens, accepted, keepAfter, keepSlots }: DeltaNetBatch,
  { state, log }: States,
  { chunked }: DeltaNetOptions,
  out: Tensor<D> | undefined,
): Tensor<D> {
  const inputs = { ...tokens, state, slots, cuSeqlens: cuSeqlens as Indices };
  if (!accepted)
    return chunked ? gdnChunked({ ...inputs, keepAfter, keepSlots }, { out }) : gdnPrefill(inputs, { out });
  return log
    ? gdnVerifyDeferred({ ...inputs, log, accepted }, { leastAccepted: 1, out })
    : gdnVerify({ ...inputs, accepted }, { out });
}

/** From `x`, `[T, width]`, to this rank's part of the result. `sizes` are this rank's too. Use it in a scope. */
export function deltaNet<D extends HalfDType = "bfloat16">(
  weights: DeltaNetWeights,
  { keyHeads, keySize, heads, valueSize, channels }: DeltaNetSizes,
  x: Tensor<D> | Activations,
  ranges: readonly DeltaNetBatch[],
  states: States,
  options: DeltaNetOptions,
): Tensor<D> {
  const { input, aLog, dtBias, norm, output } = weights;
  const { eps } = options;
  const keys = keyHeads * keySize;
  const values = heads * valueSize;

  const [mixed, z, b, a] = split(input.forward<D>(x), 1, [channels, values, heads, heads]);
  const convolved = byRowRanges(ranges, mixed, (range, own, out) => convolve(own(mixed), weights, range, states, out));
  const [rows] = mixed.shape;
  const keyShape = [rows, keyHeads, keySize];
  const valueShape = [rows, heads, valueSize];
  const shapes = [keyShape, keyShape, valueShape];
  const [q, k, v] = split(convolved, 1, [keys, keys, values]).map((it, i) => it.reshape(shapes[i]));
  const recalled = byRowRanges(ranges, v, (range, own, out) => {
    const tokens = { q: own(q), k: own(k), v: own(v), a: own(a), b: own(b), aLog, dtBias };
    return recur(tokens, range, states, options, out);
  });
  const gating = { x: recalled, gate: z.reshape(valueShape), weight: norm };
  // normGate also quantises for the next GEMM, but takes only heads that lie within a warp.
  const gated = NORM_GATE_SIZES.includes(valueSize)
    ? normGate(gating, { eps, ...output.format })
    : gatedRmsNorm(gating, { eps }).reshape([rows, values]);
  return output.forward(gated, { outDtype: mixed.dtype });
}
