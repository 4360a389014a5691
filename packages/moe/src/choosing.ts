// What both routing operations do once they have logits. native/choosing.cuh is its other half.
import type { Tensor } from "@warpfuse/core";
import { type HostTensor, type OptionRules, oneOf, shapeError, type TensorSpec, unexpected } from "@warpfuse/core/kit";
import { expectExpertCount, MOST_EXPERTS, MOST_TOP_K } from "./limits.ts";

/** Each token's choices, the likeliest first. Both are `[T, topK]`, or one wider with a shared expert. */
export type Routing = { readonly ids: Tensor<"int32">; readonly weights: Tensor<"float32"> };

export interface ChoosingOptions {
  /** How many experts a token chooses, up to 32. */
  readonly topK: number;
  /** Whether the chosen probabilities are divided by their sum. Default: true. */
  readonly normalize?: boolean;
}

export interface Choosing extends Required<ChoosingOptions> {
  readonly experts: number;
  readonly hasShared: boolean;
}

export const choosingRules: OptionRules<Required<ChoosingOptions>> = {
  topK(value, name) {
    if (Number.isInteger(value) && Number(value) >= 1 && Number(value) <= MOST_TOP_K) return value as number;
    throw unexpected(name, `an integer from 1 to ${MOST_TOP_K}`, value);
  },
  normalize: oneOf(true, false),
};

/** `source` names the input that says how many experts there are. */
export function routingSpecs(
  source: string,
  tokens: number,
  { experts, topK, hasShared }: Choosing,
): Record<keyof Routing, TensorSpec> {
  expectExpertCount(source, experts);
  if (topK > experts) throw shapeError(`topK is ${topK}, but ${source} has ${experts} experts`);
  const shape = [tokens, hasShared ? topK + 1 : topK];
  return { ids: { dtype: "int32", shape }, weights: { dtype: "float32", shape } };
}

/** The kernels hold a token's logits in registers, and come in two sizes. */
export function kernelSizeFor(experts: number): number {
  return experts <= 256 ? 256 : MOST_EXPERTS;
}

/** NaN counts as the largest, as in PyTorch. */
function isAbove(logit: number, other: number): boolean {
  return logit > other || (Number.isNaN(logit) && !Number.isNaN(other));
}

function largestOf(logits: Float64Array, count: number): number[] {
  const chosen = new Set<number>();
  while (chosen.size < count) {
    let best = -1;
    for (let expert = 0; expert < logits.length; expert++) {
      if ((best < 0 || isAbove(logits[expert], logits[best])) && !chosen.has(expert)) best = expert;
    }
    chosen.add(best);
  }
  return [...chosen];
}

/** `logitsOf` gives a token's logits, and its shared expert's. */
export function writeRouting(
  results: Readonly<Record<string, HostTensor>>,
  { experts, topK, normalize, hasShared }: Choosing,
  logitsOf: (token: number) => readonly [routed: Float64Array, shared?: number],
): void {
  const ids: number[] = [];
  const weights: number[] = [];
  for (let token = 0; token < results.ids.shape[0]; token++) {
    const [row, shared = 0] = logitsOf(token);
    const chosen = largestOf(row, topK);
    const shareOf = (expert: number): number => Math.exp(row[expert] - row[chosen[0]]);
    const total = (normalize ? chosen : [...row.keys()]).reduce((sum, it) => sum + shareOf(it), 0);
    ids.push(...chosen);
    weights.push(...chosen.map((it) => shareOf(it) / total));
    if (!hasShared) continue;
    ids.push(experts);
    weights.push(1 / (1 + Math.exp(-shared)));
  }
  results.ids.write(ids);
  results.weights.write(weights);
}
