import { type CommonOptions, defineOp, type OpMembers, type Tensor } from "@warpfuse/core";
import {
  type Call,
  ceilDiv,
  expectDims,
  expectSameDType,
  type HostTensor,
  type InputRules,
  type Inputs,
  itemBytes,
  type Operand,
  type OptionRules,
  oneOf,
  type PlannedCall,
  type Planner,
  type Program,
  shapeError,
  type TensorSpec,
} from "@warpfuse/core/kit";
import { expectCommitted, notingWindow, promptFaultsParams, seeingWindow } from "./commitGuard.ts";
import { kernels } from "./kernels.ts";
import type { ActivationDType, AnyFloat, Indices } from "./recurrence/contract.ts";
import {
  ACTIVATION,
  ANY_FLOAT,
  checkIndices,
  checkPrompts,
  checkSequences,
  INDEX,
  KEEPING,
  type Keeping,
  keepingParams,
  type Limits,
  liveSequences,
  MOST_WIDTH,
  PREFILL_WIDTH,
  type Sequence,
  sequencesParams,
} from "./sequences.ts";

export interface ConvTokens<D extends ActivationDType = ActivationDType> {
  /** `[T, C]` */
  readonly x: Tensor<D>;
  /** `[C, taps]` */
  readonly weight: AnyFloat;
  /** `[C]` */
  readonly bias?: AnyFloat;
  /** `[P, C, W + taps - 2]`, in FP32 or the dtype of `x`; updated in place. */
  readonly state: Tensor<D | "float32">;
  /** `[B]` */
  readonly slots: Indices;
}

export interface ConvVerifyInputs extends ConvTokens {
  /** `[B]`: the previous step's accepted tokens. */
  readonly accepted: Indices;
  /** `[B + 1]`. Without it the sequences share the T tokens equally. */
  readonly cuSeqlens?: Indices;
}

export interface ConvPrefillInputs extends ConvTokens, Keeping {
  /** `[B + 1]` */
  readonly cuSeqlens: Indices;
}

export interface ConvOp<I extends ConvTokens> extends OpMembers<I, CommonOptions<Tensor<ActivationDType>>> {
  <D extends ActivationDType>(inputs: I & { readonly x: Tensor<D> }, options?: CommonOptions<Tensor<D>>): Tensor<D>;
}

const THREADS = 128;
const TILE_ROWS = 64;
export const MOST_TAPS = 8;

const shared = {
  x: ACTIVATION,
  weight: ANY_FLOAT,
  bias: { ...ANY_FLOAT, optional: true },
  state: { ...ANY_FLOAT, mutable: true },
  slots: INDEX,
} as const satisfies InputRules;
const verifyInputs = { ...shared, accepted: INDEX, cuSeqlens: { ...INDEX, optional: true } } as const;
const prefillInputs = { ...shared, cuSeqlens: INDEX, ...KEEPING } as const;

type Rules = typeof shared;

/** commitGuard.ts supplies it. A commit, like a prefill, leaves zeros in the columns past the window. */
type Options = { readonly mayHoldDrafts?: boolean };

function limitsOf(inputs: Inputs<Rules, TensorSpec>): Limits {
  const { x, weight, state } = inputs;
  const width = "accepted" in inputs ? state.shape[2] - weight.shape[1] + 2 : PREFILL_WIDTH;
  return { tokens: x.shape[0], width, leastAccepted: 1 };
}

export function checkColumns({ shape: [, , columns] }: TensorSpec, taps: number): void {
  if (columns >= taps - 1 && columns <= MOST_WIDTH + taps - 2) return;
  throw shapeError(
    `with ${taps} taps, state must have ${taps - 1} to ${MOST_WIDTH + taps - 2} columns, but has ${columns}`,
  );
}

function check(inputs: Inputs<Rules, TensorSpec>): { out: TensorSpec } {
  const { x, weight, bias, state, slots } = inputs;
  expectDims("x", x, ["T", "C"]);
  expectDims("weight", weight, [x.shape[1], "taps"]);
  expectDims("bias", bias, [x.shape[1]]);
  expectDims("state", state, ["P", x.shape[1], "W + taps - 2"]);
  expectDims("slots", slots, ["B"]);
  if (state.dtype !== "float32") expectSameDType({ x, state });
  const [, taps] = weight.shape;
  if (taps < 2 || taps > MOST_TAPS) throw shapeError(`weight must have 2 to ${MOST_TAPS} taps, but has ${taps}`);
  checkColumns(state, taps);
  checkSequences(inputs, limitsOf(inputs));
  return { out: { dtype: x.dtype, shape: x.shape } };
}

