// Gated DeltaNet's forward pass, for a single layer and for whole models.
import type { Tensor } from "@warpfuse/core";
import {
  convPrefill,
  convVerify,
  gatedRmsNorm,
  gdnChunked,
  gdnPrefill,
  gdnStep,
  gdnVerify,
  gdnVerifyDeferred,
  type Keeping,
} from "@warpfuse/gdn-verify";
import { type HalfDType, NORM_GATE_SIZES, normGate } from "@warpfuse/ops";
import { byRowRanges } from "../byRowRanges.ts";
import { split } from "../concat.ts";
import type { Activations } from "../formats/WeightFormat.ts";
import type { DeltaNetSizes, DeltaNetWeights } from "./deltaNetRules.ts";
import { type GdnPool, isFused } from "./GdnPool.ts";

type Indices = Tensor<"int32" | "int64">;
type Half = Tensor<"bfloat16">;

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

/** The input projection's columns. `mixed` is q, k and v before the convolution. */
interface Projected<D extends HalfDType> {
  readonly mixed: Tensor<D>;
  readonly a: Tensor<D>;
  readonly b: Tensor<D>;
}

/** All that a pass through one layer needs, but its rows. */
interface Pass extends DeltaNetOptions {
  readonly weights: DeltaNetWeights;
  readonly sizes: DeltaNetSizes;
  readonly states: States;
}

/**
 * Up to this many heads in a batch, `gdnStep` projects the gates in less time than a GEMM's launch takes (H100;
 * `warpfuse bench gdnStep`).
 */
const FEW_HEADS = 264;

function inHeads<D extends HalfDType>(mixed: Tensor<D>, { keyHeads, keySize, heads, valueSize }: DeltaNetSizes) {
  const [rows] = mixed.shape;
  const [q, k, v] = split(mixed, 1, [keyHeads * keySize, keyHeads * keySize, heads * valueSize]);
  const keyShape = [rows, keyHeads, keySize];
  return { q: q.reshape(keyShape), k: k.reshape(keyShape), v: v.reshape([rows, heads, valueSize]) };
}

function convolve<D extends HalfDType>(x: Tensor<D>, batch: DeltaNetBatch, { weights, states }: Pass): Tensor<D> {
  const { slots, cuSeqlens, accepted, keepAfter, keepSlots } = batch;
  const window = { x, weight: weights.filters.select(1, 0), bias: weights.filterBias, state: states.conv };
  if (!accepted) return convPrefill({ ...window, slots, cuSeqlens: cuSeqlens as Indices, keepAfter, keepSlots });
  // A snapshot pool has the convolution's state in the first of a request's slots.
  return convVerify({ ...window, slots: states.log ? slots : slots.select(1, 0), cuSeqlens, accepted });
}

/** For a step on a fused pool: all of `gdnStep`'s inputs but the gates and the norm. */
function stepInputs(mixed: Tensor, { slots, cuSeqlens, accepted }: DeltaNetBatch, { weights, sizes, states }: Pass) {
  const { aLog, dtBias, filters, filterBias } = weights;
  return {
    ...inHeads(mixed as Half, sizes),
    aLog,
    dtBias,
    convWeight: filters.select(1, 0),
    convBias: filterBias,
    convState: states.conv as Half,
    state: states.state,
    log: states.log as Tensor<"float32">,
    slots,
    cuSeqlens,
    accepted: accepted as Indices,
  };
}

