import { type CommonOptions, defineOp, type FloatDType, type OpMembers, type Tensor } from "@warpfuse/core";
import {
  type Call,
  ceilDiv,
  divisor,
  expectDims,
  type HostTensor,
  type InputRules,
  normEps,
  type Operand,
  product,
} from "@warpfuse/core/kit";
import { FLOAT, inFours, sizeOf } from "./floats.ts";
import { kernels } from "./kernels.ts";

type Float = Tensor<FloatDType>;

/** An operation on `x`, `[..., size]`, whose result has the shape and dtype of `x`. It may be written over `x`. */
export interface RowOp<More, Options = object> extends OpMembers<{ x: Float } & More, CommonOptions<Float> & Options> {
  <D extends FloatDType>(
    inputs: { readonly x: Tensor<D> } & More,
    options?: CommonOptions<Tensor<D>> & Options,
  ): Tensor<D>;
}

export interface NormOptions {
  /** Added to the variance. Default: 1e-6. */
  readonly eps?: number;
}

type Role = "y" | "scale" | "shift";
type Row = Readonly<Record<"x" | Role, Float64Array>>;

const THREADS = 128;

/** `roles` maps each input besides `x` to its place in native/rows.cu. A scale or shift is `[size]` or `[B, size]`. */
function defineRowOp<Typed>(
  name: string,
  roles: Readonly<Record<string, Role>>,
  isNorm: boolean,
  compute: (row: Row, eps: number) => Float64Array,
): Typed {
  return defineOp({
    name,
    inputs: Object.fromEntries(["x", ...Object.keys(roles)].map((input) => [input, FLOAT])),
    options: (isNorm ? { eps: normEps } : {}) as { eps: typeof normEps },
    knobs: {},
    inPlace: { out: "x" },
    kernels,

    check(inputs) {
      const { x } = inputs;
      const size = sizeOf("x", x);
      for (const [input, role] of Object.entries(roles)) {
        const isPerEntry = inputs[input].shape.length > 1 && x.shape.length > 1;
        expectDims(input, inputs[input], role === "y" ? x.shape : isPerEntry ? [x.shape[0], size] : [size]);
      }
      return { out: { dtype: x.dtype, shape: x.shape } };
    },

    plan({ inputs, results, options }, planner) {
      const { shape } = inputs.x;
      const [batch, size] = [shape.length > 1 ? shape[0] : 1, shape.at(-1) as number];
      const rows = product(shape) / batch / size;
      const whole = (operand: Operand): Operand => inFours(planner, operand, [batch, rows, size]);
      const perEntry = (operand: Operand): Operand =>
        operand.shape.length > 1 ? operand : operand.expanded(batch).permute(1, 0);
      const more = Object.entries(roles).map(([input, role]) => [
        role,
        role === "y" ? whole(inputs[input]) : perEntry(inFours(planner, inputs[input])),
      ]);
      const params = {
        ...{
          x: whole(inputs.x),
          out: whole(results.out),
          y: null,
          scale: null,
          shift: null,
          ...Object.fromEntries(more),
        },
        ...{ rows: divisor(rows), quads: divisor(size / 4), batch, size, eps: options.eps ?? 0 },
      };
      const launch = {
        kernel: name,
        grid: [ceilDiv(batch * rows * (isNorm ? 32 : size / 4), THREADS)] as const,
        params,
      };
      return { name: "rows", reason: "it is the only program", config: {}, launches: [launch] };
    },

    reference({ inputs, results, options }: Call<InputRules, { eps: number }, HostTensor>) {
      const [out, size] = [inputs.x.read(), inputs.x.shape.at(-1) as number];
      const all = Object.entries({ ...roles, x: "x" }).map(([input, role]) => [role, inputs[input].read()] as const);
      for (let first = 0; first < out.length; first += size) {
        // An input with fewer rows than x serves that many of its rows with each.
        const rowOf = (values: Float64Array): Float64Array =>
          values.subarray(Math.floor((first * (values.length / size)) / out.length) * size).subarray(0, size);
        out.set(
          compute(Object.fromEntries(all.map(([role, values]) => [role, rowOf(values)])) as Row, options.eps),
          first,
        );
      }
      results.out.write(out);
    },
  });
}

function meanOf(values: Float64Array): number {
  return values.reduce((sum, it) => sum + it, 0) / values.length;
}

export function normalised(x: Float64Array, eps: number): Float64Array {
  const factor = (meanOf(x.map((it) => it * it)) + eps) ** -0.5;
  return x.map((it) => it * factor);
}

/** `x / rms(x) * weight` */
export const rmsNorm: RowOp<{ readonly weight: Float }, NormOptions> = defineRowOp(
  "rmsNorm",
  { weight: "scale" },
  true,
  ({ x, scale }, eps) => normalised(x, eps).map((it, i) => it * scale[i]),
);

/** `layerNorm(x) * (1 + scale) + shift`, where `scale` and `shift` are `[size]` or one row for each batch entry. */
export const modulatedLayerNorm: RowOp<{ readonly scale: Float; readonly shift: Float }, NormOptions> = defineRowOp(
  "modulatedLayerNorm",
  { scale: "scale", shift: "shift" },
  true,
  ({ x, scale, shift }, eps) => {
    const mean = meanOf(x);
    return normalised(
      x.map((it) => it - mean),
      eps,
    ).map((it, i) => it * (1 + scale[i]) + shift[i]);
  },
);

/** `x * sigmoid(x)` */
export const silu: RowOp<object> = defineRowOp("silu", {}, false, ({ x }) => x.map((it) => it / (1 + Math.exp(-it))));

/** `x + y * scale`, where `scale` is `[size]` or one row for each batch entry. */
export const scaledAdd: RowOp<{ readonly y: Float; readonly scale: Float }> = defineRowOp(
  "scaledAdd",
  { y: "y", scale: "scale" },
  false,
  ({ x, y, scale }) => x.map((it, i) => it + y[i] * scale[i]),
);
