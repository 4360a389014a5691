import { type CommonOptions, defineOp, type FloatDType, type OpMembers, type Tensor } from "@warpfuse/core";
import { ceilDiv, expectDims, normEps, oneOf, product, shapeError } from "@warpfuse/core/kit";
import { expectEights, FLOAT } from "./floats.ts";
import { kernels } from "./kernels.ts";
import { type NormOptions, normaliseRuns } from "./norms.ts";
import { soleProgram } from "./soleProgram.ts";

export interface PixelNormInputs {
  /** `[..., C]`: an image, with its channels last. */
  readonly x: Tensor<"bfloat16">;
  /** `[C]` */
  readonly weight: Tensor<FloatDType>;
}

export interface PixelNormOptions extends CommonOptions<Tensor<"bfloat16">>, NormOptions {
  readonly activation?: "none" | "silu";
}

export interface PixelNorm extends OpMembers<PixelNormInputs, PixelNormOptions> {
  (inputs: PixelNormInputs, options?: PixelNormOptions): Tensor<"bfloat16">;
}

/** As in native/pixel_norm.cu. */
const THREADS = 256;
const CHANNELS_PER_LANE = 40;

const MOST_CHANNELS = 32 * CHANNELS_PER_LANE;
const MOST_PIXELS = 2 ** 30;

/** `x / rms(x) * weight` over each pixel's channels, and then the activation. */
export const pixelNorm: PixelNorm = defineOp({
  name: "pixelNorm",
  inputs: { x: { dtypes: ["bfloat16"] }, weight: FLOAT },
  options: { eps: normEps, activation: oneOf("none", "silu") },
  knobs: {},
  kernels,

  check({ x, weight }) {
    expectEights("x", x);
    const channels = x.shape.at(-1) as number;
    expectDims("weight", weight, [channels]);
    if (channels > MOST_CHANNELS || product(x.shape) / channels > MOST_PIXELS)
      throw shapeError(`x must have at most ${MOST_CHANNELS} channels and ${MOST_PIXELS} pixels`);
    return { out: { dtype: x.dtype, shape: x.shape } };
  },

  plan({ inputs, results: { out }, options: { eps, activation } }, planner) {
    const x = planner.matrix(inputs.x);
    const [pixels, channels] = x.shape;
    const laneBits = Math.ceil(Math.log2(ceilDiv(channels, CHANNELS_PER_LANE)));
    const weight = planner.alignedRows(inputs.weight);
    const hasSilu = Number(activation === "silu");
    const params = { x, out: planner.matrix(out), weight, pixels, channels, laneBits, hasSilu, eps };
    return soleProgram("pixels", { kernel: "pixelNorm", grid: [ceilDiv(pixels, THREADS >> laneBits)], params });
  },

  reference({ inputs: { x, weight }, results: { out }, options: { eps, activation } }) {
    const normed = normaliseRuns(x.read(), weight.read(), eps);
    if (activation === "silu") for (let i = 0; i < normed.length; i++) normed[i] /= 1 + Math.exp(-normed[i]);
    out.write(normed);
  },
});
