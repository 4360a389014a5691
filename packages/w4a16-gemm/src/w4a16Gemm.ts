import { defineOp } from "@warpfuse/core";
import { plainGemm, simdGemm } from "#cpu-kit";
import { computeOnHost } from "./computeOnHost.ts";
import { check, inputs, options, type W4a16Gemm } from "./contract.ts";
import { kernels } from "./kernels.ts";
import { knobs } from "./knobs.ts";
import { plan, tuning } from "./plan.ts";

/** `residual + gate * activation(a @ weight.T + bias)`, for BF16 or FP16 `a` and a four-bit weight, with FP32 sums. */
export const w4a16Gemm: W4a16Gemm = defineOp({
  name: "w4a16Gemm",
  inputs,
  options,
  knobs,
  inPlace: { out: "residual" },
  kernels,
  tuning,
  check,
  plan,
  reference: (call) => computeOnHost(call, plainGemm),
  vectorised: (call) => computeOnHost(call, simdGemm),
});
