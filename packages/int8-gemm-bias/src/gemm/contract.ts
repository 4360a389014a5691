import {
  type CommonOptions,
  type FloatDType,
  type Knobs,
  type OpMembers,
  type Tensor,
  WarpfuseError,
} from "@warpfuse/core";
import {
  expectDims,
  FLOATS,
  type InputRules,
  type Inputs,
  type OptionRules,
  oneOf,
  shapeError,
  showShape,
  type TensorSpec,
} from "@warpfuse/core/kit";
import { checkGateAndResidual, hopperKnobs, isByRows } from "#gemm-kit";

export interface Int8GemmInputs {
  /** `[..., K]` */
  readonly a: Tensor<"int8">;
  /** `[...]` */
  readonly aScale: Tensor<"float32">;
  /** `[N, K]`, or `[N, K / 2]` as INT4. With SwiGLU and no `upWeight`: the gate's rows, then up's. */
  readonly weight: Tensor<"int8" | "uint8">;
  /** `[N]`, `[N, 1]` or one value. */
  readonly weightScale: Tensor<FloatDType>;
  /** `[N]` */
  readonly bias?: Tensor<FloatDType>;
  /** With SwiGLU: up's rows, where `weight` holds only the gate's. */
  readonly upWeight?: Tensor<"int8" | "uint8">;
  readonly upWeightScale?: Tensor<FloatDType>;
  readonly upBias?: Tensor<FloatDType>;
  /** `[N]`: multiplies the result. Only without an activation. */
  readonly gate?: Tensor<FloatDType>;
  /** Added last. Of the result's shape and dtype, and `out` may be this tensor. Only without an activation. */
  readonly residual?: Tensor<FloatDType>;
}

export interface Int8GemmOptions<D extends FloatDType = FloatDType>
  extends CommonOptions<Tensor<NoInfer<D>>, typeof knobs> {
  /** Default: `"bfloat16"`. */
  readonly outDtype?: D;
  /** `"swiglu"` gives `silu(gate) * up`. Default: `"none"`. */
  readonly activation?: "none" | "swiglu";
  /** `"int4"`: two's-complement nibbles, even k in the low one. Default: `"int8"`. */
  readonly weightFormat?: "int8" | "int4";
}

export interface Int8Gemm extends OpMembers<Int8GemmInputs, Int8GemmOptions> {
  <D extends FloatDType = "bfloat16">(inputs: Int8GemmInputs, options?: Int8GemmOptions<D>): Tensor<D>;
}

export type Options = Required<Pick<Int8GemmOptions, "outDtype" | "activation" | "weightFormat">>;

/** A sum of this many products of -128 and -128 is the last that fits in INT32. */
const MOST_DEPTH = 131_071;

export const inputs = {
  a: { dtypes: ["int8"] },
  aScale: { dtypes: ["float32"] },
  weight: { dtypes: ["int8", "uint8"] },
  weightScale: { dtypes: FLOATS },
  bias: { dtypes: FLOATS, optional: true },
  upWeight: { dtypes: ["int8", "uint8"], optional: true },
  upWeightScale: { dtypes: FLOATS, optional: true },
  upBias: { dtypes: FLOATS, optional: true },
  gate: { dtypes: FLOATS, optional: true },
  residual: { dtypes: FLOATS, optional: true },
} as const satisfies InputRules;

export const options: OptionRules<Options> = {
  outDtype: oneOf(...FLOATS),
  activation: oneOf("none", "swiglu"),
  weightFormat: oneOf("int8", "int4"),
};

export const knobs = {
  tile: {
    description: "Rows by weight rows of a block, or one of the programs for few rows",
    values: ["128x256", "128x128", "128x64", "few-rows", "streamed"],
  },
  ...hopperKnobs,
  warps: { description: "With few rows, the warps that share out a block's depth", values: [2, 4, 8, 16] },
} as const satisfies Knobs;

type Specs = Inputs<typeof inputs, TensorSpec>;

/** One weight with what belongs to it. */
export interface Projection<T> {
  readonly weight: T;
  readonly scale: T;
  readonly bias: T | undefined;
}

export function projectionsOf<T>({
  weight,
  weightScale,
  bias,
  upWeight,
  upWeightScale,
  upBias,
}: Inputs<typeof inputs, T>): Projection<T>[] {
  const up = upWeight ? [{ weight: upWeight, scale: upWeightScale as T, bias: upBias }] : [];
  return [{ weight, scale: weightScale, bias }, ...up];
}

/** Checks a weight's dtype, and the shapes of its scale and bias. `names` are those three, for messages. */
export function checkProjection(
  { weight, scale, bias }: Projection<TensorSpec>,
  names: readonly string[],
  isInt4: boolean,
): void {
  expectDims(names[0], weight, ["N", isInt4 ? "K / 2" : "K"]);
  if (weight.dtype !== "int8" && !(isInt4 && weight.dtype === "uint8")) {
    throw new WarpfuseError(
      "ERR_DTYPE",
      `${names[0]} must be int8, or uint8 if it is packed INT4, but is ${weight.dtype}`,
    );
  }
  const [rows] = weight.shape;
  expectDims(names[2], bias, [rows]);
  if (isByRows(scale, rows)) return;
  throw shapeError(
    `${names[1]} must have shape [${rows}], [${rows}, 1] or one value, but has ${showShape(scale.shape)}`,
  );
}

function checkUp({ weight, upWeight, upWeightScale, upBias }: Specs, { activation }: Options): void {
  if ((upWeight || upWeightScale || upBias) && !(upWeight && upWeightScale && activation === "swiglu")) {
    throw new WarpfuseError(
      "ERR_ARGUMENT",
      'a separate up projection needs upWeight, upWeightScale and activation: "swiglu"',
    );
  }
  expectDims("upWeight", upWeight, weight.shape);
  if (activation === "swiglu" && !upWeight && weight.shape[0] % 2 !== 0) {
    throw shapeError(`with SwiGLU, weight must have as many gate rows as up rows, but has ${weight.shape[0]}`);
  }
}

export function check(specs: Specs, options: Options): { out: TensorSpec } {
  const { a, aScale, weight, upWeight } = specs;
  const isInt4 = options.weightFormat === "int4";
  if (a.shape.length === 0) throw shapeError("a must have shape [..., K], but is a scalar");
  const leading = a.shape.slice(0, -1);
  const depth = a.shape.at(-1) as number;
  expectDims("aScale", aScale, leading);
  checkUp(specs, options);
  const names = [
    ["weight", "weightScale", "bias"],
    ["upWeight", "upWeightScale", "upBias"],
  ];
  for (const [i, projection] of projectionsOf(specs).entries()) checkProjection(projection, names[i], isInt4);
  const weightDepth = weight.shape[1] * (isInt4 ? 2 : 1);
  if (weightDepth !== depth)
    throw shapeError(`weight has ${weightDepth} ${options.weightFormat} values in a row, but a has ${depth}`);
  if (depth > MOST_DEPTH)
    throw shapeError(`K must be at most ${MOST_DEPTH}, or sums could overflow INT32, but is ${depth}`);
  const columns = weight.shape[0] / (options.activation === "swiglu" && !upWeight ? 2 : 1);
  const out = { dtype: options.outDtype, shape: [...leading, columns] };
  checkGateAndResidual(specs, out, options.activation);
  return { out };
}
