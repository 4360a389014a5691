import { defineOp, type FloatDType, type Results, type Tensor } from "@warpfuse/core";
import {
  ceilDiv,
  encodeFp8,
  expectArguments,
  expectDims,
  expectKeys,
  expectTensor,
  FLOATS,
  SCALE_BLOCK,
} from "@warpfuse/core/kit";
import { FP8 } from "./contract.ts";
import { kernels } from "./kernels.ts";
import { blockRule, blocksAlong, type QuantizedFp8, quantizeFp8 } from "./quantizeFp8.ts";

export interface Fp8Weight {
  /** `[N, K]` */
  readonly weight: Tensor<"float8_e4m3fn">;
  /** `[N]`, or `[ceil(N / 128), K / 128]` with `block`. */
  readonly weightScale: Tensor<"float32">;
}

export interface QuantizeFp8WeightOptions {
  /** A scale for each 128 x 128 block, where K is a multiple of 128. Default: one for each row. */
  readonly block?: 128;
}

const quantizeSquares: (inputs: { weight: Tensor<FloatDType> }) => Results<QuantizedFp8> = defineOp({
  name: "quantizeFp8Weight",
  inputs: { weight: { dtypes: FLOATS } },
  options: {},
  knobs: {},
  kernels,
  check: ({ weight: { shape } }) => ({
    data: { dtype: FP8, shape },
    scale: { dtype: "float32", shape: [ceilDiv(shape[0], SCALE_BLOCK), blocksAlong(shape[1])] },
  }),

  plan({ inputs: { weight }, results: { data, scale } }, planner) {
    const [down, across] = scale.shape;
    const params = { x: planner.matrix(weight), data: planner.matrix(data), scale, rows: weight.shape[0], across };
    return {
      name: "squares",
      reason: "a block's registers hold the 128 x 128 values that share a scale",
      config: {},
      launches: [{ kernel: `quantize-squares.${weight.dtype}`, grid: [down * across], params }],
    };
  },

  reference({ inputs: { weight }, results: { data, scale } }) {
    const [rows] = weight.shape;
    const [down, across] = scale.shape;
    const scales = new Float32Array(down * across).map((_, i) => {
      const top = Math.floor(i / across) * SCALE_BLOCK;
      const left = (i % across) * SCALE_BLOCK;
      const [from, to] = [weight, data].map((it) =>
        it.narrow(0, top, Math.min(SCALE_BLOCK, rows - top)).narrow(1, left, SCALE_BLOCK),
      );
      const values = from.read();
      const codes = new Uint8Array(values.length);
      const step = encodeFp8(values, codes);
      to.writeBytes(codes);
      return step;
    });
    scale.write(scales);
  },
});

/** A float weight `[N, K]` in the form that `floatGemm` takes, rounded as by `quantizeFp8`. */
export function quantizeFp8Weight(weight: Tensor<FloatDType>, options: QuantizeFp8WeightOptions = {}): Fp8Weight {
  expectArguments("quantizeFp8Weight", arguments, 2);
  expectTensor("weight", weight);
  expectDims("weight", weight, ["N", "K"]);
  expectKeys("options", options, ["block"]);
  const { data, scale } = blockRule(options.block, "block") ? quantizeSquares({ weight }) : quantizeFp8({ x: weight });
  return { weight: data, weightScale: scale };
}