function plan(
  { inputs, results: { out }, options }: PlannedCall<Rules, Options, Record<never, never>>,
  planner: Planner,
): Program {
  const { x, weight, bias = null, state, slots } = inputs;
  const [[tokens], [channels, taps], [, , columns]] = [x.shape, weight.shape, state.shape];
  const [sequences, keeping] = [sequencesParams(inputs, limitsOf(inputs)), keepingParams(inputs as Keeping<Operand>)];
  const faults = "accepted" in inputs ? null : promptFaultsParams(planner, "convCommit", null);
  const mayHoldDrafts = options.mayHoldDrafts === true && columns >= taps;
  const program = (name: string, reason: string, kernel: string, moreBlocks: number, perThread = 1): Program => {
    const blocksPerSequence = ceilDiv(channels, perThread * THREADS);
    const params = {
      sequences,
      keeping,
      x,
      out,
      weight,
      bias,
      state,
      channels,
      taps,
      columns,
      blocksPerSequence,
      faults,
      mayHoldDrafts,
    };
    const launch = { kernel, grid: [slots.shape[0] * blocksPerSequence + moreBlocks] as const, params };
    return { name, reason, config: {}, launches: [launch] };
  };
  const hasVectors = taps === 4 && channels % 4 === 0 && x.hasAlignedRows(8) && out.hasAlignedRows(8);
  if ("accepted" in inputs) {
    const isUsual = x.dtype === "bfloat16" && state.dtype === "float32";
    const isDense = weight.hasAlignedRows(4 * itemBytes(weight.dtype)) && state.permute(0, 2, 1).hasAlignedRows();
    const reason = "vectors need BF16, four taps, and an FP32 state with dense, aligned groups of four channels";
    return hasVectors && isUsual && isDense
      ? program("vectors", reason, `conv.vectors.${limitsOf(inputs).width <= 4 ? 4 : 8}`, sequences.sweepers, 4)
      : program("channels", reason, `conv.${taps <= 4 ? 4 : MOST_TAPS}`, sequences.sweepers);
  }

  const [name, tileChannels] = hasVectors ? ["vectors", 128] : ["channels", 32];
  const tiles = ceilDiv(tokens, TILE_ROWS) * ceilDiv(channels, tileChannels);
  const reason = "vectors need four taps, and dense rows of whole, aligned groups of four channels";
  return program(name, reason, `convPrefill.${x.dtype}.${name}`, tiles);
}

/** The convolution of the rows `x` on the CPU. It updates the sequences' windows: as drafts do, if there is `accepted`. */
export function convolveOnHost(
  x: Float64Array,
  inputs: Omit<Inputs<Rules, HostTensor>, "x" | "slots"> & { readonly accepted?: HostTensor },
  sequences: readonly Sequence[],
): Float64Array {
  const [, channels, columns] = inputs.state.shape;
  const [, taps] = inputs.weight.shape;
  const weights = inputs.weight.read();
  const biases = inputs.bias?.read();
  const out = new Float64Array(x.length);
  for (const { first, length, accepted, slot, kept } of sequences) {
    const before = inputs.state.select(0, slot).read();
    const [after, copy] = [new Float64Array(before.length), new Float64Array(before.length)];
    // One channel's inputs: those that its window holds, then the new ones.
    const history = new Float64Array(taps - 1 + length);
    const dropped = "accepted" in inputs ? 1 : length;
    for (let c = 0; c < channels; c++) {
      for (let i = 0; i < taps - 1; i++) history[i] = before[c * columns + accepted - 1 + i];
      for (let t = 0; t < length; t++) {
        history[taps - 1 + t] = x[(first + t) * channels + c];
        let sum = biases ? biases[c] : 0;
        for (let i = 0; i < taps; i++) sum += history[t + i] * weights[c * taps + i];
        out[(first + t) * channels + c] = sum / (1 + Math.exp(-sum));
      }
      for (let i = dropped; i < history.length; i++) after[c * columns + i - dropped] = history[i];
      if (kept) for (let i = 0; i < taps - 1; i++) copy[c * columns + i] = history[kept.tokens + i];
    }
    if (kept) inputs.state.select(0, kept.slot).write(copy);
    inputs.state.select(0, slot).write(after);
  }
  return out;
}

function reference({ inputs, results }: Call<Rules, object, HostTensor>): void {
  results.out.write(convolveOnHost(inputs.x.read(), inputs, liveSequences(inputs, limitsOf(inputs))));
}

function findPromptFault(inputs: Inputs<Rules, HostTensor>, { mayHoldDrafts }: Options): void {
  const live = checkPrompts(inputs, limitsOf(inputs));
  const [, taps] = inputs.weight.shape;
  if (!mayHoldDrafts || inputs.state.shape[2] < taps) return;
  const pastWindow = inputs.state.select(2, taps - 1);
  expectCommitted(live, "convCommit", (slot) =>
    pastWindow
      .select(0, slot)
      .read()
      .some((it) => it !== 0),
  );
}

function defineConv<Typed>(name: string, inputs: Rules): Typed {
  const isPrefill = !("accepted" in inputs);
  return defineOp({
    name,
    inputs,
    options: (isPrefill ? { mayHoldDrafts: oneOf(false, true) } : {}) as OptionRules<Options>,
    knobs: {},
    kernels,
    check,
    plan,
    reference,
    findFault: isPrefill ? findPromptFault : undefined,
    checkIndices: (specs, read) => checkIndices(specs, limitsOf(specs), read),
  });
}

/** The depthwise causal convolution with SiLU over draft tokens, from the window of the last accepted token. */
export const convVerify: ConvOp<ConvVerifyInputs> = notingWindow(defineConv("convVerify", verifyInputs));

/** The same over any number of tokens, with the bits of decoding them one by one. */
export const convPrefill: ConvOp<ConvPrefillInputs> = seeingWindow(defineConv("convPrefill", prefillInputs));
