import { type CommonOptions, defineOp, type FloatDType, type OpMembers, type Tensor } from "@warpfuse/core";
import {
  type Call,
  ceilDiv,
  expectDims,
  FLOATS,
  type HostTensor,
  type InputRules,
  type OptionRules,
  oneOf,
  shapeError,
  unexpected,
} from "@warpfuse/core/kit";
import { kernels } from "./kernels.ts";
import { expectExpertCount, MOST_TOP_K } from "./limits.ts";

export interface MoeRouteInputs {
  /** `[T, E]` */
  readonly logits: Tensor<FloatDType>;
  /** `[T]`: the logit of a shared expert. Every token then gets one more choice, E, whose weight is its sigmoid. */
  readonly sharedGate?: Tensor<FloatDType>;
}

/** Each token's choices, the likeliest first. Both are `[T, topK]`, or one wider with `sharedGate`. */
export type Routing = { readonly ids: Tensor<"int32">; readonly weights: Tensor<"float32"> };

export interface MoeRouteOptions extends CommonOptions<Routing, Record<never, never>> {
  /** How many experts a token chooses, up to 32. */
  readonly topK: number;
  /** Whether the chosen probabilities are divided by their sum. Default: true. */
  readonly normalize?: boolean;
}

export interface MoeRoute extends OpMembers<MoeRouteInputs, MoeRouteOptions> {
  (inputs: MoeRouteInputs, options: MoeRouteOptions): Routing;
}

interface Options {
  readonly topK: number;
  readonly normalize: boolean;
}

/** A warp takes each. As `kRouteWarps`. */
const TOKENS_PER_BLOCK = 4;

const rules = {
  logits: { dtypes: FLOATS },
  sharedGate: { dtypes: FLOATS, optional: true },
} as const satisfies InputRules;

const options: OptionRules<Options> = {
  topK(value, name) {
    if (Number.isInteger(value) && Number(value) >= 1 && Number(value) <= MOST_TOP_K) return value as number;
    throw unexpected(name, `an integer from 1 to ${MOST_TOP_K}`, value);
  },
  normalize: oneOf(true, false),
};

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

function reference({ inputs, results, options }: Call<typeof rules, Options, HostTensor>): void {
  const [tokens, experts] = inputs.logits.shape;
  const logits = inputs.logits.read();
  const sharedGate = inputs.sharedGate?.read();
  const ids: number[] = [];
  const weights: number[] = [];
  for (let token = 0; token < tokens; token++) {
    const row = logits.subarray(token * experts, (token + 1) * experts);
    const chosen = largestOf(row, options.topK);
    const shareOf = (expert: number): number => Math.exp(row[expert] - row[chosen[0]]);
    const total = (options.normalize ? chosen : [...row.keys()]).reduce((sum, it) => sum + shareOf(it), 0);
    ids.push(...chosen);
    weights.push(...chosen.map((it) => shareOf(it) / total));
    if (!sharedGate) continue;
    ids.push(experts);
    weights.push(1 / (1 + Math.exp(-sharedGate[token])));
  }
  results.ids.write(ids);
  results.weights.write(weights);
}

/** Each token's `topK` likeliest experts, and their probabilities by a softmax in FP32. Ties go to the lower expert. */
export const moeRoute: MoeRoute = defineOp({
  name: "moeRoute",
  inputs: rules,
  options,
  knobs: {},
  kernels,

  check({ logits, sharedGate }, { topK }) {
    expectDims("logits", logits, ["T", "E"]);
    const [tokens, experts] = logits.shape;
    expectDims("sharedGate", sharedGate, [tokens]);
    expectExpertCount("logits", experts);
    if (topK > experts) throw shapeError(`topK is ${topK}, but logits has ${experts} experts`);
    const shape = [tokens, sharedGate ? topK + 1 : topK];
    return { ids: { dtype: "int32", shape }, weights: { dtype: "float32", shape } };
  },

  plan({ inputs: { logits, sharedGate = null }, results: { ids, weights }, options: { topK, normalize } }) {
    const [tokens, experts] = logits.shape;
    const params = { logits, sharedGate, ids, weights, tokens, experts, topK, normalize };
    return {
      name: "warps",
      reason: "a warp takes each token",
      config: {},
      launches: [{ kernel: "route", grid: [ceilDiv(tokens, TOKENS_PER_BLOCK)], params }],
    };
  },

  reference,
});
