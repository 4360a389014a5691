import type { FloatDType, Tensor } from "@warpfuse/core";
import { type HostTensor, normEps, shapeError } from "@warpfuse/core/kit";
import { defineFusedOp, type FusedOp } from "./defineFusedOp.ts";
import { FLOAT, HALF } from "./floats.ts";
import { type NormOptions, normaliseRuns } from "./norms.ts";

/** The head sizes that `normGate` takes: those at which a head lies within one warp. */
export const NORM_GATE_SIZES: readonly number[] = [16, 32, 64, 128, 256];

function gated(values: Float64Array, gate: HostTensor, activation: "sigmoid" | "silu"): Float64Array {
  const out = gate.read();
  const isSilu = activation === "silu";
  for (let i = 0; i < out.length; i++) {
    const sigmoid = 1 / (1 + Math.exp(-out[i]));
    out[i] = (isSilu ? out[i] * sigmoid : sigmoid) * values[i];
  }
  return out;
}

/** `silu(gate) * up`, on `[T, N]`. */
export const swiglu: FusedOp<"gate" | "up"> = defineFusedOp({
  name: "swiglu",
  inputs: { gate: HALF, up: HALF },
  operands: ["gate", "up"],
  axes: ["T", "N"],
  options: {},
  compute: ({ inputs: { gate, up } }) => gated(up.read(), gate, "silu"),
});

/** `x * sigmoid(gate)`, from `[T, heads, D]` to `[T, heads * D]`. */
export const sigmoidGate: FusedOp<"x" | "gate"> = defineFusedOp({
  name: "sigmoidGate",
  inputs: { x: HALF, gate: HALF },
  operands: ["x", "gate"],
  axes: ["T", "heads", "D"],
  options: {},
  compute: ({ inputs: { x, gate } }) => gated(x.read(), gate, "sigmoid"),
});

/** `x / rms(x) * weight * silu(gate)` for each head, from `[T, heads, D]` to `[T, heads * D]`. `weight` is `[D]`. */
export const normGate: FusedOp<"x" | "gate", { readonly weight: Tensor<FloatDType> }, NormOptions> = defineFusedOp({
  name: "normGate",
  inputs: { x: HALF, gate: HALF, weight: FLOAT },
  operands: ["x", "gate"],
  axes: ["T", "heads", "D"],
  takesLongRows: false,
  options: { eps: normEps },
  check({ x }) {
    if (NORM_GATE_SIZES.includes(x.shape[2])) return {};
    throw shapeError(`a head of x must be a power of two from 16 to 256 wide, but is ${x.shape[2]}`);
  },
  compute: ({ inputs: { x, gate, weight }, options }) =>
    gated(normaliseRuns(x.read(), weight.read(), options.eps), gate, "silu"),
});
