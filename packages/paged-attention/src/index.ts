import { defineOp } from "@warpfuse/core";
import { KernelModule } from "@warpfuse/core/kit";
import { check, knobs, options, type PagedAttention, rules } from "./contract.ts";
import { plan } from "./plan.ts";
import { reference } from "./reference.ts";
import { checkIndices } from "./sequences.ts";
import { vectorised } from "./vectorised.ts";

export type {
  AttentionDType,
  PagedAttention,
  PagedAttentionInputs,
  PagedAttentionOptions,
  PagedAttentionResults,
} from "./contract.ts";

/** Causal attention of each sequence's new tokens over its pages of a KV cache, which already hold those tokens. */
export const pagedAttention: PagedAttention = defineOp({
  name: "pagedAttention",
  inputs: rules,
  options,
  knobs,
  kernels: new KernelModule("@warpfuse/paged-attention", new URL("../lib/kernels.node", import.meta.url)),
  check,
  checkIndices,
  findFault: (inputs) => checkIndices(inputs, (name) => inputs[name].read()),
  plan,
  reference,
  vectorised,
});