/** The convolution and the recurrence of one range. Gives `[rows, heads, valueSize]`, in `out` if there is one. */
function recall<D extends HalfDType>(
  { mixed, a, b }: Projected<D>,
  batch: DeltaNetBatch,
  pass: Pass,
  out: Tensor<D> | undefined,
): Tensor<D> {
  const { rows, slots, cuSeqlens, accepted, keepAfter, keepSlots } = batch;
  const { heads, valueSize } = pass.sizes;
  if (accepted && isFused(pass.states)) {
    const into = out && { data: out.reshape([rows, heads * valueSize]) as Half };
    const { data } = gdnStep({ ...stepInputs(mixed, batch, pass), a, b }, { out: into });
    return data.reshape([rows, heads, valueSize]) as Tensor<D>;
  }
  const { aLog, dtBias } = pass.weights;
  const { state, log } = pass.states;
  const tokens = { ...inHeads(convolve(mixed, batch, pass), pass.sizes), a, b, aLog, dtBias };
  const inputs = { ...tokens, state, slots, cuSeqlens: cuSeqlens as Indices };
  if (!accepted)
    return pass.chunked ? gdnChunked({ ...inputs, keepAfter, keepSlots }, { out }) : gdnPrefill(inputs, { out });
  return log
    ? gdnVerifyDeferred({ ...inputs, log, accepted }, { leastAccepted: 1, out })
    : gdnVerify({ ...inputs, accepted }, { out });
}

function normed<D extends HalfDType>(x: Tensor<D>, z: Tensor<D>, { weights, eps }: Pass): Tensor<D> | Activations {
  const gating = { x, gate: z.reshape(x.shape), weight: weights.norm };
  // normGate also quantises for the next GEMM, but takes only heads that lie within a warp.
  return NORM_GATE_SIZES.includes(x.shape[2])
    ? normGate(gating, { eps, ...weights.output.format })
    : gatedRmsNorm(gating, { eps }).reshape(z.shape);
}

/** A step of decoding alone, on a fused pool. `gdnStep` takes over as much as it can of the work around it. */
function fusedStep(x: Tensor | Activations, batch: DeltaNetBatch, pass: Pass): Half | Activations {
  const { input, norm, output } = pass.weights;
  const { heads, valueSize, channels } = pass.sizes;
  const values = heads * valueSize;
  const isSmall = batch.slots.shape[0] * heads <= FEW_HEADS && input.inputs % 8 === 0;
  const partly = isSmall ? input.forwardButLast(x, 2 * heads) : undefined;
  const projection = (partly?.out ?? input.forward(x as Half)) as Half;
  const [mixed, z, b, a] = split(projection, 1, [channels, values, ...(partly ? [] : [heads, heads])]);
  const gates = partly ? { hidden: partly.a as Half, baWeight: partly.weight as Half } : { a, b };
  const inputs = { ...stepInputs(mixed, batch, pass), ...gates };

  const { quantize, block, keepFloat } = output.format;
  const isScaledByHead = quantize === "fp8" && block === valueSize && !keepFloat;
  const valueShape = [batch.rows, heads, valueSize];
  if (quantize && !isScaledByHead) return normed(gdnStep(inputs).data.reshape(valueShape), z, pass);
  return gdnStep({ ...inputs, gate: z.reshape(valueShape), normWeight: norm }, { eps: pass.eps, quantize });
}

/** From `x`, `[T, width]`, to this rank's part of the result. `sizes` are this rank's too. Use it in a scope. */
export function deltaNet<D extends HalfDType = "bfloat16">(
  weights: DeltaNetWeights,
  sizes: DeltaNetSizes,
  x: Tensor<D> | Activations,
  ranges: readonly DeltaNetBatch[],
  states: States,
  options: DeltaNetOptions,
): Tensor<D> {
  const { input, output } = weights;
  const { heads, valueSize, channels } = sizes;
  const pass = { ...options, weights, sizes, states };
  if (ranges.length === 1 && ranges[0].accepted && isFused(states))
    return output.forward(fusedStep(x, ranges[0], pass)) as Tensor<D>;

  const [mixed, z, b, a] = split(input.forward<D>(x), 1, [channels, heads * valueSize, heads, heads]);
  const recalled = byRowRanges(ranges, z.reshape([z.shape[0], heads, valueSize]), (range, own, out) =>
    recall({ mixed: own(mixed), a: own(a), b: own(b) }, range, pass, out),
  );
  return output.forward(normed(recalled, z, pass), { outDtype: mixed.dtype });
}
