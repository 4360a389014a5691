import { type CommonOptions, defineOp, type OpMembers, type Tensor } from "@warpfuse/core";
import {
  ceilDiv,
  divisor,
  expectDims,
  expectSameDType,
  normEps,
  type Operand,
  product,
  shapeError,
} from "@warpfuse/core/kit";
import { kernels } from "./kernels.ts";
import type { ActivationDType, AnyFloat } from "./recurrence/contract.ts";
import { ACTIVATION, ANY_FLOAT } from "./sequences.ts";

export interface GatedRmsNormInputs<D extends ActivationDType = ActivationDType> {
  /** `[..., size]` */
  readonly x: Tensor<D>;
  /** The shape of `x`. */
  readonly gate: Tensor<D>;
  /** `[size]` */
  readonly weight: AnyFloat;
}

export interface GatedRmsNormOptions<D extends ActivationDType = ActivationDType> extends CommonOptions<Tensor<D>> {
  /** Added to the mean square. Default: 1e-6. */
  readonly eps?: number;
}

export interface GatedRmsNorm extends OpMembers<GatedRmsNormInputs, GatedRmsNormOptions> {
  <D extends ActivationDType>(inputs: GatedRmsNormInputs<D>, options?: GatedRmsNormOptions<D>): Tensor<D>;
}

const ROWS_PER_BLOCK = 4;

/** On the CPU, in place. */
export function normAndGate(x: Float64Array, gates: Float64Array, weights: Float64Array, eps: number): void {
  for (let first = 0; first < x.length; first += weights.length) {
    const end = first + weights.length;
    let squares = 0;
    for (let i = first; i < end; i++) squares += x[i] * x[i];
    const factor = (squares / weights.length + eps) ** -0.5;
    for (let i = first; i < end; i++)
      x[i] = (x[i] * factor * weights[i - first] * gates[i]) / (1 + Math.exp(-gates[i]));
  }
}

/** `rmsNorm(x) * weight * silu(gate)` along the last axis, rounded once. */
export const gatedRmsNorm: GatedRmsNorm = defineOp({
  name: "gatedRmsNorm",
  inputs: { x: ACTIVATION, gate: ACTIVATION, weight: ANY_FLOAT },
  options: { eps: normEps },
  knobs: {},
  kernels,

  check({ x, gate, weight }) {
    if (x.shape.length === 0) throw shapeError("x must have shape [..., size], but is a scalar");
    expectSameDType({ x, gate });
    expectDims("gate", gate, x.shape);
    expectDims("weight", weight, x.shape.slice(-1));
    return { out: { dtype: x.dtype, shape: x.shape } };
  },

  plan({ inputs: { x, gate, weight }, results: { out }, options: { eps } }, planner) {
    // Heads keep an axis of their own: a gate cut from a projection has gaps between tokens but none between heads.
    const [heads, size] = [1, ...x.shape].slice(-2);
    const rows = product(x.shape) / size;
    const byHead = (operand: Operand): Operand =>
      planner.require(
        operand,
        "dense, evenly spaced rows",
        (it) => it.hasDenseRows && it.reshaped([rows / heads, heads, size]),
      );
    const params = {
      x: byHead(x),
      gate: byHead(gate),
      out: byHead(out),
      weight,
      heads: divisor(heads),
      rows,
      size,
      eps,
    };
    const launch = { kernel: `norm.${x.dtype}`, grid: [ceilDiv(rows, ROWS_PER_BLOCK)] as const, params };
    return { name: "rows", reason: "it is the only program", config: {}, launches: [launch] };
  },

  reference({ inputs, results: { out }, options: { eps } }) {
    const x = inputs.x.read();
    normAndGate(x, inputs.gate.read(), inputs.weight.read(), eps);
    out.write(x);
  },
});
