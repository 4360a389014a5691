import { mlpRules } from "../decoderLayer.ts";
import type { Range } from "../formats/Range.ts";
import { ExpertsRule, ProjectionRule, TensorRule } from "../weights/WeightTable.ts";

export interface ExpertsSizes {
  readonly count: number;
  readonly topK: number;
  /** Whether the chosen experts' weights are divided by their sum. */
  readonly normalize: boolean;
  /** The columns of a routed expert's MLP. */
  readonly width: number;
  /** Those of the shared expert, or 0 if there is none. */
  readonly sharedWidth: number;
}

/** The columns that a rank keeps of each expert. */
export interface ExpertsShard {
  readonly routed: Range;
  readonly shared: Range;
}

/** A mixture of experts in transformers' naming. `names` are the checkpoint's, and show whether its experts are fused. */
export function expertsRule(
  at: string,
  inputs: number,
  { count, topK, normalize, width, sharedWidth }: ExpertsSizes,
  kept: ExpertsShard,
  names: readonly string[],
): ExpertsRule {
  const hasShared = sharedWidth > 0;
  const gates = { gate: count, ...(hasShared && { shared_expert_gate: 1 }) };
  const fused = {
    gateUp: new TensorRule(`${at}experts.gate_up_proj`, [count, 2 * width, inputs]),
    down: new TensorRule(`${at}experts.down_proj`, [count, inputs, width]),
  };
  return new ExpertsRule(
    { count, topK, normalize, hasShared },
    {
      router: new ProjectionRule(at, gates, inputs, { floatInFp8: Object.keys(gates) }),
      routed: Array.from({ length: count }, (_, i) =>
        mlpRules(`${at}experts.${i}.`, { width: inputs, mlpWidth: width }, kept.routed),
      ),
      shared: hasShared
        ? mlpRules(`${at}shared_expert.`, { width: inputs, mlpWidth: sharedWidth }, kept.shared)
        : undefined,
      fused: names.includes(fused.gateUp.name) ? fused : undefined,
    },
  );
}
