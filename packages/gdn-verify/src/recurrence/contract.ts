import type { CommonOptions, Knobs, OpMembers, Tensor } from "@warpfuse/core";
import { expectDims, expectSameDType, type InputRules, shapeError, type TensorSpec } from "@warpfuse/core/kit";
import {
  ACTIVATION,
  ANY_FLOAT,
  checkSequences,
  INDEX,
  type IndexInputs,
  type Limits,
  PREFILL_WIDTH,
} from "../sequences.ts";
import { isStepLog } from "../step/stepLog.ts";
import { draftLogShape, stepsOf } from "./draftLog.ts";

export type ActivationDType = "bfloat16" | "float16";
export type Indices = Tensor<"int32" | "int64">;
export type AnyFloat = Tensor<"float32" | ActivationDType>;

/** `[P, Hv, Dk, Dv]`, updated in place. Either of the last two axes may be the fastest. */
export type GdnState = Tensor<"float32" | "bfloat16">;

export interface GdnTokens<D extends ActivationDType = ActivationDType> {
  /** `[T, Hk, Dk]` */
  readonly q: Tensor<D>;
  /** `[T, Hk, Dk]` */
  readonly k: Tensor<D>;
  /** `[T, Hv, Dv]`. Value head j reads key head `floor(j / (Hv / Hk))`. */
  readonly v: Tensor<D>;
  /** `[T, Hv]`: the decay's raw gate. */
  readonly a: AnyFloat;
  /** `[T, Hv]`: the update's raw gate. */
  readonly b: AnyFloat;
  /** `[Hv]` */
  readonly aLog: AnyFloat;
  /** `[Hv]` */
  readonly dtBias: AnyFloat;
}

export interface GdnVerifyInputs<D extends ActivationDType = ActivationDType> extends GdnTokens<D> {
  readonly state: GdnState;
  /** `[B, W]`: the state after token t goes to `slots[n, t]`. */
  readonly slots: Indices;
  /** `[B]`: the previous step's accepted tokens. Sequence n starts from `slots[n, accepted[n] - 1]`. */
  readonly accepted: Indices;
  /** `[B + 1]`. Without it the sequences share the T tokens equally. */
  readonly cuSeqlens?: Indices;
}

export interface GdnCommitInputs {
  readonly state: GdnState;
  /** From `createDraftLog`; updated in place. */
  readonly log: Tensor<"float32">;
  /** `[B]` */
  readonly slots: Indices;
  /** `[B]`: how many of the logged tokens to apply, from 0 to W. */
  readonly accepted: Indices;
}

export interface GdnDeferredInputs<D extends ActivationDType = ActivationDType> extends GdnTokens<D>, GdnCommitInputs {
  /** `[B + 1]`. Without it the sequences share the T tokens equally. */
  readonly cuSeqlens?: Indices;
}

export interface GdnPrefillInputs<D extends ActivationDType = ActivationDType> extends GdnTokens<D> {
  readonly state: GdnState;
  /** `[B]` */
  readonly slots: Indices;
  /** `[B + 1]` */
  readonly cuSeqlens: Indices;
}

export interface GdnOptions<D extends ActivationDType = ActivationDType>
  extends CommonOptions<Tensor<D>, typeof knobs> {
  /** Multiplies the normalised query. Default: `Dk ** -0.5`. */
  readonly scale?: number;
}

export interface GdnLogOptions {
  /** With 1, a sequence that accepts 0 is padding, as it is for the convolution. Default: 0, which discards its log. */
  readonly leastAccepted?: 0 | 1;
}

export interface GdnOp<I extends GdnTokens, More = object> extends OpMembers<I, GdnOptions & More> {
  <D extends ActivationDType>(inputs: I & GdnTokens<D>, options?: GdnOptions<D> & More): Tensor<D>;
}

export interface GdnCommit extends OpMembers<GdnCommitInputs> {
  (inputs: GdnCommitInputs, options?: GdnLogOptions): void;
}

/** The options of any form. */
export type FormOptions = { readonly scale?: number } & GdnLogOptions;

