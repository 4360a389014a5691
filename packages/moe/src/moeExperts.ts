import { defineOp } from "@warpfuse/core";
import { plainGemm, simdGemm } from "#cpu-kit";
import { computeOnHost } from "./computeOnHost.ts";
import { check, expectIdsInRange, inputs, knobs, type MoeExperts, options } from "./contract.ts";
import { kernels } from "./kernels.ts";
import { planExperts } from "./planExperts.ts";

/** For each token, the sum of `weight * down(silu(gate(x)) * up(x))` over its chosen experts. */
export const moeExperts: MoeExperts = defineOp({
  name: "moeExperts",
  inputs,
  options,
  knobs,
  kernels,
  check,
  plan: planExperts,
  reference: (call) => computeOnHost(call, plainGemm),
  vectorised: (call) => computeOnHost(call, simdGemm),
  findFault: (given) => expectIdsInRange(given, given.ids.read()),
  checkIndices: (specs, read) => expectIdsInRange(specs, read("ids")),
});
