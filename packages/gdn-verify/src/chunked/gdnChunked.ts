import { type CommonOptions, defineOp, type OpMembers, type Tensor } from "@warpfuse/core";
import { finiteNumber } from "@warpfuse/core/kit";
import { seeingLog } from "../commitGuard.ts";
import { kernels } from "../kernels.ts";
import {
  type ActivationDType,
  check,
  type GdnPrefillInputs,
  INPUTS,
  indicesOf,
  limitsOf,
} from "../recurrence/contract.ts";
import { findPromptFault } from "../recurrence/promptFaults.ts";
import { reference } from "../recurrence/reference.ts";
import { SimdHeadState } from "../recurrence/SimdHeadState.ts";
import { checkIndices, KEEPING, type Keeping } from "../sequences.ts";
import { plan } from "./plan.ts";

export interface GdnChunkedInputs<D extends ActivationDType = ActivationDType> extends GdnPrefillInputs<D>, Keeping {}

export interface GdnChunkedOptions<D extends ActivationDType = ActivationDType> extends CommonOptions<Tensor<D>> {
  /** Multiplies the normalised query. Default: `Dk ** -0.5`. */
  readonly scale?: number;
}

export interface GdnChunked extends OpMembers<GdnChunkedInputs, GdnChunkedOptions> {
  <D extends ActivationDType>(inputs: GdnChunkedInputs<D>, options?: GdnChunkedOptions<D>): Tensor<D>;
}

/** `gdnPrefill` on tensor cores, 64 tokens at a time: close to it, but not bit for bit. */
export const gdnChunked: GdnChunked = seeingLog(
  defineOp({
    name: "gdnChunked",
    inputs: { ...INPUTS.prefill, ...KEEPING } as typeof INPUTS.prefill,
    options: { scale: finiteNumber(undefined) },
    knobs: {},
    kernels,
    check: (inputs, options) => check("prefill", inputs, options),
    plan,
    reference: (call) => reference("chunked", call),
    vectorised: (call) => reference("chunked", call, new SimdHeadState(call.inputs.state)),
    findFault: findPromptFault,
    checkIndices: (inputs, read) => checkIndices(indicesOf(inputs), limitsOf("prefill", inputs), read),
  }),
);
