import { defineOp } from "@warpfuse/core";
import { plainGemm, simdGemm } from "#cpu-kit";
import { kernels } from "../kernels.ts";
import { computeOnHost } from "./computeOnHost.ts";
import { check, type Int8Gemm, inputs, knobs, options } from "./contract.ts";
import { plan, tuning } from "./plan.ts";

/** `((float(a @ weight.T) * aScale) * weightScale) + bias`, bit for bit as if each step were a kernel of its own. */
export const int8Gemm: Int8Gemm = defineOp({
  name: "int8Gemm",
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
