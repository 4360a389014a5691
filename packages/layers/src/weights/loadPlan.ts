// Which matrices a rule becomes, by the headers alone.
import type { LinearFormat } from "#checkpoint-kit";
import { stackableRuns } from "../formats/matrices.ts";
import { encodingOfFloats, type FloatHandling, storedEncoding } from "../formats/table.ts";
import type { Encoding } from "../formats/WeightFormat.ts";
import type { StoredFormats } from "./storedFormats.ts";
import type { LinearRule, ProjectionRule } from "./WeightTable.ts";

/** Quantised layers load as they are stored, and float ones as `floats` says. */
export interface LoadPlan {
  readonly stored: StoredFormats;
  readonly floats: FloatHandling;
}

export interface PlannedLayer extends LinearRule {
  /** Absent for floats. */
  readonly stored: LinearFormat | undefined;
}

/** Neighbouring layers that become one matrix. */
export interface Run extends Encoding {
  readonly layers: readonly PlannedLayer[];
  readonly shape: readonly number[];
}

export function runsOf(rule: ProjectionRule, plan: LoadPlan): Run[] {
  const layers = rule.layers.map((layer) => {
    const stored = plan.stored.get(layer.weight.name);
    const shape = layer.weight.keptShape;
    const encoding = stored ? storedEncoding(stored) : encodingOfFloats(shape[1], plan.floats, layer.isSensitive);
    return { ...layer, ...encoding, stored, shape };
  });
  return stackableRuns(layers).map((run) => {
    const [{ format, settings, shape }] = run;
    const outputs = run.reduce((sum, it) => sum + it.shape[0], 0);
    return { format, settings, layers: run, shape: shape.with(0, outputs) };
  });
}
