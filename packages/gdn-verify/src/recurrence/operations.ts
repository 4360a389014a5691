import { defineOp, Tensor } from "@warpfuse/core";
import {
  attempt,
  expectArguments,
  expectInteger,
  expectKeys,
  finiteNumber,
  type OptionRules,
  oneOf,
  unexpected,
} from "@warpfuse/core/kit";
import { notingLog, seeingLog } from "../commitGuard.ts";
import { kernels } from "../kernels.ts";
import { checkIndices, MOST_WIDTH } from "../sequences.ts";
import {
  check,
  checkState,
  type Form,
  type FormOptions,
  type GdnCommit,
  type GdnDeferredInputs,
  type GdnLogOptions,
  type GdnOp,
  type GdnPrefillInputs,
  type GdnState,
  type GdnVerifyInputs,
  INPUTS,
  indicesOf,
  knobs,
  limitsOf,
} from "./contract.ts";
import { draftLogShape, MOST_STEPS } from "./draftLog.ts";
import { plan } from "./plan.ts";
import { findPromptFault } from "./promptFaults.ts";
import { reference } from "./reference.ts";
import { SimdHeadState } from "./SimdHeadState.ts";
import { tuningOf } from "./tuning.ts";

function defineForm<Typed>(name: string, form: Form): Typed {
  return defineOp({
    name,
    inputs: INPUTS[form],
    options: {
      ...(form !== "commit" && { scale: finiteNumber(undefined) }),
      ...("log" in INPUTS[form] && { leastAccepted: oneOf(0, 1) }),
    } as OptionRules<FormOptions>,
    knobs,
    kernels,
    tuning: form === "commit" ? undefined : tuningOf(form),
    check: (inputs, options) => check(form, inputs, options),
    plan: (call, planner) => plan(form, call, planner),
    reference: (call) => reference(form, call),
    vectorised: (call) => reference(form, call, new SimdHeadState(call.inputs.state)),
    findFault: form === "prefill" ? findPromptFault : undefined,
    checkIndices: (inputs, read, options) => checkIndices(indicesOf(inputs), limitsOf(form, inputs, options), read),
  });
}

/** Runs each sequence's draft tokens through the recurrence, and stores the state after every one. */
export const gdnVerify: GdnOp<GdnVerifyInputs> = defineForm("gdnVerify", "verify");

/** Applies the accepted part of the log to the state, then computes the new tokens' outputs and logs them. */
export const gdnVerifyDeferred: GdnOp<GdnDeferredInputs, GdnLogOptions> = notingLog(
  defineForm("gdnVerifyDeferred", "deferred"),
);

/** Applies the accepted part of the log to the state, and empties the log. */
export const gdnCommit: GdnCommit = defineForm("gdnCommit", "commit");

/** Continues each sequence's state through any number of tokens, with the bits of decoding them one by one. */
export const gdnPrefill: GdnOp<GdnPrefillInputs> = seeingLog(defineForm("gdnPrefill", "prefill"));

/**
 * An empty log for drafts of up to `width` tokens. Its first axis is the pool's, and zeros empty a slot.
 * With room for several `steps`, the state is stored only when the log is full, and so is current only after a commit.
 */
export function createDraftLog(
  state: GdnState,
  width: number,
  options: { readonly steps?: number } = {},
): Tensor<"float32"> {
  expectArguments("createDraftLog", arguments, 3);
  return attempt("createDraftLog", () => {
    if (!(state instanceof Tensor)) throw unexpected("state", "a tensor", state);
    checkState(state);
    expectKeys("options", options as unknown, ["steps"]);
    const steps = expectInteger("steps", options.steps ?? 1, 1, MOST_STEPS);
    return state.device.zeros(
      draftLogShape(state.shape, expectInteger("width", width, 1, MOST_WIDTH), steps),
      "float32",
    );
  });
}
