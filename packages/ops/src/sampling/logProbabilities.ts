import { type CommonOptions, defineOp, type OpMembers, type Results, type Tensor } from "@warpfuse/core";
import { expectDims, expectInteger, shapeError } from "@warpfuse/core/kit";
import { expectBelow, INDEX } from "../indices.ts";
import { kernels } from "../kernels.ts";
import { soleProgram } from "../soleProgram.ts";

export interface LogProbabilitiesInputs {
  /** `[R, V]` */
  readonly logits: Tensor<"float32">;
  /** `[R]`. A row whose token is outside the vocabulary gets zeros. */
  readonly tokens: Tensor<"int32">;
}

export interface Likelihoods {
  /** `[R]`: of each row's token. */
  readonly chosen: Tensor<"float32">;
  /** `[R, top]`: the likeliest tokens, in order. */
  readonly ids: Tensor<"int32">;
  /** `[R, top]`: of those. */
  readonly values: Tensor<"float32">;
}

export interface LogProbabilitiesOptions extends CommonOptions<Partial<Likelihoods>> {
  /** Default: 0. */
  readonly top?: number;
}

export interface LogProbabilities extends OpMembers<LogProbabilitiesInputs, LogProbabilitiesOptions> {
  (inputs: LogProbabilitiesInputs, options?: LogProbabilitiesOptions): Results<Likelihoods>;
}

const MOST_TOP = 256;
const MOST_TOKENS = 2 ** 30;
const LARGEST = 3.4028234663852886e38;

/** The log-softmax of each row, at one token and at the likeliest. NaN and the infinities count as FP32's ends. */
export const logProbabilities: LogProbabilities = defineOp({
  name: "logProbabilities",
  inputs: { logits: { dtypes: ["float32"] }, tokens: INDEX },
  options: { top: (value: unknown, name: string) => expectInteger(name, value === undefined ? 0 : value, 0, MOST_TOP) },
  knobs: {},
  kernels,

  check({ logits, tokens }, { top }) {
    expectDims("logits", logits, ["R", "V"]);
    const [rows, vocabulary] = logits.shape;
    expectDims("tokens", tokens, [rows]);
    if (vocabulary < top || vocabulary > MOST_TOKENS) {
      throw shapeError(`logits must have from top (${top}) to ${MOST_TOKENS} columns, but has ${vocabulary}`);
    }
    const dtype = "float32";
    const shape = [rows, top];
    return { chosen: { dtype, shape: [rows] }, ids: { dtype: "int32", shape }, values: { dtype, shape } };
  },

  checkIndices: ({ logits }, read) => expectBelow("tokens", read("tokens"), logits.shape[1]),
  findFault: ({ logits, tokens }) => expectBelow("tokens", tokens.read(), logits.shape[1]),

  plan({ inputs: { logits, tokens }, results, options: { top } }, planner) {
    const pastEnd = planner.faultFlag("tokens must be below the number of the logits' columns");
    const params = { logits: planner.matrix(logits, 1), tokens, ...results, vocabulary: logits.shape[1], top, pastEnd };
    return soleProgram("rows", { kernel: "logProbabilities", grid: [logits.shape[0]], params });
  },

  reference({ inputs: { logits, tokens }, results, options: { top } }) {
    for (const [row, token] of tokens.read().entries()) {
      const scores = logits
        .select(0, row)
        .read()
        .map((it) => (it > -LARGEST ? Math.min(it, LARGEST) : -LARGEST));
      const isLive = token >= 0 && token < scores.length;
      const order = [...scores.keys()].sort((a, b) => scores[b] - scores[a]);
      const logSum = Math.log(scores.reduce((sum, it) => sum + Math.exp(it - scores[order[0]]), 0));
      const valueAt = (id: number): number => (isLive ? scores[id] - scores[order[0]] - logSum : 0);
      const ids = Float64Array.from(order.slice(0, top), (id) => (isLive ? id : 0));
      results.chosen.narrow(0, row, 1).write(Float64Array.of(valueAt(token)));
      results.ids.select(0, row).write(ids);
      results.values.select(0, row).write(ids.map(valueAt));
    }
  },
});
