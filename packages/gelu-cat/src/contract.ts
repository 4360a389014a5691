import type { CommonOptions, Knobs, OpMembers, Tensor } from "@warpfuse/core";
import {
  expectSameDType,
  type InputRules,
  type Inputs,
  product,
  sameShape,
  shapeError,
  showShape,
  type TensorSpec,
} from "@warpfuse/core/kit";

export type GeluDType = "bfloat16" | "float16";

export interface GeluCatInputs<D extends GeluDType = GeluDType> {
  /** `[..., A]` */
  readonly attention: Tensor<D>;
  /** `[..., F]` */
  readonly mlp: Tensor<D>;
}

export type GeluCatOptions<D extends GeluDType = GeluDType> = CommonOptions<Tensor<D>, typeof knobs>;

export interface GeluCat extends OpMembers<GeluCatInputs, GeluCatOptions> {
  <D extends GeluDType>(inputs: GeluCatInputs<D>, options?: GeluCatOptions<D>): Tensor<D>;
}

export const inputs = {
  attention: { dtypes: ["bfloat16", "float16"] },
  mlp: { dtypes: ["bfloat16", "float16"] },
} as const satisfies InputRules;

export const knobs = {
  gelu: { description: "Compute the GELU, or look it up in a table", values: ["computed", "table"] },
  waves: { description: "The grid, in multiples of the blocks that fit at once", values: [1, 4, 16, 64, 256] },
} as const satisfies Knobs;

export function check({ attention, mlp }: Inputs<typeof inputs, TensorSpec>): { out: TensorSpec } {
  expectSameDType({ attention, mlp });
  for (const [name, { shape }] of Object.entries({ attention, mlp })) {
    if (shape.length === 0) throw shapeError(`${name} must have shape [..., width], but is a scalar`);
  }
  const leading = attention.shape.slice(0, -1);
  const mlpLeading = mlp.shape.slice(0, -1);
  if (product(leading) !== product(mlpLeading)) {
    throw shapeError(`mlp has ${product(mlpLeading)} rows, but attention has ${product(leading)}`);
  }
  if (!sameShape(leading, mlpLeading)) {
    throw shapeError(`mlp has leading shape ${showShape(mlpLeading)}, but attention has ${showShape(leading)}`);
  }
  const width = (attention.shape.at(-1) as number) + (mlp.shape.at(-1) as number);
  return { out: { dtype: mlp.dtype, shape: [...leading, width] } };
}
