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
import { split } from "../concat.ts";
import type { Activations } from "../formats/WeightFormat.ts";
import type { DeltaNetSizes, DeltaNetWeights } from "./deltaNetRules.ts";
import type { GdnPool } from "./GdnPool.ts";

type Indices = Tensor<"int32" | "int64">;

/** Prompts, or with `accepted` a step of decoding. The members are as for gdn-verify's operations. */
export interface DeltaNetBatch extends Keeping {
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
): Tensor<D> {
  const window = { x, weight: filters.select(1, 0), bias: filterBias, state: conv };
  if (!accepted) return convPrefill({ ...window, slots, cuSeqlens: cuSeqlens as Indices, keepAfter, keepSlots });
  // A snapshot pool has the convolution's state in the first of a request's slots.
  return convVerify({ ...window, slots: log ? slots : slots.select(1, 0), cuSeqlens, accepted });
}

function recur<D extends HalfDType>(
  tokens: GdnTokens<D>,
  { slots, cuSeqlens, accepted, keepAfter, keepSlots }: DeltaNetBatch,
  { state, log }: States,
  { chunked }: DeltaNetOptions,
): Tensor<D> {
  const inputs = { ...tokens, state, slots, cuSeqlens: cuSeqlens as Indices };
  if (!accepted) return chunked ? gdnChunked({ ...inputs, keepAfter, keepSlots }) : gdnPrefill(inputs);
  return log
    ? gdnVerifyDeferred({ ...inputs, log, accepted }, { leastAccepted: 1 })
    : gdnVerify({ ...inputs, accepted });
}

/** From `x`, `[T, width]`, to this rank's part of the result. `sizes` are this rank's too. Use it in a scope. */
export function deltaNet<D extends HalfDType = "bfloat16">(
  weights: DeltaNetWeights,
  { keyHeads, keySize, heads, valueSize, channels }: DeltaNetSizes,
  x: Tensor<D> | Activations,
  batch: DeltaNetBatch,
  states: States,
  options: DeltaNetOptions,
): Tensor<D> {
  const { input, aLog, dtBias, norm, output } = weights;
  const { eps } = options;
  const keys = keyHeads * keySize;
  const values = heads * valueSize;

  const [mixed, z, b, a] = split(input.forward<D>(x), 1, [channels, values, heads, heads]);
  const [q, k, v] = split(convolve(mixed, weights, batch, states), 1, [keys, keys, values]);
  const [rows] = mixed.shape;
  const keyShape = [rows, keyHeads, keySize];
  const valueShape = [rows, heads, valueSize];
  const tokens = { q: q.reshape(keyShape), k: k.reshape(keyShape), v: v.reshape(valueShape), a, b, aLog, dtBias };
  const gating = { x: recur(tokens, batch, states, options), gate: z.reshape(valueShape), weight: norm };
  // normGate also quantises for the next GEMM, but takes only heads that lie within a warp.
  const gated = NORM_GATE_SIZES.includes(valueSize)
    ? normGate(gating, { eps, ...output.format })
    : gatedRmsNorm(gating, { eps }).reshape([rows, values]);
  return output.forward(gated, { outDtype: mixed.dtype });
}
