import { defineOp } from "@warpfuse/core";
import { kernels } from "../kernels.ts";
import { check, type JointAttention, options, rules } from "./contract.ts";
import { plan } from "./plan.ts";
import { reference, vectorised } from "./reference.ts";

/**
 * A diffusion transformer's attention: an RMS norm and RoPE for each query and key, then every token sees every other.
 */
export const jointAttention: JointAttention = defineOp({
  name: "jointAttention",
  inputs: rules,
  options,
  knobs: {},
  kernels,
  check,
  plan,
  reference,
  vectorised,
});
