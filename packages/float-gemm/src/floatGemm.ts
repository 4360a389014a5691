import { defineOp } from "@warpfuse/core";
import { plainGemm, simdGemm } from "#cpu-kit";
import { check, type FloatGemm, inputs, options } from "./contract.ts";
import { gemmValues } from "./gemmValues.ts";
import { kernels } from "./kernels.ts";
import { knobs } from "./knobs.ts";
import { plan } from "./plan.ts";

/** `residual + gate * activation(a @ weight.T + bias)`, for BF16, FP16 and scaled FP8 operands, with FP32 sums. */
export const floatGemm: FloatGemm = defineOp({
  name: "floatGemm",
  inputs,
  options,
  knobs,
  inPlace: { out: "residual" },
  kernels,
  check,
  plan,
  reference: ({ inputs, results, options }) => results.out.write(gemmValues(inputs, options.activation, plainGemm)),
  vectorised: ({ inputs, results, options }) => results.out.write(gemmValues(inputs, options.activation, simdGemm)),
});
