import { type CommonOptions, type FloatDType, type OpMembers, type Tensor, WarpfuseError } from "@warpfuse/core";
import {
  ceilDiv,
  expectDims,
  expectSameDType,
  FLOATS,
  type InputRules,
  type Inputs,
  SCALE_BLOCK,
  sameShape,
  shapeError,
  showShape,
  type TensorSpec,
} from "@warpfuse/core/kit";
import { checkGateAndResidual, type EpilogueOptions, epilogueOptions, isByRows } from "#gemm-kit";
import type { knobs } from "./knobs.ts";

export const FP8 = "float8_e4m3fn";
const OPERANDS = ["bfloat16", "float16", FP8] as const;

export type OperandDType = (typeof OPERANDS)[number];

export interface FloatGemmInputs<A extends OperandDType = OperandDType> {
  /** `[..., K]` */
  readonly a: Tensor<A>;
  /** `[N, K]`, of `a`'s dtype or FP8. With SwiGLU: the gate's rows, then up's. */
  readonly weight: Tensor<OperandDType>;
  /** For FP8 `a`. By rows: `[...]`. By blocks: `[..., K / 128]`. */
  readonly aScale?: Tensor<"float32">;
  /** For an FP8 `weight`. By rows: `[N]`, `[N, 1]` or one value. By blocks: `[ceil(N / 128), K / 128]`. */
  readonly weightScale?: Tensor<FloatDType>;
  /** `[N]` */
  readonly bias?: Tensor<FloatDType>;
  /** `[N]`. Only without an activation. */
  readonly gate?: Tensor<FloatDType>;
  /** Of the result's shape and dtype, and `out` may be this tensor. Only without an activation. */
  readonly residual?: Tensor<FloatDType>;
}

export interface FloatGemmOptions<D extends FloatDType = FloatDType>
  extends CommonOptions<Tensor<NoInfer<D>>, typeof knobs> {
  /** Default: `a`'s dtype, and `"bfloat16"` for FP8. */
  readonly outDtype?: D;
  /** `"gelu"` is the tanh form, and `"swiglu"` gives `silu(gate) * up`. Default: `"none"`. */
  readonly activation?: "none" | "swiglu" | "gelu";
}

export interface FloatGemm extends OpMembers<FloatGemmInputs, FloatGemmOptions> {
  <A extends OperandDType, D extends FloatDType = A extends "float16" ? "float16" : "bfloat16">(
    inputs: FloatGemmInputs<A>,
    options?: FloatGemmOptions<D>,
  ): Tensor<D>;
}

export type Options = EpilogueOptions;

export const inputs = {
  a: { dtypes: OPERANDS },
  weight: { dtypes: OPERANDS },
  aScale: { dtypes: ["float32"], optional: true },
  weightScale: { dtypes: FLOATS, optional: true },
  bias: { dtypes: FLOATS, optional: true },
  gate: { dtypes: FLOATS, optional: true },
  residual: { dtypes: FLOATS, optional: true },
} as const satisfies InputRules;

export const options = epilogueOptions;

type Specs = Inputs<typeof inputs, TensorSpec>;

/** Whether a call's scales belong to blocks. A `weightScale` that could be read both ways means the same in both. */
export function hasBlockScales({ a, weight, aScale, weightScale }: Specs): boolean {
  if (aScale) return aScale.shape.length === a.shape.length;
  return weightScale !== undefined && !isByRows(weightScale, weight.shape[0]);
}

function expectScaleForFp8(name: string, { dtype }: TensorSpec, scale: TensorSpec | undefined): void {
  if ((dtype === FP8) === (scale !== undefined)) return;
  throw new WarpfuseError("ERR_ARGUMENT", `${name} is ${dtype}, so it ${scale ? "takes no" : "needs"} ${name}Scale`);
}

function checkScales(specs: Specs, { activation }: Options): void {
  const { a, weight, aScale, weightScale } = specs;
  expectScaleForFp8("a", a, aScale);
  expectScaleForFp8("weight", weight, weightScale);
  if (!weightScale) return;
  const leading = a.shape.slice(0, -1);
  const [rows, depth] = weight.shape;
  const inBlocks = hasBlockScales(specs);
  const blocks = [ceilDiv(rows, SCALE_BLOCK), ceilDiv(depth, SCALE_BLOCK)];
  expectDims("aScale", aScale, inBlocks ? [...leading, blocks[1]] : leading);
  if (!(inBlocks ? sameShape(weightScale.shape, blocks) : isByRows(weightScale, rows))) {
    const byRows = `[${rows}], [${rows}, 1] or one value`;
    const byBlocks = showShape(blocks);
    const expected = aScale
      ? `${inBlocks ? byBlocks : byRows}, since aScale goes by ${inBlocks ? "blocks" : "rows"}`
      : `${byBlocks}, ${byRows}`;
    throw shapeError(`weightScale must have shape ${expected}, but has ${showShape(weightScale.shape)}`);
  }
  if (inBlocks && depth % SCALE_BLOCK !== 0) {
    throw shapeError(`with block scales, K must be a multiple of ${SCALE_BLOCK}, but is ${depth}`);
  }
  if (inBlocks && activation === "swiglu" && rows % (2 * SCALE_BLOCK) !== 0) {
    throw shapeError(`with block scales and SwiGLU, N must be a multiple of ${2 * SCALE_BLOCK}, but is ${rows}`);
  }
}

export function check(specs: Specs, options: Options): { out: TensorSpec } {
  const { a, weight, bias } = specs;
  const { activation, outDtype = a.dtype === FP8 ? "bfloat16" : a.dtype } = options;
  if (a.shape.length === 0) throw shapeError("a must have shape [..., K], but is a scalar");
  expectDims("weight", weight, ["N", a.shape.at(-1) as number]);
  if (weight.dtype !== FP8) expectSameDType({ a, weight });
  checkScales(specs, options);
  const [rows] = weight.shape;
  if (activation === "swiglu" && rows % 2 !== 0) {
    throw shapeError(`with SwiGLU, weight must have as many gate rows as up rows, but has ${rows}`);
  }
  const out = { dtype: outDtype, shape: a.shape.with(-1, activation === "swiglu" ? rows / 2 : rows) };
  expectDims("bias", bias, [rows]);
  checkGateAndResidual(specs, out, activation);
  return { out };
}
