import type { CommonOptions, FloatDType, Knobs, OpMembers, Results, Tensor } from "@warpfuse/core";
import {
  expectDims,
  FLOATS,
  type InputRules,
  type Inputs,
  type OptionRules,
  oneOf,
  shapeError,
  type TensorSpec,
} from "@warpfuse/core/kit";
import { asMatrix, BLOCK, type ScaleLayout, scalesShape } from "./scales.ts";
import { TILES } from "./tiles.ts";

export type Mxfp8Layout = "rowwise" | "colwise" | "both";

export interface RowwiseMxfp8 {
  /** `[..., N]` */
  readonly rowData: Tensor<"float8_e4m3fn">;
  readonly rowScales: Tensor<"float8_e8m0fnu">;
}

export interface ColwiseMxfp8 {
  /** `[N, M]`: stored transposed, with the leading axes merged into M. */
  readonly colData: Tensor<"float8_e4m3fn">;
  readonly colScales: Tensor<"float8_e8m0fnu">;
}

/** The results that a layout asks for. */
export type Mxfp8<L extends Mxfp8Layout> = {
  rowwise: RowwiseMxfp8;
  colwise: ColwiseMxfp8;
  both: RowwiseMxfp8 & ColwiseMxfp8;
}[L];

export interface Mxfp8Options<L extends Mxfp8Layout = Mxfp8Layout>
  extends CommonOptions<NoInfer<Partial<Mxfp8<L>>>, typeof knobs> {
  /** The axis along which blocks of 32 values share a scale. Default: `"rowwise"`. */
  readonly layout?: L;
  /** `"rceil"` (default) takes the smallest scale at which nothing saturates; `"floor"` is the OCP rule. */
  readonly rounding?: "rceil" | "floor";
  /** `"swizzled"` (default) is what block-scaled tensor cores read; `"linear"` is a plain matrix. */
  readonly scaleLayout?: ScaleLayout;
}

export interface Quantizer<I> extends OpMembers<I, Mxfp8Options> {
  <L extends Mxfp8Layout = "rowwise">(inputs: I, options?: Mxfp8Options<L>): Results<Mxfp8<L>>;
}

export interface SwigluInputs {
  /** `[..., 2K]`: gate, then up. */
  readonly x: Tensor<"bfloat16">;
}

export interface SwigluBackwardInputs extends SwigluInputs {
  /** `[..., K]` */
  readonly grad: Tensor<"bfloat16">;
}

export interface QuantizeInputs {
  /** `[..., N]` */
  readonly x: Tensor<FloatDType>;
}

export type Options = Required<Pick<Mxfp8Options, "layout" | "rounding" | "scaleLayout">>;

export const options: OptionRules<Options> = {
  layout: oneOf("rowwise", "colwise", "both"),
  rounding: oneOf("rceil", "floor"),
  scaleLayout: oneOf("swizzled", "linear"),
};

export const knobs = {
  tile: { description: "The rows and columns that one block quantises", values: TILES.map(({ name }) => name) },
  lookahead: { description: "How many MiB of input ahead tiles are prefetched", values: [0, 4, 6, 8] },
} as const satisfies Knobs;

export const forwardInputs = { x: { dtypes: ["bfloat16"] } } as const satisfies InputRules;
export const backwardInputs = { ...forwardInputs, grad: { dtypes: ["bfloat16"] } } as const satisfies InputRules;
export const plainInputs = { x: { dtypes: FLOATS } } as const satisfies InputRules;

type Specs = Record<string, TensorSpec>;

function results(shape: readonly number[], { layout, scaleLayout }: Options): Specs {
  const side = (name: string, shape: readonly number[]): Specs => ({
    [`${name}Data`]: { dtype: "float8_e4m3fn", shape },
    [`${name}Scales`]: { dtype: "float8_e8m0fnu", shape: scalesShape(shape, scaleLayout) },
  });
  return {
    ...(layout !== "colwise" && side("row", shape)),
    ...(layout !== "rowwise" && side("col", asMatrix(shape).toReversed())),
  };
}

/** The shape of each of the parts of `x`. */
function partOf(x: TensorSpec, parts: 1 | 2): number[] {
  const columns = x.shape.at(-1);
  if (columns === undefined) throw shapeError(`x must have shape [..., ${parts === 1 ? "N" : "2K"}], but is a scalar`);
  if (columns % (parts * BLOCK) === 0) return x.shape.with(-1, columns / parts);
  const what = parts === 1 ? `a multiple of ${BLOCK} columns` : `2K columns with K a multiple of ${BLOCK}`;
  throw shapeError(`x must have ${what}, but has ${columns}`);
}

export function checkForward({ x }: Inputs<typeof forwardInputs, TensorSpec>, options: Options): Specs {
  return results(partOf(x, 2), options);
}

export function checkBackward({ x, grad }: Inputs<typeof backwardInputs, TensorSpec>, options: Options): Specs {
  expectDims("grad", grad, partOf(x, 2));
  return results(x.shape, options);
}

export function checkPlain({ x }: Inputs<typeof plainInputs, TensorSpec>, options: Options): Specs {
  return results(partOf(x, 1), options);
}
