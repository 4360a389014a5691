// INT4, NVFP4 and MXFP4 codes with a scale for each group. All meet 16-bit activations, on one kernel.
import type { Tensor } from "@warpfuse/core";
import {
  type ActivationDType,
  type PackedW4,
  type PackW4Inputs,
  packW4,
  quantizeW4,
  w4a16Gemm,
} from "@warpfuse/w4a16-gemm";
import type { Storage } from "#checkpoint-kit";
import type { Range } from "./Range.ts";
import { CHUNK, type FourBitSettings, INT4_GROUPS } from "./storages/fourBitLayer.ts";
import { mxfp4Storage, nvfp4Storage } from "./storages/fp4.ts";
import { w4a16Storage } from "./storages/packedIntegers.ts";
import type { Matrix, WeightFormat } from "./WeightFormat.ts";

type Tensors = Matrix["tensors"];

/** One scale for a whole row is held as a vector over the rows, which every range of columns shares. */
function withScalesAs(tensors: Tensors, { group }: FourBitSettings, shape: readonly number[]): Tensors {
  if (group) return tensors;
  const { scales, zeros } = tensors;
  return { ...tensors, scales: scales.reshape(shape), ...(zeros && { zeros: zeros.reshape(shape) }) };
}

function orderOn({ device }: Tensor, { order }: FourBitSettings): Tensor<"int32"> | undefined {
  return order && device.tensor(order, [order.length], "int32");
}

function amongZeros(x: Tensor, [first, length]: Range, inputs: number): Tensor {
  const padded = x.device.zeros(x.shape.with(-1, inputs), x.dtype);
  padded.narrow(-1, first, length).copyFrom(x);
  return padded;
}

function fourBit(tag: string, storage: Storage): WeightFormat<FourBitSettings, Tensors, never> {
  return {
    tag,
    storage,
    sizedAs: "int4",

    layouts({ group, scaleDtype, hasZeros, hasGlobalScale }) {
      const covers = group ? ([1, group] as const) : ([1] as const);
      return {
        weight: { dtype: "uint8", covers: [1, 2] },
        scales: { dtype: scaleDtype, covers },
        ...(hasZeros && { zeros: { dtype: "uint8", covers } }),
        ...(hasGlobalScale && { rowScale: { dtype: "float32", covers: [1] } }),
      };
    },

    inputGroup: ({ order, group = CHUNK }) => order?.length ?? Math.max(group, CHUNK),
    takesWindow: true,
    expertRoles: ({ order }) =>
      order ? undefined : { weight: "", scales: "Scale", zeros: "Zeros", rowScale: "RowScale" },

    fromStored({ tensors, settings, shape: [outputs] }) {
      const inputs = {
        ...tensors,
        globalScale: tensors.globalScale?.cast("float32"),
        inverseGlobalScale: tensors.inverseGlobalScale?.cast("float32"),
        order: orderOn(tensors.codes, settings),
      };
      const { order: _inSettings, ...packed } = packW4(inputs as PackW4Inputs, { layout: settings.layout });
      return withScalesAs(packed, settings, [outputs]);
    },

    gemm({ tensors, settings, shape: [outputs, inputs], window, bias }, keep) {
      const order = orderOn(tensors.weight, settings);
      const all = Object.entries({ ...withScalesAs(tensors, settings, [outputs, 1]), ...(order && { order }) });
      const packed = Object.fromEntries(all.map(([role, it]) => [role, keep(it)])) as unknown as PackedW4;
      return {
        inputFormat: {},
        hasSwiglu: true,
        hasGelu: true,
        multiply(x, out, { activation, gate, residual }) {
          const floats = x.float ?? x.data;
          const a = (window ? amongZeros(floats, window, inputs) : floats) as Tensor<ActivationDType>;
          w4a16Gemm({ a, ...packed, bias, gate, residual }, { out, outDtype: out.dtype, activation });
        },
      };
    },
  };
}

/** The INT4 of GPTQ, AWQ, AutoRound and compressed-tensors. */
export const w4a16: WeightFormat<FourBitSettings, Tensors, "int4"> = {
  ...fourBit("w4a16", w4a16Storage),
  quantizer: {
    name: "int4",
    sparesSensitiveLayers: true,
    settingsFor(inputs) {
      const group = INT4_GROUPS.find((it) => inputs % it === 0);
      return group && { layout: "rows", group, scaleDtype: "bfloat16", hasZeros: false, hasGlobalScale: false };
    },
    write(weight, { tensors, settings }) {
      quantizeW4({ weight }, { group: settings.group as (typeof INT4_GROUPS)[number], out: tensors });
    },
  },
};

export const nvfp4 = fourBit("nvfp4", nvfp4Storage);

export const mxfp4 = fourBit("mxfp4", mxfp4Storage);
