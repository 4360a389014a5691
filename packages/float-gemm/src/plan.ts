import type { PlannedCall, Planner, Program } from "@warpfuse/core/kit";
import { describeGemm } from "#gemm-kit";
import { hasBlockScales, type inputs, type Options } from "./contract.ts";
import { planHopper } from "./hopperPlan.ts";
import type { knobs } from "./knobs.ts";
import { planPortable } from "./portablePlan.ts";

export function plan(call: PlannedCall<typeof inputs, Options, typeof knobs>, planner: Planner): Program<typeof knobs> {
  const { a, weight, aScale, weightScale, bias, gate, residual } = call.inputs;
  const blockScales = weightScale && hasBlockScales(call.inputs) ? { a: aScale, weights: weightScale } : undefined;
  const gemm = describeGemm(
    {
      a,
      out: call.results.out,
      activation: call.options.activation,
      blockScales,
      gate,
      residual,
      weights: [{ weight, scale: blockScales ? undefined : weightScale, bias }],
      rowScales: blockScales ? undefined : aScale,
    },
    planner,
  );
  if (planner.isHopper && gemm.depth > 0 && a.dtype === weight.dtype) return planHopper(gemm, call.config, planner);
  return planPortable(gemm, planner);
}
