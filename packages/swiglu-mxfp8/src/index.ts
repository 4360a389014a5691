import { defineOp } from "@warpfuse/core";
import {
  backwardInputs,
  checkBackward,
  checkForward,
  checkPlain,
  forwardInputs,
  knobs,
  options,
  plainInputs,
  type QuantizeInputs,
  type Quantizer,
  type SwigluBackwardInputs,
  type SwigluInputs,
} from "./contract.ts";
import { kernels } from "./kernels.ts";
import { planQuantize, tuning } from "./plan.ts";
import { backwardReference, forwardReference, plainReference } from "./reference.ts";

export type {
  ColwiseMxfp8,
  Mxfp8,
  Mxfp8Layout,
  Mxfp8Options,
  QuantizeInputs,
  Quantizer,
  RowwiseMxfp8,
  SwigluBackwardInputs,
  SwigluInputs,
} from "./contract.ts";
export { type DequantizeInputs, type DequantizeMxfp8, dequantizeMxfp8 } from "./dequantizeMxfp8.ts";
export type { ScaleLayout } from "./scales.ts";

const shared = { options, knobs, kernels, tuning };

/** `silu(gate) * up`, `[..., K]`, rounded to BF16 and then quantised to MXFP8. */
export const swigluMxfp8: Quantizer<SwigluInputs> = defineOp({
  ...shared,
  name: "swigluMxfp8",
  inputs: forwardInputs,
  check: checkForward,
  plan: (call, planner) => planQuantize("forward", call, planner),
  reference: forwardReference,
});

/** SwiGLU's gradients `[dGate, dUp]`, `[..., 2K]`, rounded to BF16 and then quantised to MXFP8. */
export const swigluMxfp8Backward: Quantizer<SwigluBackwardInputs> = defineOp({
  ...shared,
  name: "swigluMxfp8Backward",
  inputs: backwardInputs,
  check: checkBackward,
  plan: (call, planner) => planQuantize("backward", call, planner),
  reference: backwardReference,
});

/** `x` quantised to MXFP8. */
export const quantizeMxfp8: Quantizer<QuantizeInputs> = defineOp({
  ...shared,
  name: "quantizeMxfp8",
  inputs: plainInputs,
  check: checkPlain,
  plan: (call, planner) => planQuantize("plain", call, planner),
  reference: plainReference,
});
