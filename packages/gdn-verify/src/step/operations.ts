import { defineOp, Tensor } from "@warpfuse/core";
import {
  attempt,
  expectArguments,
  finiteNumber,
  type InputRules,
  normEps,
  oneOf,
  type TensorSpec,
  unexpected,
} from "@warpfuse/core/kit";
import { notingLogAndWindow } from "../commitGuard.ts";
import { kernels } from "../kernels.ts";
import { type FormInputs, type GdnState, indicesOf } from "../recurrence/contract.ts";
import { SimdHeadState } from "../recurrence/SimdHeadState.ts";
import { checkIndices } from "../sequences.ts";
import {
  COMMIT_INPUTS,
  checkCommit,
  checkStep,
  checkStepState,
  type GdnStep,
  type GdnStepCommit,
  knobs,
  limitsOf,
  STEP_INPUTS,
  type StepOptions,
} from "./contract.ts";
import { plan } from "./plan.ts";
import { commitOnHost, stepOnHost } from "./reference.ts";
import { ENTRIES, stepLogShape } from "./stepLog.ts";

const shared = {
  kernels,
  checkIndices: (inputs: FormInputs<TensorSpec>, read: (name: string) => number[]): void =>
    checkIndices(indicesOf(inputs), limitsOf(inputs), read),
};

/**
 * `gdnVerifyDeferred` in one pass over the state: as accurate, but not bit for bit. The same launch can project the
 * gates, convolve q, k and v, and apply the gated norm.
 */
export const gdnStep: GdnStep = notingLogAndWindow(
  defineOp<InputRules, StepOptions, typeof knobs, GdnStep>({
    ...shared,
    name: "gdnStep",
    inputs: STEP_INPUTS,
    options: {
      scale: finiteNumber(undefined),
      eps: (value, name) => (value === undefined ? undefined : normEps(value, name)),
      quantize: oneOf(undefined, "fp8"),
    },
    knobs,
    check: checkStep,
    plan,
    reference: (call) => stepOnHost(call, ENTRIES),
    // A CPU stores a state faster than it replays a log. But each store rounds a BF16 one.
    vectorised: (call) => stepOnHost(call, call.inputs.state.dtype === "float32" ? 0 : ENTRIES, SimdHeadState),
  }),
);

/** Applies what was accepted of `gdnStep`'s log to the state, and empties the log. */
export const gdnStepCommit: GdnStepCommit = defineOp({
  ...shared,
  name: "gdnStepCommit",
  inputs: COMMIT_INPUTS,
  options: {},
  knobs: {},
  check: checkCommit,
  plan: (call, planner) => ({ ...plan(call, planner), config: {} }),
  reference: (call) => commitOnHost(call),
  vectorised: (call) => commitOnHost(call, SimdHeadState),
});

/** An empty log for `gdnStep`, with drafts of any width. Its first axis is the pool's, and zeros empty a slot. */
export function createStepLog(state: GdnState): Tensor<"float32"> {
  expectArguments("createStepLog", arguments, 1);
  return attempt("createStepLog", () => {
    if (!(state instanceof Tensor)) throw unexpected("state", "a tensor", state);
    checkStepState(state);
    return state.device.zeros(stepLogShape(state.shape), "float32");
  });
}
