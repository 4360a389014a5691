import type { FloatDType, Tensor } from "@warpfuse/core";
import { floatGemm } from "@warpfuse/float-gemm";
import type { HalfDType } from "@warpfuse/ops";
import { floatStorage } from "#checkpoint-kit";
import { mergedFloats } from "./lowRank.ts";
import type { Matrix, WeightFormat } from "./WeightFormat.ts";

type Settings = { readonly dtype: FloatDType };
type Tensors = { readonly weight: Tensor<FloatDType> };

/** Floats. FP32 is only ever on its way to 16 bits or to codes. */
export const float: WeightFormat<Settings, Tensors, never> = {
  tag: "float",
  storage: floatStorage,
  layouts: ({ dtype }) => ({ weight: { dtype, covers: [1, 1] } }),
  fromGiven: ({ weight, weightScale }) => (weightScale ? undefined : floatMatrix(weight as Tensor<FloatDType>)),
  expertRoles: () => ({ weight: "" }),

  gemm({ tensors, bias }, keep) {
    const weight = keep(tensors.weight as Tensor<HalfDType>);
    return {
      inputFormat: {},
      hasSwiglu: true,
      hasGelu: true,
      ...(!bias && { plainWeight: weight }),
      multiply(x, out, { activation, gate, residual }) {
        const a = x.float ?? (x.data as Tensor<HalfDType>);
        floatGemm({ a, weight, bias, gate, residual }, { out, outDtype: out.dtype, activation });
      },
      merged: (update) => ({ ...floatMatrix(mergedFloats(weight, update)), bias }),
    };
  },
};

export function floatMatrix(weight: Tensor<FloatDType>): Matrix<Settings, Tensors> {
  return { format: float, settings: { dtype: weight.dtype }, shape: weight.shape, tensors: { weight } };
}
