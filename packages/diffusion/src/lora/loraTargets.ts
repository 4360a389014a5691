import { ProjectionRule, rulesOf, TensorRule } from "@warpfuse/layers";
import type { Blueprint } from "../models/networks.ts";
import { flattened } from "./loraKeys.ts";

/** `count` rows of a named layer, from row `from`, are the rows from `to` of a loaded one. */
export interface Place {
  /** The loaded layer's index among the rules of the blueprint's tables. */
  readonly rule: number;
  readonly from: number;
  readonly to: number;
  readonly count: number;
}

/** A linear layer, or a norm's weight, that a LoRA may name. */
export interface Target {
  readonly shape: readonly number[];
  readonly isLinear: boolean;
  readonly places: Place[];
}

/** By flattened name. */
export type Targets = ReadonlyMap<string, Target>;

/** A LoRA's naming need not be the checkpoint's: one may fuse layers that the other keeps apart. */
export function loraTargets({ groups, namings = [groups.map((it) => it.table)] }: Blueprint<unknown>): Targets {
  const targetsIn = (naming: (typeof namings)[number]): [string, Target][] => {
    const targets = new Map<string, Target>();
    for (const [rule, it] of rulesOf(naming).entries()) {
      if (it instanceof TensorRule) {
        const target = { shape: it.shape, isLinear: false, places: [{ rule, from: 0, to: 0, count: it.shape[0] }] };
        const stem = it.name.replace(/\.(weight|scale)$/, "");
        for (const ending of ["", ".weight", ".scale"]) targets.set(flattened(stem + ending), target);
      }
      let to = 0;
      for (const { name, weight } of it instanceof ProjectionRule ? it.layers : []) {
        const target = targets.get(flattened(name)) ?? { shape: weight.shape, isLinear: true, places: [] };
        targets.set(flattened(name), target);
        for (const [from, count] of weight.share?.stretches ?? [[0, weight.shape[0]]]) {
          target.places.push({ rule, from, to, count });
          to += count;
        }
      }
    }
    return [...targets];
  };
  return new Map(namings.flatMap(targetsIn));
}
