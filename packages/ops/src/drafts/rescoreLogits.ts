import { defineOp, type OpMembers, type Tensor } from "@warpfuse/core";
import { expectDims } from "@warpfuse/core/kit";
import { expectEights } from "../floats.ts";
import { kernels } from "../kernels.ts";
import { soleProgram } from "../soleProgram.ts";
import { expectFew } from "./threadForEach.ts";

export interface RescoreLogitsInputs {
  /** `[R, V]`: close to `x @ weight.T`, such as from a quantised copy of `weight`. Updated in place. */
  readonly logits: Tensor<"float32">;
  /** `[R, H]` */
  readonly x: Tensor<"bfloat16">;
  /** `[V, H]` */
  readonly weight: Tensor<"bfloat16">;
}

export interface RescoreLogits extends OpMembers<RescoreLogitsInputs> {
  (inputs: RescoreLogitsInputs): void;
}

/** Tokens are classed by their remainder, since a vocabulary's common tokens lie together. */
const CLASSES = 128;
const CLASSES_PER_BLOCK = 8;

const BFLOAT16 = { dtypes: ["bfloat16"] } as const;

/** In each row, computes the largest logit of each class of tokens anew, which takes in nearly all the likely ones. */
export const rescoreLogits: RescoreLogits = defineOp({
  name: "rescoreLogits",
  inputs: { logits: { dtypes: ["float32"], mutable: true }, x: BFLOAT16, weight: BFLOAT16 },
  options: {},
  knobs: {},
  kernels,

  check({ logits, x, weight }) {
    expectDims("logits", logits, ["R", "V"]);
    expectDims("x", x, [logits.shape[0], "H"]);
    expectDims("weight", weight, [logits.shape[1], x.shape[1]]);
    expectEights("x", x);
    expectFew("a row of logits", logits.shape[1]);
    return {};
  },

  plan({ inputs: { logits, x, weight } }, planner) {
    const [vocabulary, width] = weight.shape;
    const params = { logits, x: planner.matrix(x), weight: planner.matrix(weight), vocabulary, width };
    const grid = [logits.shape[0], CLASSES / CLASSES_PER_BLOCK] as const;
    return soleProgram("classes", ...(grid[0] > 0 ? [{ kernel: "rescoreLogits", grid, params }] : []));
  },

  reference({ inputs: { logits, x, weight } }) {
    const weightsOf: Float64Array[] = [];
    for (let row = 0; row < logits.shape[0]; row++) {
      const scores = logits.select(0, row).read();
      const inputs = x.select(0, row).read();
      for (let first = 0; first < Math.min(CLASSES, scores.length); first++) {
        let best = first;
        let largest = -Infinity;
        for (let token = first; token < scores.length; token += CLASSES) {
          if (!(scores[token] > largest)) continue;
          best = token;
          largest = scores[token];
        }
        weightsOf[best] ??= weight.select(0, best).read();
        const weights = weightsOf[best];
        scores[best] = 0;
        for (let i = 0; i < inputs.length; i++) scores[best] += weights[i] * inputs[i];
      }
      logits.select(0, row).write(scores);
    }
  },
});
