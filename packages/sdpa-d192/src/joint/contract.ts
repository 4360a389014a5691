import { type CommonOptions, type FloatDType, type OpMembers, type Tensor, WarpfuseError } from "@warpfuse/core";
import {
  expectDims,
  expectInteger,
  expectSameDType,
  FLOATS,
  type InputRules,
  type Inputs,
  normEps,
  type OptionRules,
  oneOf,
  shapeError,
  type TensorSpec,
} from "@warpfuse/core/kit";

type HalfDType = "bfloat16" | "float16";

export interface JointAttentionInputs<D extends HalfDType = HalfDType> {
  /** `[B, Sq, H, 128]`: the queries of the tokens from `firstQuery` on. */
  readonly q: Tensor<D>;
  /** `[B, S, H, 128]` */
  readonly k: Tensor<D>;
  readonly v: Tensor<D>;
  /** `[S, 64]`: each token's angle for each pair of neighbouring columns. */
  readonly cos: Tensor<"float32">;
  readonly sin: Tensor<"float32">;
  /** `[128]`: the weights of each head's RMS norm. FP32 spares a cast. */
  readonly qNorm: Tensor<FloatDType>;
  readonly kNorm: Tensor<FloatDType>;
  /** In their place for the first `textTokens` tokens. */
  readonly textQNorm?: Tensor<FloatDType>;
  readonly textKNorm?: Tensor<FloatDType>;
}

export interface JointAttentionOptions<D extends HalfDType = HalfDType> extends CommonOptions<Tensor<D>> {
  /** `"fp8"` multiplies in 8 bits on Hopper, and changes nothing elsewhere. Default: `"float"`. */
  readonly precision?: "float" | "fp8";
  /** Needed with `textQNorm` and `textKNorm`. */
  readonly textTokens?: number;
  /** The token that `q` starts at. Default: 0. */
  readonly firstQuery?: number;
  /** Of the norms. Default: 1e-6. */
  readonly eps?: number;
}

export interface JointAttention extends OpMembers<JointAttentionInputs, JointAttentionOptions> {
  <D extends HalfDType>(inputs: JointAttentionInputs<D>, options?: JointAttentionOptions<D>): Tensor<D>;
}

export type Options = Required<Pick<JointAttentionOptions, "precision" | "firstQuery" | "eps">> &
  Pick<JointAttentionOptions, "textTokens">;

export const HEAD_SIZE = 128;
const MOST_BATCH = 2 ** 14;
const MOST_TOKENS = 2 ** 20;
const MOST_HEADS = 2 ** 10;
const [HALF, ANGLES, NORM] = [
  { dtypes: ["bfloat16", "float16"] },
  { dtypes: ["float32"] },
  { dtypes: FLOATS },
] as const;

export const rules = {
  q: HALF,
  k: HALF,
  v: HALF,
  cos: ANGLES,
  sin: ANGLES,
  qNorm: NORM,
  kNorm: NORM,
  textQNorm: { ...NORM, optional: true },
  textKNorm: { ...NORM, optional: true },
} as const satisfies InputRules;

export const options: OptionRules<Options> = {
  precision: oneOf("float", "fp8"),
  textTokens: (value, name) => (value === undefined ? undefined : expectInteger(name, value, 0)),
  firstQuery: (value = 0, name) => expectInteger(name, value, 0),
  eps: normEps,
};

export function check(
  { q, k, v, cos, sin, ...norms }: Inputs<typeof rules, TensorSpec>,
  { textTokens, firstQuery }: Options,
): { out: TensorSpec } {
  expectSameDType({ q, k, v });
  expectDims("k", k, ["B", "S", "H", HEAD_SIZE]);
  const [batch, tokens, heads] = k.shape;
  expectDims("v", v, k.shape);
  expectDims("q", q, [batch, "Sq", heads, HEAD_SIZE]);
  for (const [name, it] of Object.entries({ cos, sin })) expectDims(name, it, [tokens, HEAD_SIZE / 2]);
  for (const [name, it] of Object.entries(norms)) expectDims(name, it, [HEAD_SIZE]);
  if (batch > MOST_BATCH || tokens > MOST_TOKENS || heads > MOST_HEADS)
    throw shapeError(`k must have at most ${MOST_BATCH} batch entries, ${MOST_TOKENS} tokens and ${MOST_HEADS} heads`);
  if (firstQuery + q.shape[1] > tokens)
    throw shapeError(`${q.shape[1]} queries from token ${firstQuery} pass the last of ${tokens}`);
  if (new Set([norms.textQNorm, norms.textKNorm, textTokens].map((it) => it === undefined)).size > 1)
    throw new WarpfuseError("ERR_ARGUMENT", "textQNorm, textKNorm and textTokens go together");
  expectInteger("textTokens", textTokens ?? 0, 0, tokens);
  return { out: { dtype: q.dtype, shape: q.shape } };
}
