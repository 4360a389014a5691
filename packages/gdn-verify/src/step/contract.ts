import {
  type CommonOptions,
  type Knobs,
  type OpMembers,
  type Results,
  type Tensor,
  WarpfuseError,
} from "@warpfuse/core";
import { expectDims, type InputRules, SCALE_BLOCK, shapeError, type TensorSpec } from "@warpfuse/core/kit";
import { checkColumns } from "../conv.ts";
import {
  type AnyFloat,
  checkState,
  checkTokens,
  type FormInputs,
  type GdnState,
  type GdnTokens,
  type Indices,
  indicesOf,
  STATE,
} from "../recurrence/contract.ts";
import { ANY_FLOAT, checkSequences, INDEX, type Limits, MOST_WIDTH } from "../sequences.ts";
import { STEP_LIMITS, stepLogShape } from "./stepLog.ts";

type Half = Tensor<"bfloat16">;

export interface GdnStepCommitInputs {
  /** For full speed its keys run fastest, as in a permuted `[P, Hv, Dv, Dk]`. */
  readonly state: GdnState;
  /** From `createStepLog`; updated in place. */
  readonly log: Tensor<"float32">;
  /** `[B]` */
  readonly slots: Indices;
  /** `[B]`: the previous step's accepted tokens, at least 1. */
  readonly accepted: Indices;
}

export interface GdnStepInputs extends Omit<GdnTokens<"bfloat16">, "a" | "b">, GdnStepCommitInputs {
  /** `[B + 1]`. Without it the sequences share the T tokens equally. */
  readonly cuSeqlens?: Indices;
  /** `[T, Hv]`: the decay's raw gate. Give `a` and `b`, or else `hidden` and `baWeight`. */
  readonly a?: AnyFloat;
  /** `[T, Hv]`: the update's raw gate. */
  readonly b?: AnyFloat;
  /** `[T, K]`: the layer's input, from which the gates are projected. */
  readonly hidden?: Half;
  /** `[2 * Hv, K]`: the rows of b, and then those of a. */
  readonly baWeight?: Half;
  /** `[C, 4]`. With it, q, k and v are first convolved as by `convVerify`, and are its channels in that order. */
  readonly convWeight?: AnyFloat;
  /** `[C]` */
  readonly convBias?: AnyFloat;
  /** `[P, C, W + 2]`, updated in place. For full speed its channels run fastest. */
  readonly convState?: Half;
  /** `[T, Hv, Dv]`. With it, the result goes through `gatedRmsNorm`. */
  readonly gate?: Half;
  /** `[Dv]` */
  readonly normWeight?: AnyFloat;
}

/** `data` is `[T, Hv * Dv]`, and `scale` is `[T, Hv]`. */
export type GdnStepResult<Q = "fp8" | undefined> = Q extends "fp8"
  ? { readonly data: Tensor<"float8_e4m3fn">; readonly scale: Tensor<"float32"> }
  : { readonly data: Half; readonly scale?: undefined };

export interface GdnStepOptions extends CommonOptions<Partial<GdnStepResult>, typeof knobs> {
  /** Multiplies the normalised query. Default: `Dk ** -0.5`. */
  readonly scale?: number;
  /** Added to the norm's mean square. Default: 1e-6. */
  readonly eps?: number;
  /** Gives FP8 codes with a scale for each head, which must have 128 values. Default: BF16. */
  readonly quantize?: "fp8";
}

export interface GdnStep extends OpMembers<GdnStepInputs, GdnStepOptions> {
  <Q extends "fp8" | undefined = undefined>(
    inputs: GdnStepInputs,
    options?: Omit<GdnStepOptions, "quantize"> & { readonly quantize?: Q },
  ): Results<GdnStepResult<Q>>;
}

export interface GdnStepCommit extends OpMembers<GdnStepCommitInputs> {
  (inputs: GdnStepCommitInputs): void;
}

export type StepOptions = { readonly scale?: number; readonly eps?: number; readonly quantize?: "fp8" };

export const knobs = {
  lookahead: { description: "How many blocks ahead, for each SM, states are prefetched", values: [0, 0.5, 1, 1.5, 2] },
} as const satisfies Knobs;

const HALF = { dtypes: ["bfloat16"] } as const;
const optional = <Rule>(rule: Rule): Rule & { optional: true } => ({ ...rule, optional: true });

