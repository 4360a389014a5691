import { defineOp } from "@warpfuse/core";
import { check, checkIndices } from "./check.ts";
import { knobs, options, rules, type Sdpa } from "./contract.ts";
import { kernels } from "./kernels.ts";
import { plan, tuning } from "./plan.ts";
import { reference } from "./reference.ts";

export type { Attention, Sdpa, SdpaDType, SdpaInputs, SdpaOptions, Window } from "./contract.ts";
export {
  type EncoderAttention,
  type EncoderAttentionInputs,
  type EncoderAttentionOptions,
  encoderAttention,
} from "./encoderAttention.ts";
export type { JointAttention, JointAttentionInputs, JointAttentionOptions } from "./joint/contract.ts";
export { jointAttention } from "./joint/jointAttention.ts";
export { type MergeAttention, type MergeInputs, mergeAttention } from "./merge.ts";

/** `softmax(q @ k.T * scale) @ v` over the keys that each query may see, with each row's log-sum-exp. */
export const sdpa: Sdpa = defineOp({
  name: "sdpa",
  inputs: rules,
  options,
  knobs,
  kernels,
  tuning,
  check,
  checkIndices,
  plan,
  reference,
});