export const knobs = {
  valueTile: { description: "The value columns that a warp holds", values: [8, 16] },
  warps: { description: "Warps in a block", values: [2, 4, 8] },
  lookahead: { description: "How many blocks ahead, for each SM, states are prefetched", values: [0, 1, 2, 4] },
  gather: { description: "Whether states pass through shared memory, for longer accesses", values: [false, true] },
  early: { description: "Whether prefetching starts while the previous kernel runs", values: [false, true] },
} as const satisfies Knobs;

export type Form = "verify" | "deferred" | "commit" | "prefill";

const tokens = {
  q: ACTIVATION,
  k: ACTIVATION,
  v: ACTIVATION,
  a: ANY_FLOAT,
  b: ANY_FLOAT,
  aLog: ANY_FLOAT,
  dtBias: ANY_FLOAT,
};
export const STATE = { dtypes: ["float32", "bfloat16"], mutable: true } as const;
const commit = { state: STATE, log: { dtypes: ["float32"], mutable: true }, slots: INDEX, accepted: INDEX } as const;
const cuSeqlens = { ...INDEX, optional: true };

export const INPUTS: Readonly<Record<Form, InputRules>> = {
  verify: { ...tokens, state: STATE, slots: INDEX, accepted: INDEX, cuSeqlens },
  deferred: { ...tokens, ...commit, cuSeqlens },
  commit,
  // commitGuard.ts supplies `draftLog`.
  prefill: {
    ...tokens,
    state: STATE,
    slots: INDEX,
    cuSeqlens: INDEX,
    draftLog: { dtypes: ["float32"], optional: true },
  },
};

/** The inputs of any form. Which are present follows from the form. */
export type FormInputs<T> = Readonly<Record<string, T>>;

export function indicesOf<T>(inputs: FormInputs<T>): IndexInputs<T> {
  return inputs as unknown as IndexInputs<T>;
}

export function limitsOf(
  form: Form,
  { v, slots, log }: FormInputs<TensorSpec>,
  { leastAccepted = 1 }: FormOptions = {},
): Limits {
  const width = form === "prefill" ? PREFILL_WIDTH : form === "verify" ? slots.shape[1] : log.shape[3];
  return { tokens: v?.shape[0], width, leastAccepted };
}

export function checkState(state: TensorSpec): void {
  expectDims("state", state, ["P", "Hv", "Dk", "Dv"]);
  if (state.shape.slice(2).every((size) => size % 16 === 0 && size >= 16 && size <= 256)) return;
  throw shapeError(`head sizes must be multiples of 16 up to 256, but state has ${state.shape.slice(2).join(" x ")}`);
}

export function checkTokens({ q, k, v, a, b, aLog, dtBias, state }: FormInputs<TensorSpec>): void {
  const [, heads, keys, values] = state.shape;
  expectSameDType({ q, k, v });
  expectDims("q", q, ["T", "Hk", keys]);
  expectDims("k", k, q.shape);
  expectDims("v", v, [q.shape[0], heads, values]);
  for (const [name, gate] of Object.entries({ a, b })) expectDims(name, gate, [q.shape[0], heads]);
  for (const [name, constant] of Object.entries({ aLog, dtBias })) expectDims(name, constant, [heads]);
  if (heads % q.shape[1] !== 0) throw shapeError(`v has ${heads} heads, which is no multiple of q's ${q.shape[1]}`);
}

export function check(form: Form, inputs: FormInputs<TensorSpec>, options: FormOptions): Record<string, TensorSpec> {
  const { v, state, slots, draftLog, log = draftLog } = inputs;
  checkState(state);
  if (v) checkTokens(inputs);
  expectDims("slots", slots, form === "verify" ? ["B", "W"] : ["B"]);
  if (!isStepLog(draftLog)) {
    const steps = log && stepsOf(log.shape, state.shape[2]);
    expectDims("log (from createDraftLog)", log, draftLogShape(state.shape, "W", steps));
  }
  checkSequences(indicesOf(inputs), limitsOf(form, inputs, options));
  return v ? { out: { dtype: v.dtype, shape: v.shape } } : {};
}
