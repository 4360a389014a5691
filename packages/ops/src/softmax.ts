import { type CommonOptions, defineOp, type OpMembers, type Tensor } from "@warpfuse/core";
import { expectDims, unexpected } from "@warpfuse/core/kit";
import { inFours, sizeOf } from "./floats.ts";
import { kernels } from "./kernels.ts";
import { soleProgram } from "./soleProgram.ts";

type Inputs = { readonly x: Tensor<"float32"> };

export interface SoftmaxOptions extends CommonOptions<Tensor<"bfloat16">> {
  /** Multiplies `x` first. Default: 1. */
  readonly scale?: number;
}

export interface Softmax extends OpMembers<Inputs, SoftmaxOptions> {
  (inputs: Inputs, options?: SoftmaxOptions): Tensor<"bfloat16">;
}

function positive(value: unknown = 1, name = ""): number {
  if (typeof value === "number" && value > 0 && Number.isFinite(Math.fround(value))) return value;
  throw unexpected(name, "a positive number", value);
}

/** The softmax of each row of `[R, N]` scores, for attention with a head too wide for `sdpa`. */
export const softmax: Softmax = defineOp({
  name: "softmax",
  inputs: { x: { dtypes: ["float32"] } },
  options: { scale: positive },
  knobs: {},
  kernels,

  check({ x }) {
    expectDims("x", x, ["R", "N"]);
    sizeOf("x", x);
    return { out: { dtype: "bfloat16", shape: x.shape } };
  },

  plan({ inputs: { x }, results: { out }, options: { scale } }, planner) {
    const params = { x: inFours(planner, x), out: inFours(planner, out), columns: x.shape[1], scale };
    return soleProgram("rows", { kernel: "softmax", grid: [x.shape[0]], params });
  },

  reference({ inputs: { x }, results: { out }, options: { scale } }) {
    for (let row = 0; row < x.shape[0]; row++) {
      const scores = x.select(0, row).read();
      const most = scores.reduce((a, b) => Math.max(a, b));
      const weights = scores.map((it) => Math.exp((it - most) * scale));
      const sum = weights.reduce((a, b) => a + b);
      out.select(0, row).write(weights.map((it) => it / sum));
    }
  },
});
