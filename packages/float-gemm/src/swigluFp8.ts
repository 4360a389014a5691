import {
  type CommonOptions,
  defineOp,
  type FloatDType,
  type OpMembers,
  type Results,
  type Tensor,
} from "@warpfuse/core";
import {
  type Call,
  FLOATS,
  type HostTensor,
  type InputRules,
  type Inputs,
  type PlannedCall,
  type Planner,
  type Program,
  product,
  SCALE_BLOCK,
  shapeError,
  showShape,
  type TensorSpec,
  writeFp8Rows,
} from "@warpfuse/core/kit";
import { type HostGemm, plainGemm, simdGemm } from "#cpu-kit";
import { describeGemm, isStreamed, planTiles } from "#gemm-kit";
import { check as checkProduct, FP8, hasBlockScales } from "./contract.ts";
import { gemmValues } from "./gemmValues.ts";
import { planHopper } from "./hopperPlan.ts";
import { kernels } from "./kernels.ts";
import { planPortable } from "./portablePlan.ts";
import { type QuantizedFp8, quantizedSpecs, runsLaunch } from "./quantizeFp8.ts";

/** `floatGemm`'s, with block scales. */
export interface SwigluFp8Inputs {
  /** `[..., K]` */
  readonly a: Tensor<"float8_e4m3fn">;
  /** `[N, K]`: the gate's rows, then up's. */
  readonly weight: Tensor<"float8_e4m3fn">;
  /** `[..., K / 128]` */
  readonly aScale: Tensor<"float32">;
  /** `[N / 128, K / 128]` */
  readonly weightScale: Tensor<FloatDType>;
  /** `[N]` */
  readonly bias?: Tensor<FloatDType>;
}

export type SwigluFp8Options = CommonOptions<Partial<QuantizedFp8>, Record<never, never>>;

export interface SwigluFp8 extends OpMembers<SwigluFp8Inputs, SwigluFp8Options> {
  (inputs: SwigluFp8Inputs, options?: SwigluFp8Options): Results<QuantizedFp8>;
}

const rules = {
  a: { dtypes: [FP8] },
  weight: { dtypes: [FP8] },
  aScale: { dtypes: ["float32"] },
  weightScale: { dtypes: FLOATS },
  bias: { dtypes: FLOATS, optional: true },
} as const satisfies InputRules;

const UNUSED = { gate: undefined, residual: undefined };

function check(given: Inputs<typeof rules, TensorSpec>): Record<string, TensorSpec> {
  const inputs = { ...given, ...UNUSED };
  if (!hasBlockScales(inputs)) {
    throw shapeError(`aScale must have shape [..., K / ${SCALE_BLOCK}], but has ${showShape(given.aScale.shape)}`);
  }
  return quantizedSpecs(checkProduct(inputs, { activation: "swiglu", outDtype: "float32" }).out.shape, SCALE_BLOCK);
}

function plan({ inputs, results }: PlannedCall<typeof rules, object, Record<never, never>>, planner: Planner): Program {
  const { a, weight, aScale, weightScale, bias } = inputs;
  const rows = product(a.shape.slice(0, -1));
  const isHopper = planner.isHopper && weight.shape[1] > 0;
  const isFused = isHopper && !isStreamed({ rows, weightRows: inputs.weight.shape[0] }, {});
  const out = isFused ? results.data : planner.scratch("floats", results.data.shape, "float32");
  const weights = [{ weight: planner.matrix(weight), bias }];
  const blockScales = { a: aScale, weights: weightScale };
  const gemm = describeGemm({ a, weights, blockScales, out, activation: "swiglu" }, planner);
  if (isFused) {
    const outScales = planner.require(results.scale, "evenly spaced rows", (it) => it.asMatrix());
    return { ...planTiles(gemm, { kernel: "hopper.codes", tiles: ["128x256"], outScales }, {}, planner), config: {} };
  }
  const { name, reason, launches } = isHopper ? planHopper(gemm, {}, planner) : planPortable(gemm, planner);
  return { name, reason, config: {}, launches: [...launches, runsLaunch(out, results, planner)] };
}

function computeOnHost({ inputs, results }: Call<typeof rules, object, HostTensor>, gemm: HostGemm): void {
  writeFp8Rows(new Float64Array(gemmValues({ ...inputs, ...UNUSED }, "swiglu", gemm)), results, SCALE_BLOCK);
}

/** A block-scaled product with SwiGLU, whose FP32 results are quantised in blocks for the next product. */
export const swigluFp8: SwigluFp8 = defineOp({
  name: "swigluFp8",
  inputs: rules,
  options: {},
  knobs: {},
  kernels,
  check,
  plan,
  reference: (call) => computeOnHost(call, plainGemm),
  vectorised: (call) => computeOnHost(call, simdGemm),
});
