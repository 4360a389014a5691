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
  oneOf,
  type PlannedCall,
  shapeError,
  type TensorSpec,
} from "@warpfuse/core/kit";
import { checkWeight, type ExpertWeight } from "./ExpertWeight.ts";
import { expectExpertCount } from "./limits.ts";

/** `uint8` is two four-bit codes, as `quantizeW4` and `packW4` of `@warpfuse/w4a16-gemm` pack them. */
export type ExpertDType = "bfloat16" | "float8_e4m3fn" | "uint8";

export type ExpertScaleDType = FloatDType | "float8_e4m3fn" | "float8_e8m0fnu";

export interface MoeExpertsInputs {
  /** `[T, H]` */
  readonly x: Tensor<"bfloat16">;
  /** `[T, topK]`: each token's experts. A negative id is padding, and adds nothing. */
  readonly ids: Tensor<"int32" | "int64">;
  /** `[T, topK]` */
  readonly weights: Tensor<FloatDType>;
  /** `[E, 2I, H]`: each expert's gate rows, then its up rows. */
  readonly gateUp: Tensor<ExpertDType>;
  /** `[E, H, I]` */
  readonly down: Tensor<ExpertDType>;
  /** For `[E, N, K]` in FP8: `[E, ceil(N / 128), K / 128]` or `[E, N, 1]`. In four bits: `[E, N, ceil(K / group)]`. */
  readonly gateUpScale?: Tensor<ExpertScaleDType>;
  readonly downScale?: Tensor<ExpertScaleDType>;
  /** For INT4, of the scales' shape: the code that stands for zero. Default: 8. */
  readonly gateUpZeros?: Tensor<"uint8">;
  readonly downZeros?: Tensor<"uint8">;
  /** For four bits, `[E, N]`: a further factor for each row, such as NVFP4's global scale. */
  readonly gateUpRowScale?: Tensor<"float32">;
  readonly downRowScale?: Tensor<"float32">;
  /** `[T, H]`: the results of a shared expert that ran apart. The id E chooses it. */
  readonly shared?: Tensor<"bfloat16">;
}

export interface MoeExpertsOptions extends CommonOptions<Tensor<"bfloat16">, typeof knobs> {
  /**
   * Keeps the activations in BF16. Otherwise Hopper rounds those of many tokens to FP8 where both weights are FP8 in
   * blocks, as such checkpoints ask for. Default: false.
   */
  readonly weightOnly?: boolean;
}

export interface MoeExperts extends OpMembers<MoeExpertsInputs, MoeExpertsOptions> {
  (inputs: MoeExpertsInputs, options?: MoeExpertsOptions): Tensor<"bfloat16">;
}

const EXPERT_DTYPES = ["bfloat16", "float8_e4m3fn", "uint8"] as const;
const SCALE_DTYPES = [...FLOATS, "float8_e4m3fn", "float8_e8m0fnu"] as const;

export const inputs = {
  x: { dtypes: ["bfloat16"] },
  ids: { dtypes: ["int32", "int64"] },
  weights: { dtypes: FLOATS },
  gateUp: { dtypes: EXPERT_DTYPES },
  down: { dtypes: EXPERT_DTYPES },
  gateUpScale: { dtypes: SCALE_DTYPES, optional: true },
  downScale: { dtypes: SCALE_DTYPES, optional: true },
  gateUpZeros: { dtypes: ["uint8"], optional: true },
  downZeros: { dtypes: ["uint8"], optional: true },
  gateUpRowScale: { dtypes: ["float32"], optional: true },
  downRowScale: { dtypes: ["float32"], optional: true },
  shared: { dtypes: ["bfloat16"], optional: true },
} as const satisfies InputRules;

export type ExpertsInputs<T> = Inputs<typeof inputs, T>;

export function weightOf<T>(inputs: ExpertsInputs<T>, name: ExpertWeight<T>["name"]): ExpertWeight<T> {
  const [scales, zeros, rowScales] = (["Scale", "Zeros", "RowScale"] as const).map((it) => inputs[`${name}${it}`]);
  return { name, codes: inputs[name], scales, zeros, rowScales };
}

export const knobs = {
  height: {
    description:
      "The most tokens that share one reading of an expert. 128 is Hopper's grouped GEMM, on FP8 activations",
    values: [1, 8, 16, 64, 128],
  },
} as const satisfies Knobs;

export const options = { weightOnly: oneOf(false, true) };

export type PlannedExperts = PlannedCall<typeof inputs, { readonly weightOnly: boolean }, typeof knobs>;

export function check(specs: ExpertsInputs<TensorSpec>): { out: TensorSpec } {
  const { x, ids, weights, shared } = specs;
  expectDims("x", x, ["T", "H"]);
  const [tokens, width] = x.shape;
  expectDims("ids", ids, [tokens, "topK"]);
  if (ids.shape[1] === 0) throw shapeError("ids must have at least one expert for each token");
  expectDims("weights", weights, ids.shape);
  expectDims("shared", shared, x.shape);
  expectDims("gateUp", specs.gateUp, ["E", "2I", "H"]);
  const [experts, rows] = specs.gateUp.shape;
  expectExpertCount("gateUp", experts);
  if (rows % 2 !== 0) throw shapeError(`gateUp must have as many gate rows as up rows, but has ${rows} in all`);
  checkWeight(weightOf(specs, "gateUp"), [experts, rows, width]);
  checkWeight(weightOf(specs, "down"), [experts, width, rows / 2]);
  return { out: { dtype: "bfloat16", shape: x.shape } };
}

/** One past the last id that chooses an expert. */
export function idLimitOf({ gateUp, shared }: ExpertsInputs<TensorSpec>): number {
  return gateUp.shape[0] + (shared ? 1 : 0);
}

export function expectIdsInRange(specs: ExpertsInputs<TensorSpec>, ids: readonly number[] | Float64Array): void {
  const limit = idLimitOf(specs);
  const at = ids.findIndex((it) => it >= limit);
  if (at >= 0) throw new WarpfuseError("ERR_INDEX", `ids[${at}] is ${ids[at]}, but must be below ${limit}`);
}
