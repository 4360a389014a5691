import type { FloatDType, Tensor } from "@warpfuse/core";
import { ceilDiv, SCALE_BLOCK, sameShape } from "@warpfuse/core/kit";
import { floatGemm, quantizeFp8, quantizeFp8Weight, type SwigluFp8Inputs, swigluFp8 } from "@warpfuse/float-gemm";
import { type Fp8Settings, fp8Storage } from "#checkpoint-kit";
import { mergedCodes } from "./lowRank.ts";
import { rowScales } from "./rowScales.ts";
import type { Activations, LowRank, Matrix, WeightFormat } from "./WeightFormat.ts";

type Codes = Tensor<"float8_e4m3fn">;
type Tensors = { readonly weight: Codes; readonly weightScale: Tensor<"float32"> };

const blockOf = ({ hasBlocks }: Fp8Settings): typeof SCALE_BLOCK | undefined => (hasBlocks ? SCALE_BLOCK : undefined);

function withScales(weight: Tensor, scale: Tensor, { hasBlocks }: Fp8Settings): Tensors {
  return {
    weight: weight as Codes,
    weightScale: hasBlocks ? scale.cast("float32") : rowScales(scale, weight.shape[0]),
  };
}

/** E4M3 codes, with a scale for each row or for each block of 128 x 128. */
export const fp8: WeightFormat<Fp8Settings, Tensors, "fp8"> = {
  tag: "fp8",
  storage: fp8Storage,

  layouts: ({ hasBlocks }) => ({
    weight: { dtype: "float8_e4m3fn", covers: [1, 1], isAligned: true },
    weightScale: { dtype: "float32", covers: hasBlocks ? [SCALE_BLOCK, SCALE_BLOCK] : [1] },
  }),

  expertRoles: () => ({ weight: "", weightScale: "Scale" }),

  // A plain cast has no scale.
  fromStored: ({ tensors: { weight, weightScale }, settings }) =>
    withScales(weight, weightScale ?? weight.device.tensor([1], [1], "float32"), settings),

  fromGiven({ weight, weightScale, weightOnly = false }) {
    if (weight.dtype !== "float8_e4m3fn" || !weightScale) return undefined;
    const [rows, columns] = weight.shape;
    // Where row scales of `[N, 1]` have this shape too, there is one row, and both readings mean the same.
    const hasBlocks = sameShape(weightScale.shape, [ceilDiv(rows, SCALE_BLOCK), columns / SCALE_BLOCK]);
    const settings = { hasBlocks, weightOnly };
    return { settings, shape: weight.shape, tensors: withScales(weight, weightScale, settings) };
  },

  quantizer: {
    name: "fp8",
    sparesSensitiveLayers: true,
    settingsFor: (inputs, { fp8Scales }) => ({
      hasBlocks: fp8Scales !== "rows" && inputs % SCALE_BLOCK === 0,
      weightOnly: false,
    }),
    write(floats, { tensors, settings }) {
      const { weight, weightScale } = quantizeFp8Weight(floats, { block: blockOf(settings) });
      tensors.weight.copyFrom(weight);
      tensors.weightScale.copyFrom(weightScale);
    },
  },

  gemm(matrix, keep) {
    const { tensors, settings, bias } = matrix;
    const [outputs] = matrix.shape;
    const { hasBlocks, weightOnly } = settings;
    const block = blockOf(settings);
    const weight = keep(tensors.weight);
    const weightScale = keep(tensors.weightScale);
    function operandOf(x: Activations): Activations {
      if (weightOnly) return { data: x.float ?? x.data };
      return x.scale ? x : quantizeFp8({ x: x.data as Tensor<FloatDType> }, { block });
    }
    function inputsFor(x: Activations): SwigluFp8Inputs {
      const { data, scale } = operandOf(x);
      return { a: data as Codes, aScale: scale as Tensor<"float32">, weight, weightScale, bias };
    }
    const merged = (update: LowRank): Matrix => ({
      ...matrix,
      tensors: { ...mergedCodes({ weight, weightScale }, update, quantizeFp8, 448) },
    });
    const hasSwiglu = outputs % (2 * (block ?? 1)) === 0;
    return {
      inputFormat: weightOnly ? {} : { quantize: "fp8", block },
      hasSwiglu,
      hasGelu: true,
      multiply(x, out, { activation, gate, residual }) {
        floatGemm({ ...inputsFor(x), gate, residual }, { out, outDtype: out.dtype, activation });
      },
      swigluFp8: hasSwiglu && hasBlocks && !weightOnly ? (x) => swigluFp8(inputsFor(x)) : undefined,
      merged: hasBlocks ? undefined : merged,
    };
  },
};
