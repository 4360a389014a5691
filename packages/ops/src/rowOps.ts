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
  type OptionRule,
  type OptionRules,
  product,
  roundUp,
  tanhGelu,
  unexpected,
} from "@warpfuse/core/kit";
import { FLOAT, inFours, sizeOf } from "./floats.ts";
import { kernels } from "./kernels.ts";
import { modulated, type NormOptions, normalised } from "./norms.ts";
import { soleProgram } from "./soleProgram.ts";

type Float = Tensor<FloatDType>;

/** An operation on `x`, `[..., size]`, whose result has the shape and dtype of `x`. It may be written over `x`. */
export interface RowOp<More, Options = object> extends OpMembers<{ x: Float } & More, CommonOptions<Float> & Options> {
  <D extends FloatDType>(
    inputs: { readonly x: Tensor<D> } & More,
    options?: CommonOptions<Tensor<D>> & Options,
  ): Tensor<D>;
}

type Role = "y" | "scale" | "shift";
type RowOptions = { readonly eps: number; readonly clip: number | undefined };
type Row = Readonly<Record<"x" | Role, Float64Array>>;

const [THREADS, MOST_THREADS] = [128, 1024];

/** Up to this many rows for each SM, a warp for each would leave most of the device idle. */
const FEW_ROWS_PER_SM = 4;

/** `roles` maps each input besides `x` to its place in native/rows.cu. A scale or shift is `[size]` or `[B, size]`. */
function defineRowOp<Typed>(
  name: string,
  roles: Readonly<Record<string, Role>>,
  rules: Partial<OptionRules<RowOptions>>,
  compute: (row: Row, options: RowOptions) => Float64Array,
  scaleOffset = 0,
): Typed {
  const isNorm = "eps" in rules;
  return defineOp({
    name,
    inputs: Object.fromEntries(["x", ...Object.keys(roles)].map((input) => [input, FLOAT])),
    options: rules as OptionRules<RowOptions>,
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
        ...{
          rows: divisor(rows),
          quads: divisor(size / 4),
          batch,
          size,
          eps: options.eps ?? 0,
          clip: options.clip ?? 0,
          scaleOffset,
        },
      };
      if (isNorm && batch * rows <= FEW_ROWS_PER_SM * planner.target.smCount) {
        const threads = Math.min(roundUp(size / 8, 32), MOST_THREADS);
        const launches = [{ kernel: `${name}.block`, grid: [batch * rows] as const, threads, params }];
        return { name: "blocks", reason: "the rows are few, so each gets a block", config: {}, launches };
      }
      const grid = [ceilDiv(batch * rows * (isNorm ? 32 : size / 4), THREADS)] as const;
      const program = soleProgram("rows", { kernel: options.clip ? `${name}.clipped` : name, grid, params });
      return isNorm ? { ...program, reason: "the rows are many, so each gets a warp" } : program;
    },

    reference({ inputs, results, options }: Call<InputRules, RowOptions, HostTensor>) {
      const [out, size] = [inputs.x.read(), inputs.x.shape.at(-1) as number];
      const all = Object.entries({ ...roles, x: "x" }).map(([input, role]) => [role, inputs[input].read()] as const);
      for (let first = 0; first < out.length; first += size) {
        // An input with fewer rows than x serves that many of its rows with each.
        const rowOf = (values: Float64Array): Float64Array =>
          values.subarray(Math.floor((first * (values.length / size)) / out.length) * size).subarray(0, size);
        out.set(compute(Object.fromEntries(all.map(([role, values]) => [role, rowOf(values)])) as Row, options), first);
      }
      results.out.write(out);
    },
  });
}

/** `x / rms(x) * weight` */
export const rmsNorm: RowOp<{ readonly weight: Float }, NormOptions> = defineRowOp(
  "rmsNorm",
  { weight: "scale" },
  { eps: normEps },
  ({ x, scale }, { eps }) => normalised(x, eps).map((it, i) => it * scale[i]),
);

/** `layerNorm(x) * (1 + scale) + shift`, where `scale` and `shift` are `[size]` or one row for each batch entry. */
export const modulatedLayerNorm: RowOp<{ readonly scale: Float; readonly shift: Float }, NormOptions> = defineRowOp(
  "modulatedLayerNorm",
  { scale: "scale", shift: "shift" },
  { eps: normEps },
  ({ x, scale, shift }, { eps }) => modulated(x, scale, shift, eps),
  1,
);

/** `layerNorm(x) * weight + bias` */
export const layerNorm: RowOp<{ readonly weight: Float; readonly bias: Float }, NormOptions> = defineRowOp(
  "layerNorm",
  { weight: "scale", bias: "shift" },
  { eps: normEps },
  ({ x, scale, shift }, { eps }) =>
    modulated(
      x,
      scale.map((it) => it - 1),
      shift,
      eps,
    ),
);

/** `x * sigmoid(x)` */
export const silu: RowOp<object> = defineRowOp("silu", {}, {}, ({ x }) => x.map((it) => it / (1 + Math.exp(-it))));

export const tanh: RowOp<object> = defineRowOp("tanh", {}, {}, ({ x }) => x.map(Math.tanh));

/** `x * sigmoid(1.702 x)` */
export const quickGelu: RowOp<object> = defineRowOp("quickGelu", {}, {}, ({ x }) =>
  x.map((it) => it / (1 + Math.exp(-1.702 * it))),
);

/** The normal distribution's, by its Taylor series, whose terms all have one sign. */
function shareBelow(x: number): number {
  if (!(Math.abs(x) < 8)) return Number(x > 0);
  let [term, sum] = [x, x];
  for (let n = 3; Math.abs(term) > 1e-17 * Math.abs(sum); n += 2) {
    term *= (x * x) / n;
    sum += term;
  }
  return 0.5 + (sum * Math.exp((-x * x) / 2)) / Math.sqrt(2 * Math.PI);
}

/** GELU in its exact form. */
export const erfGelu: RowOp<object> = defineRowOp("erfGelu", {}, {}, ({ x }) => x.map((it) => it * shareBelow(it)));

/** `gelu(x) * y`, with GELU in its tanh form. */
export const geglu: RowOp<{ readonly y: Float }> = defineRowOp("geglu", { y: "y" }, {}, ({ x, y }) =>
  x.map((it, i) => tanhGelu(it) * y[i]),
);

export interface ScaledAddOptions {
  /** Limits the result's magnitude before it is rounded: 65504 keeps FP16 finite. NaN stays NaN. Default: no limit. */
  readonly clip?: number;
}

const clipRule: OptionRule<number | undefined> = (value, name) => {
  if (value === undefined || (typeof value === "number" && value > 0)) return value;
  throw unexpected(name, "a positive number", value);
};

/** `x + y * scale`, where `scale` is `[size]` or one row for each batch entry. */
export const scaledAdd: RowOp<{ readonly y: Float; readonly scale: Float }, ScaledAddOptions> = defineRowOp(
  "scaledAdd",
  { y: "y", scale: "scale" },
  { clip: clipRule },
  ({ x, y, scale }, { clip = Infinity }) => x.map((it, i) => Math.min(Math.max(it + y[i] * scale[i], -clip), clip)),
);
