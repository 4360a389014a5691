// The operations between a diffusion transformer's products.
import type { FloatDType, Tensor } from "@warpfuse/core";
import { expectInteger, normEps, tanhGelu, unexpected } from "@warpfuse/core/kit";
import { defineFusedOp, type FusedOp } from "./defineFusedOp.ts";
import { FLOAT, HALF } from "./floats.ts";
import { modulated, type NormOptions } from "./norms.ts";

/** `layerNorm(x) * (1 + scale) + shift`, on `[T, H]`. `scale` and `shift` are `[H]`. */
export const adaLayerNorm: FusedOp<"x" | "shift", { readonly scale: Tensor<FloatDType> }, NormOptions> = defineFusedOp({
  name: "adaLayerNorm",
  inputs: { x: HALF, shift: HALF, scale: FLOAT },
  operands: ["x", "shift"],
  ...{ sharesY: true, weightName: "scale", sumsRow: true },
  axes: ["T", "H"],
  options: { eps: normEps },
  takesLongRows: false,
  compute({ inputs, options: { eps } }) {
    const [x, scale, shift] = [inputs.x.read(), inputs.scale.read(), inputs.shift.read()];
    for (let first = 0; first < x.length; first += scale.length)
      x.set(modulated(x.subarray(first, first + scale.length), scale, shift, eps), first);
    return x;
  },
});

export interface GeluOptions {
  /** The columns before this one, a multiple of 8, pass unchanged. Default: 0. */
  readonly from?: number;
}

/** GELU in its tanh form, on `[T, N]`. */
export const gelu: FusedOp<"x", object, GeluOptions> = defineFusedOp({
  name: "gelu",
  inputs: { x: HALF },
  operands: ["x"],
  axes: ["T", "N"],
  options: { from: (value: unknown = 0, name = "") => expectInteger(name, value, 0) },
  check({ x }, { from }) {
    if (from % 8 === 0 && from <= x.shape[1]) return {};
    throw unexpected("from", `a multiple of 8 up to ${x.shape[1]}`, from);
  },
  compute({ inputs: { x }, options: { from } }) {
    const values = x.read();
    const [, columns] = x.shape;
    for (let first = 0; first < values.length; first += columns)
      for (let i = first + from; i < first + columns; i++) values[i] = tanhGelu(values[i]);
    return values;
  },
});
