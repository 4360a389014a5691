import { type CommonOptions, defineOp, type FloatDType, type OpMembers, type Tensor } from "@warpfuse/core";
import { ceilDiv, expectDims, FLOATS, type InputRules, type Inputs, type TensorSpec } from "@warpfuse/core/kit";
import {
  type Choosing,
  type ChoosingOptions,
  choosingRules,
  kernelSizeFor,
  type Routing,
  routingSpecs,
  writeRouting,
} from "./choosing.ts";
import { kernels } from "./kernels.ts";

export interface MoeRouteInputs {
  /** `[T, E]` */
  readonly logits: Tensor<FloatDType>;
  /** `[T]`: the logit of a shared expert. Every token then gets one more choice, E, whose weight is its sigmoid. */
  readonly sharedGate?: Tensor<FloatDType>;
}

export interface MoeRouteOptions extends ChoosingOptions, CommonOptions<Routing, Record<never, never>> {}

export interface MoeRoute extends OpMembers<MoeRouteInputs, MoeRouteOptions> {
  (inputs: MoeRouteInputs, options: MoeRouteOptions): Routing;
}

/** One warp routes each token. As `kRouteWarps`. */
const TOKENS_PER_BLOCK = 4;

const rules = {
  logits: { dtypes: FLOATS },
  sharedGate: { dtypes: FLOATS, optional: true },
} as const satisfies InputRules;

function choosingOf(
  { logits, sharedGate }: Inputs<typeof rules, TensorSpec>,
  { topK, normalize }: Required<ChoosingOptions>,
): Choosing {
  return { experts: logits.shape[1], hasShared: sharedGate !== undefined, topK, normalize };
}

/** Each token's `topK` likeliest experts, and their probabilities by a softmax in FP32. Ties go to the lower expert. */
export const moeRoute: MoeRoute = defineOp({
  name: "moeRoute",
  inputs: rules,
  options: choosingRules,
  knobs: {},
  kernels,

  check(inputs, options) {
    expectDims("logits", inputs.logits, ["T", "E"]);
    const [tokens] = inputs.logits.shape;
    expectDims("sharedGate", inputs.sharedGate, [tokens]);
    return routingSpecs("logits", tokens, choosingOf(inputs, options));
  },

  plan({ inputs, results, options }) {
    const { logits, sharedGate = null } = inputs;
    const [tokens, experts] = logits.shape;
    const params = { logits, sharedGate, choosing: { ...results, ...choosingOf(inputs, options) }, tokens };
    return {
      name: "warps",
      reason: "a warp takes each token",
      config: {},
      launches: [{ kernel: `route.${kernelSizeFor(experts)}`, grid: [ceilDiv(tokens, TOKENS_PER_BLOCK)], params }],
    };
  },

  reference({ inputs, results, options }) {
    const experts = inputs.logits.shape[1];
    const logits = inputs.logits.read();
    const sharedGate = inputs.sharedGate?.read();
    writeRouting(results, choosingOf(inputs, options), (token) => [
      logits.subarray(token * experts, (token + 1) * experts),
      sharedGate?.[token],
    ]);
  },
});
