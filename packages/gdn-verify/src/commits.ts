// The commits that only move values. `gdnCommit`, which computes, is one of the recurrence's forms.
import { defineOp, type OpMembers } from "@warpfuse/core";
import {
  ceilDiv,
  expectDims,
  expectInteger,
  itemBytes,
  type Params,
  type Program,
  type TensorSpec,
} from "@warpfuse/core/kit";
import { checkColumns, MOST_TAPS } from "./conv.ts";
import { kernels } from "./kernels.ts";
import { type AnyFloat, checkState, type GdnVerifyInputs, type Indices, STATE } from "./recurrence/contract.ts";
import {
  ANY_FLOAT,
  checkIndices,
  checkSequences,
  INDEX,
  type Limits,
  liveSequences,
  sequencesParams,
} from "./sequences.ts";

export interface ConvCommitInputs {
  /** `[P, C, W + taps - 2]`, updated in place. */
  readonly state: AnyFloat;
  /** `[B]` */
  readonly slots: Indices;
  /** `[B]`: the last step's accepted tokens, from 1 to W. */
  readonly accepted: Indices;
}

export interface ConvCommitOptions {
  /** The filter's length, which the state's shape does not tell. */
  readonly taps: number;
}

export interface ConvCommit extends OpMembers<ConvCommitInputs, ConvCommitOptions> {
  (inputs: ConvCommitInputs, options: ConvCommitOptions): void;
}

export type GdnCommitSnapshotInputs = Pick<GdnVerifyInputs, "state" | "slots" | "accepted">;

export interface GdnCommitSnapshot extends OpMembers<GdnCommitSnapshotInputs> {
  (inputs: GdnCommitSnapshotInputs): void;
}

const [THREADS, VECTOR_BYTES] = [256, 16];

function limitsOf(width: number): Limits {
  return { tokens: undefined, width, leastAccepted: 1 };
}

function windowLimits(state: TensorSpec, taps: number): Limits {
  return limitsOf(state.shape[2] - taps + 2);
}

function programOf(kernel: string, blocks: number, params: Params, reason: string): Program {
  return { name: "moves", reason, config: {}, launches: blocks > 0 ? [{ kernel, grid: [blocks], params }] : [] };
}

/** Leaves the convolution's state as a prefill that ended at the last accepted token would. */
export const convCommit: ConvCommit = defineOp({
  name: "convCommit",
  inputs: { state: { ...ANY_FLOAT, mutable: true }, slots: INDEX, accepted: INDEX },
  options: { taps: (value: unknown, name: string) => expectInteger(name, value, 2, MOST_TAPS) },
  knobs: {},
  kernels,

  check(inputs, { taps }) {
    expectDims("state", inputs.state, ["P", "C", "W + taps - 2"]);
    expectDims("slots", inputs.slots, ["B"]);
    checkColumns(inputs.state, taps);
    checkSequences(inputs, windowLimits(inputs.state, taps));
    return {};
  },

  checkIndices: (inputs, read, { taps }) => checkIndices(inputs, windowLimits(inputs.state, taps), read),

  plan({ inputs, options: { taps } }) {
    const { state, slots } = inputs;
    const [, channels, columns] = state.shape;
    const [sequences, blocksPerSequence] = [
      sequencesParams(inputs, windowLimits(state, taps)),
      ceilDiv(channels, THREADS),
    ];
    const params = { sequences, state, channels, taps, columns, blocksPerSequence };
    return programOf("commitWindow", slots.shape[0] * blocksPerSequence, params, "it is the only program");
  },

  reference({ inputs, options: { taps } }) {
    for (const { slot, accepted } of liveSequences(inputs, windowLimits(inputs.state, taps))) {
      const state = inputs.state.select(0, slot);
      const [before, columns] = [state.read(), state.shape[1]];
      state.write(before.map((_, at) => (at % columns < taps - 1 ? before[at + accepted - 1] : 0)));
    }
  },
});

/** Copies the state that `gdnVerify` stored for the last accepted token into the sequence's first slot. */
export const gdnCommitSnapshot: GdnCommitSnapshot = defineOp({
  name: "gdnCommitSnapshot",
  inputs: { state: STATE, slots: INDEX, accepted: INDEX },
  options: {},
  knobs: {},
  kernels,

  check(inputs) {
    checkState(inputs.state);
    expectDims("slots", inputs.slots, ["B", "W"]);
    checkSequences(inputs, limitsOf(inputs.slots.shape[1]));
    return {};
  },

  checkIndices: (inputs, read) => checkIndices(inputs, limitsOf(inputs.slots.shape[1]), read),

  plan({ inputs }) {
    const [batch, width] = inputs.slots.shape;
    const state = inputs.state.hasDenseRows ? inputs.state : inputs.state.permute(0, 1, 3, 2);
    const [[, heads, rows, columns], item] = [state.shape, itemBytes(state.dtype)];
    const bytes = state.hasAlignedRows(VECTOR_BYTES) ? VECTOR_BYTES : item;
    const strides = state.strides.map((stride, axis) => stride * (axis < 3 ? item : bytes));
    const pieces = (columns * item) / bytes;
    const blocksPerHead = ceilDiv(rows * pieces, THREADS);
    const sequences = sequencesParams(inputs, limitsOf(width));
    const params = { sequences, state: { data: state, strides }, heads, rows, pieces, blocksPerHead };
    const reason = `the state's layout allows pieces of ${bytes} bytes`;
    return programOf(`commitSnapshot.${bytes}`, batch * heads * blocksPerHead, params, reason);
  },

  reference({ inputs }) {
    const { state } = inputs;
    for (const { slot, slots } of liveSequences(inputs, limitsOf(inputs.slots.shape[1]))) {
      if (slots[0] >= 0 && slots[0] < state.shape[0])
        state.select(0, slots[0]).writeBytes(state.select(0, slot).readBytes());
    }
  },
});
