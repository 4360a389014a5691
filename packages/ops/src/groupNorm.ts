import { type CommonOptions, defineOp, type FloatDType, type OpMembers, type Tensor } from "@warpfuse/core";
import { ceilDiv, expectDims, expectInteger, normEps, oneOf, product, shapeError } from "@warpfuse/core/kit";
import { expectEights, FLOAT } from "./floats.ts";
import { kernels } from "./kernels.ts";
import { soleProgram } from "./soleProgram.ts";

export interface GroupNormInputs {
  /** `[..., C]`: one image, with its channels last. */
  readonly x: Tensor<"bfloat16">;
  /** `[C]` */
  readonly weight: Tensor<FloatDType>;
  readonly bias: Tensor<FloatDType>;
}

export interface GroupNormOptions extends CommonOptions<Tensor<"bfloat16">> {
  readonly groups: number;
  /** Default: 1e-6. */
  readonly eps?: number;
  readonly activation?: "none" | "silu";
}

export interface GroupNorm extends OpMembers<GroupNormInputs, GroupNormOptions> {
  (inputs: GroupNormInputs, options: GroupNormOptions): Tensor<"bfloat16">;
}

/** A block holds this many values at once. The number of blocks is no device's, so every GPU gives the same bits. */
const [MOST_CHANNELS, MOST_BLOCKS, MOST_PIXELS] = [2048, 1024, 2 ** 30];

/** Normalises each group of neighbouring channels over all pixels. */
export const groupNorm: GroupNorm = defineOp({
  name: "groupNorm",
  inputs: { x: { dtypes: ["bfloat16"] }, weight: FLOAT, bias: FLOAT },
  options: {
    groups: (value: unknown, name: string) => expectInteger(name, value, 1, MOST_CHANNELS),
    eps: normEps,
    activation: oneOf("none", "silu"),
  },
  knobs: {},
  kernels,

  check({ x, weight, bias }, { groups }) {
    expectEights("x", x);
    const channels = x.shape.at(-1) as number;
    for (const [name, it] of Object.entries({ weight, bias })) expectDims(name, it, [channels]);
    if (channels % groups !== 0) throw shapeError(`${groups} groups cannot share ${channels} channels equally`);
    if (channels > MOST_CHANNELS || product(x.shape) / channels > MOST_PIXELS) {
      throw shapeError(`x must have at most ${MOST_CHANNELS} channels and ${MOST_PIXELS} pixels`);
    }
    return { out: { dtype: x.dtype, shape: x.shape } };
  },

  plan({ inputs: { x, weight, bias }, results: { out }, options: { groups, eps, activation } }, planner) {
    const rows = planner.matrix(x);
    const [pixels, channels] = rows.shape;
    const blocks = Math.min(ceilDiv(pixels * channels, 8 * MOST_CHANNELS), MOST_BLOCKS);
    const params = {
      ...{ x: rows, out: planner.matrix(out), weight, bias, pixels, channels, blocks, eps },
      ...{ groupSize: channels / groups, hasSilu: Number(activation === "silu") },
      partials: planner.scratch("partial sums", [blocks, channels, 2], "float32"),
      factors: planner.scratch("factors", [channels, 2], "float32"),
    };
    const grids = { sum: blocks, finish: groups, normalise: blocks };
    return soleProgram(
      "pixels",
      ...Object.entries(grids).map(([name, it]) => ({ kernel: `groupNorm.${name}`, grid: [it] as const, params })),
    );
  },

  reference({ inputs, results: { out }, options: { groups, eps, activation } }) {
    const [x, weight, bias] = [inputs.x.read(), inputs.weight.read(), inputs.bias.read()];
    const channels = weight.length;
    const groupOf = new Int32Array(channels).map((_, channel) => (channel * groups) / channels);
    const count = x.length / groups;
    const means = new Float64Array(groups);
    const variances = new Float64Array(groups);
    for (let first = 0; first < x.length; first += channels)
      for (let c = 0; c < channels; c++) means[groupOf[c]] += x[first + c] / count;
    for (let first = 0; first < x.length; first += channels) {
      for (let c = 0; c < channels; c++) {
        x[first + c] -= means[groupOf[c]];
        variances[groupOf[c]] += (x[first + c] * x[first + c]) / count;
      }
    }
    const deviations = variances.map((it) => Math.sqrt(it + eps));
    const isSilu = activation === "silu";
    for (let first = 0; first < x.length; first += channels) {
      for (let c = 0; c < channels; c++) {
        const normed = (x[first + c] / deviations[groupOf[c]]) * weight[c] + bias[c];
        x[first + c] = isSilu ? normed / (1 + Math.exp(-normed)) : normed;
      }
    }
    out.write(x);
  },
});
