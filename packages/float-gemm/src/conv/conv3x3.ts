import { type CommonOptions, defineOp, type FloatDType, type OpMembers, type Tensor } from "@warpfuse/core";
import { expectDims, FLOATS, oneOf, shapeError } from "@warpfuse/core/kit";
import { plainGemm, simdGemm } from "#cpu-kit";
import { kernels } from "../kernels.ts";
import { convolveOnHost } from "./convolveOnHost.ts";
import { GEOMETRY, planConv } from "./planConv.ts";

type Half = Tensor<"bfloat16">;

export interface Conv3x3Inputs {
  /** `[H, W, C]`, with C a multiple of 8. */
  readonly x: Half;
  /** `[N, 3, 3, C]` */
  readonly weight: Half;
  /** `[N]` */
  readonly bias?: Tensor<FloatDType> | undefined;
  /** Of the result's shape. */
  readonly residual?: Half | undefined;
}

export interface Conv3x3Options extends CommonOptions<Half> {
  /** `"up"` first repeats each pixel 2 x 2. `"down"` has a stride of 2, and zeros only right and below. */
  readonly resample?: "none" | "up" | "down" | undefined;
}

export interface Conv3x3 extends OpMembers<Conv3x3Inputs, Conv3x3Options> {
  (inputs: Conv3x3Inputs, options?: Conv3x3Options): Half;
}

const HALF = { dtypes: ["bfloat16"] } as const;
const MOST_PIXELS = 2 ** 30;

/** `residual + conv(x) + bias` on an image with its channels last, with FP32 sums. */
export const conv3x3: Conv3x3 = defineOp({
  name: "conv3x3",
  inputs: { x: HALF, weight: HALF, bias: { dtypes: FLOATS, optional: true }, residual: { ...HALF, optional: true } },
  options: { resample: oneOf<keyof typeof GEOMETRY>("none", "up", "down") },
  knobs: {},
  kernels,

  check({ x, weight, bias, residual }, { resample }) {
    expectDims("x", x, ["H", "W", "C"]);
    const { stride, doubles } = GEOMETRY[resample];
    const channels = x.shape[2];
    if (channels === 0 || channels % 8 !== 0)
      throw shapeError(`x must have a positive multiple of 8 channels, but has ${channels}`);
    expectDims("weight", weight, ["N", 3, 3, channels]);
    expectDims("bias", bias, [weight.shape[0]]);
    const shape = [...x.shape.slice(0, 2).map((it) => Math.floor((it * 2 ** doubles) / stride)), weight.shape[0]];
    if (shape[0] * shape[1] > MOST_PIXELS) throw shapeError(`the result must have at most ${MOST_PIXELS} pixels`);
    expectDims("residual", residual, shape);
    return { out: { dtype: "bfloat16", shape } };
  },

  plan: ({ inputs, results: { out }, options: { resample } }, planner) =>
    planConv({ ...inputs, out }, resample, planner),

  reference: (call) => convolveOnHost(call, plainGemm),
  vectorised: (call) => convolveOnHost(call, simdGemm),
});
