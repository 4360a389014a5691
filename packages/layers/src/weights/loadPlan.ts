// Which matrices a rule becomes, by the headers alone.
import { roundUp } from "@warpfuse/core/kit";
import type { LinearFormat } from "#checkpoint-kit";
import { stackableRuns } from "../formats/matrices.ts";
import type { Range } from "../formats/Range.ts";
import { encodingOfFloats, type FloatHandling, storedEncoding } from "../formats/table.ts";
import type { Encoding } from "../formats/WeightFormat.ts";
import type { StoredFormats } from "./storedFormats.ts";
import { columnShare, type LinearRule, type ProjectionRule, TensorRule } from "./WeightTable.ts";

/** Quantised layers load as they are stored, and float ones as `floats` says. */
export interface LoadPlan {
  readonly stored: StoredFormats;
  readonly floats: FloatHandling;
}

export interface PlannedLayer extends LinearRule {
  /** Absent for floats. */
  readonly stored: LinearFormat | undefined;
  /** As a `Matrix` has it. */
  readonly window?: Range;
}

/** Neighbouring layers that become one matrix. */
export interface Run extends Encoding {
  readonly layers: readonly PlannedLayer[];
  readonly shape: readonly number[];
}

/** A rank's columns, widened to whole input groups where they end inside one and the format allows it. */
function inWholeGroups(layer: LinearRule, { format, settings }: Encoding): LinearRule & Pick<PlannedLayer, "window"> {
  const { name, shape, share } = layer.weight;
  const group = format.takesWindow && format.inputGroup?.(settings);
  if (!group || share?.dim !== 1 || share.stretches.length > 1) return layer;
  const [[first, length]] = share.stretches;
  const before = first % group;
  const kept = Math.min(roundUp(first + length, group), shape[1]) - (first - before);
  if (kept === length) return layer;
  const weight = new TensorRule(name, shape, columnShare([first - before, kept]));
  return { ...layer, weight, window: [before, length], bias: before > 0 ? undefined : layer.bias };
}

export function runsOf(rule: ProjectionRule, plan: LoadPlan): Run[] {
  const layers = rule.layers.map((layer) => {
    const stored = plan.stored.get(layer.weight.name);
    const [, inputs] = layer.weight.keptShape;
    const encoding = stored ? storedEncoding(stored) : encodingOfFloats(inputs, plan.floats, layer.isSensitive);
    const kept = stored ? inWholeGroups(layer, encoding) : layer;
    return { ...kept, ...encoding, stored, shape: kept.weight.keptShape };
  });
  return stackableRuns(layers).map((run) => {
    const [{ format, settings, shape }] = run;
    const outputs = run.reduce((sum, it) => sum + it.shape[0], 0);
    return { format, settings, layers: run, shape: shape.with(0, outputs) };
  });
}
