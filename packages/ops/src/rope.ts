import { defineOp, type FloatDType, type Tensor } from "@warpfuse/core";
import { ceilDiv, divisor, expectDims, normEps, oneOf, shapeError } from "@warpfuse/core/kit";
import { expectEights, FLOAT, inFours, sizeOf } from "./floats.ts";
import { kernels } from "./kernels.ts";
import { type NormOptions, normalised } from "./norms.ts";
import type { RopeTable } from "./ropeTable.ts";
import type { RowOp } from "./rowOps.ts";
import { soleProgram } from "./soleProgram.ts";

const [MOST_SIZE, HEADS_PER_BLOCK] = [128, 8];
const ANGLES = { dtypes: ["float32"] } as const;

export interface RopeOptions extends NormOptions {
  /** Whether a column turns with its neighbour, or with the one half a head away. Default: `"neighbours"`. */
  readonly pairs?: "neighbours" | "halves";
}

/** Turns pairs of `x`, `[B, S, H, size]`. With `weight`, each head first gets an RMS norm. */
export const rope: RowOp<RopeTable & { readonly weight?: Tensor<FloatDType> }, RopeOptions> = defineOp({
  name: "rope",
  inputs: { x: FLOAT, cos: ANGLES, sin: ANGLES, weight: { ...FLOAT, optional: true } },
  options: { eps: normEps, pairs: oneOf("neighbours", "halves") },
  knobs: {},
  inPlace: { out: "x" },
  kernels,

  check({ x, cos, sin, weight }, { pairs }) {
    expectDims("x", x, ["B", "S", "H", "size"]);
    const size = sizeOf("x", x);
    if (pairs === "halves") expectEights("x", x);
    if (size > MOST_SIZE) throw shapeError(`a head of x must be at most ${MOST_SIZE} wide, but is ${size}`);
    for (const [name, angles] of Object.entries({ cos, sin })) expectDims(name, angles, [x.shape[1], size / 2]);
    expectDims("weight", weight, [size]);
    return { out: { dtype: x.dtype, shape: x.shape } };
  },

  plan({ inputs: { x, cos, sin, weight }, results: { out }, options }, planner) {
    const [batch, tokens, heads, size] = x.shape;
    const params = {
      ...{ x: inFours(planner, x), out: inFours(planner, out), weight: weight ? inFours(planner, weight) : null },
      ...{ cos: planner.alignedRows(cos, 8), sin: planner.alignedRows(sin, 8) },
      ...{
        heads: divisor(heads),
        tokens: divisor(tokens),
        batch,
        size,
        eps: options.eps,
        pairsHalves: options.pairs === "halves",
      },
    };
    const launch = { kernel: "rope", grid: [ceilDiv(batch * tokens * heads, HEADS_PER_BLOCK)] as const, params };
    return soleProgram("heads", launch);
  },

  reference({ inputs, results, options }) {
    const [, tokens, heads, size] = inputs.x.shape;
    const [out, cos, sin, weight] = [inputs.x.read(), inputs.cos.read(), inputs.sin.read(), inputs.weight?.read()];
    for (let first = 0; first < out.length; first += size) {
      const raw = out.subarray(first, first + size);
      const x = weight ? normalised(raw, options.eps).map((it, i) => it * weight[i]) : raw;
      const angles = ((Math.floor(first / size / heads) % tokens) * size) / 2;
      const turned = x.map((it, i) => {
        const [angle, other] = options.pairs === "halves" ? [i % (size / 2), (i + size / 2) % size] : [i >> 1, i ^ 1];
        return it * cos[angles + angle] + Math.sign(i - other) * x[other] * sin[angles + angle];
      });
      raw.set(turned);
    }
    results.out.write(out);
  },
});
