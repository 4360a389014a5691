import { defineOp, type OpMembers, type Tensor } from "@warpfuse/core";
import { expectDims, MINIFLOATS } from "@warpfuse/core/kit";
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

/**
 * Tokens are classed by their remainder, since a vocabulary's common tokens lie together. Runs of eight classes go to
 * the groups in turn, and each group is a block of the kernel.
 */
const CLASSES = 4096;
const GROUPS = 16;
const RUN = 8;
const CHOSEN_PER_GROUP = 8;

/** Of each group, the best among its classes' best tokens. */
function chosenTokens(scores: Float64Array): number[] {
  const scoreOf = (token: number): number => (Number.isNaN(scores[token]) ? -Infinity : scores[token]);
  const groups = Array.from({ length: GROUPS }, (): number[] => []);
  for (let first = 0; first < Math.min(CLASSES, scores.length); first++) {
    let best = first;
    for (let token = first; token < scores.length; token += CLASSES) if (scoreOf(token) > scoreOf(best)) best = token;
    groups[Math.floor(first / RUN) % GROUPS].push(best);
  }
  return groups.flatMap((it) => it.sort((a, b) => scoreOf(b) - scoreOf(a) || a - b).slice(0, CHOSEN_PER_GROUP));
}

const BFLOAT16 = { dtypes: ["bfloat16"] } as const;

/** Computes 128 of the largest logits of each row anew, which takes in nearly all the likely tokens. */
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
    const grid = [logits.shape[0], GROUPS] as const;
    return soleProgram("groups", ...(grid[0] > 0 ? [{ kernel: "rescoreLogits", grid, params }] : []));
  },

  reference({ inputs: { logits, x, weight } }) {
    const { values } = MINIFLOATS.bfloat16;
    const { buffer, byteOffset, length } = weight.viewBytes();
    const codes = new Uint16Array(buffer, byteOffset, length / 2);
    for (let row = 0; row < logits.shape[0]; row++) {
      const scores = logits.select(0, row).read();
      const inputs = x.select(0, row).read();
      for (const best of chosenTokens(scores)) {
        const first = best * inputs.length;
        let sum = 0;
        for (let i = 0; i < inputs.length; i++) sum += values[codes[first + i]] * inputs[i];
        scores[best] = sum;
      }
      logits.select(0, row).write(scores);
    }
  },
});