export const COMMIT_INPUTS: InputRules = {
  state: STATE,
  log: { dtypes: ["float32"], mutable: true },
  slots: INDEX,
  accepted: INDEX,
};

export const STEP_INPUTS: InputRules = {
  q: HALF,
  k: HALF,
  v: HALF,
  a: optional(ANY_FLOAT),
  b: optional(ANY_FLOAT),
  aLog: ANY_FLOAT,
  dtBias: ANY_FLOAT,
  ...COMMIT_INPUTS,
  cuSeqlens: optional(INDEX),
  hidden: optional(HALF),
  baWeight: optional(HALF),
  convWeight: optional(ANY_FLOAT),
  convBias: optional(ANY_FLOAT),
  convState: optional({ ...HALF, mutable: true }),
  gate: optional(HALF),
  normWeight: optional(ANY_FLOAT),
};

const PAIRS = [
  ["a", "b"],
  ["hidden", "baWeight"],
  ["convWeight", "convState"],
  ["gate", "normWeight"],
];

export function limitsOf({ v, convState }: FormInputs<TensorSpec>): Limits {
  const width = convState ? convState.shape[2] - STEP_LIMITS.taps + 2 : MOST_WIDTH;
  return { tokens: v?.shape[0], width, leastAccepted: 1 };
}

export function checkStepState(state: TensorSpec): void {
  checkState(state);
  const sizes = state.shape.slice(2);
  if (sizes.every((it) => it <= STEP_LIMITS.headSize)) return;
  throw shapeError(
    `head sizes must be at most ${STEP_LIMITS.headSize}, but state has ${sizes.join(" x ")}; gdnVerifyDeferred takes those`,
  );
}

function checkPool(inputs: FormInputs<TensorSpec>): void {
  checkStepState(inputs.state);
  expectDims("log (from createStepLog)", inputs.log, stepLogShape(inputs.state.shape));
  expectDims("slots", inputs.slots, ["B"]);
}

function checkPresence(inputs: FormInputs<TensorSpec>, { eps }: StepOptions): void {
  const refuse = (message: string): never => {
    throw new WarpfuseError("ERR_ARGUMENT", message);
  };
  for (const [one, other] of PAIRS) if (!inputs[one] !== !inputs[other]) refuse(`${one} and ${other} go together`);
  if (!inputs.a === !inputs.hidden) refuse("give either a and b, or hidden and baWeight");
  if (inputs.convBias && !inputs.convWeight) refuse("convBias needs convWeight");
  if (eps !== undefined && !inputs.gate) refuse("eps needs gate and normWeight");
}

export function checkCommit(inputs: FormInputs<TensorSpec>): Record<string, never> {
  checkPool(inputs);
  checkSequences(indicesOf(inputs), limitsOf(inputs));
  return {};
}

export function checkStep(inputs: FormInputs<TensorSpec>, options: StepOptions): Record<string, TensorSpec> {
  const { q, v, state, hidden, convState } = inputs;
  checkPresence(inputs, options);
  checkPool(inputs);
  checkTokens(inputs);
  const [pool, heads, keys, values] = state.shape;
  const [tokens, keyHeads] = q.shape;
  const channels = 2 * keyHeads * keys + heads * values;
  if (hidden) {
    expectDims("hidden", hidden, [tokens, "K"]);
    expectDims("baWeight", inputs.baWeight, [2 * heads, hidden.shape[1]]);
    if (hidden.shape[1] % 8 !== 0) throw shapeError(`hidden's width must be a multiple of 8, not ${hidden.shape[1]}`);
  }
  expectDims("convWeight", inputs.convWeight, [channels, STEP_LIMITS.taps]);
  expectDims("convBias", inputs.convBias, [channels]);
  expectDims("convState", convState, [pool, channels, "W + 2"]);
  if (convState) checkColumns(convState, STEP_LIMITS.taps);
  expectDims("gate", inputs.gate, v.shape);
  expectDims("normWeight", inputs.normWeight, [values]);
  checkSequences(indicesOf(inputs), limitsOf(inputs));

  const shape = [tokens, heads * values];
  if (!options.quantize) return { data: { dtype: "bfloat16", shape } };
  if (values !== SCALE_BLOCK) throw shapeError(`quantize needs heads of ${SCALE_BLOCK} values, but v has ${values}`);
  return { data: { dtype: "float8_e4m3fn", shape }, scale: { dtype: "float32", shape: [tokens, heads] } };
}
