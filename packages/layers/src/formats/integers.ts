// INT8 and packed INT4 codes with a scale for each row. Both meet INT8 activations, on one kernel.
import { type FloatDType, type Tensor, WarpfuseError } from "@warpfuse/core";
import { rotateRule, shapeError, show } from "@warpfuse/core/kit";
import { int8Gemm, quantizeInt8 } from "@warpfuse/int8-gemm-bias";
import { type IntegerSettings, int4Storage, int8Storage, type Storage } from "#checkpoint-kit";
import { mergedCodes, rotated } from "./lowRank.ts";
import { rowScales } from "./rowScales.ts";
import type { LowRank, Matrix, WeightFormat } from "./WeightFormat.ts";

type Tensors = { readonly weight: Tensor<"int8">; readonly weightScale: Tensor<"float32"> };

function withScales(weight: Tensor, scale: Tensor): Tensors {
  const codes = weight.dtype === "int8" ? (weight as Tensor<"int8">) : weight.view("int8");
  return { weight: codes, weightScale: rowScales(scale, weight.shape[0]) };
}

function integers(tag: "int8" | "int4", storage: Storage): WeightFormat<IntegerSettings, Tensors, never> {
  const codesPerByte = tag === "int4" ? 2 : 1;
  return {
    tag,
    storage,

    layouts: () => ({
      weight: { dtype: "int8", covers: [1, codesPerByte], isAligned: true },
      weightScale: { dtype: "float32", covers: [1] },
    }),

    inputGroup: ({ rotate }) => rotate,
    fromStored: ({ tensors }) => withScales(tensors.weight, tensors.weightScale),

    fromGiven({ weight, weightScale, weightFormat = "int8", rotate }) {
      if (weightFormat !== tag || !weight.dtype.endsWith("int8") || !weightScale) return undefined;
      if (weight.dtype === "uint8" && tag === "int8")
        throw new WarpfuseError("ERR_DTYPE", "weight must be int8, or uint8 if it is packed INT4, but is uint8");
      const [rows, bytes] = weight.shape;
      const settings = { rotate: rotateRule(rotate, "rotate") };
      return { settings, shape: [rows, bytes * codesPerByte], tensors: withScales(weight, weightScale) };
    },

    gemm(matrix, keep) {
      const { tensors, bias, name } = matrix;
      const { rotate } = matrix.settings;
      const [, inputs] = matrix.shape;
      if (rotate && inputs % rotate !== 0) {
        const subject = name === undefined ? "weight" : show(name);
        throw shapeError(`${subject} has ${inputs} columns, which its rotation of ${rotate} does not divide`);
      }
      const weight = keep(tensors.weight);
      const weightScale = keep(tensors.weightScale);
      const merged = ({ up, down }: LowRank): Matrix => ({
        ...matrix,
        tensors: { ...mergedCodes({ weight, weightScale }, { up, down: rotated(down, rotate) }, quantizeInt8, 127) },
      });
      return {
        inputFormat: { quantize: "int8", rotate },
        hasSwiglu: true,
        hasGelu: false,
        multiply(x, out, { activation, gate, residual }) {
          const { data, scale } = x.scale ? x : quantizeInt8({ x: x.data as Tensor<FloatDType> }, { rotate });
          int8Gemm(
            {
              a: data as Tensor<"int8">,
              aScale: scale as Tensor<"float32">,
              weight,
              weightScale,
              bias,
              gate,
              residual,
            },
            { out, outDtype: out.dtype, activation: activation as "swiglu" | undefined, weightFormat: tag },
          );
        },
        merged: tag === "int8" ? merged : undefined,
      };
    },
  };
}

export const int8: WeightFormat<IntegerSettings, Tensors, "int8"> = {
  ...integers("int8", int8Storage),
  quantizer: {
    name: "int8",
    sparesSensitiveLayers: false,
    settingsFor: (inputs, { rotateGroups }) => ({ rotate: rotateGroups.find((group) => inputs % group === 0) }),
    write(x, { tensors, settings: { rotate } }) {
      quantizeInt8({ x }, { rotate, out: { data: tensors.weight, scale: tensors.weightScale } });
    },
  },
};

/** ComfyUI's ConvRot INT4, which only a checkpoint or a caller supplies. */
export const int4 = integers("int4", int4Storage);
