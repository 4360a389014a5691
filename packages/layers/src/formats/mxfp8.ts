import { scope, type Tensor } from "@warpfuse/core";
import { ceilDiv } from "@warpfuse/core/kit";
import { dequantizeMxfp8 } from "@warpfuse/swiglu-mxfp8";
import {
  expectCodes,
  INPUT_SCALES,
  type LayerTensors,
  refuseOtherTensors,
  type Storage,
  weightDtypeOf,
} from "#checkpoint-kit";
import { float } from "./float.ts";
import { declaresFloats } from "./storages/declarations.ts";
import { E8M0, expectHeader, scaleDtypeOf } from "./storages/headers.ts";

const BLOCK = 32;

/** Rows pass through FP32 this many at a time, so that a large `lm_head` needs little room. */
const BAND_ROWS = 4096;

const storage: Storage = {
  claims: (layer, description) => !description && weightDtypeOf(layer) === "float8_e4m3fn" && hasScalesAlongRows(layer),

  read(layer) {
    refuseOtherTensors(layer, ["weight", "weight_scale", ...INPUT_SCALES]);
    const [outputs, inputs] = expectCodes(layer, ["float8_e4m3fn"], undefined);
    expectHeader(layer, "weight_scale", E8M0, [outputs, ceilDiv(inputs, BLOCK)]);
    const tensors = { weight: "weight", scales: "weight_scale" };
    return { weightFormat: "mxfp8", shape: [outputs, inputs], tensors, dtype: "bfloat16" };
  },

  isDeclaredBy: (scheme) =>
    declaresFloats(scheme, { bits: 8, group: BLOCK, format: "mxfp8-quantized", algorithms: ["MXFP8"] }),
};

/** Plain FP8 may have E8M0 scales too, but never several for one row. */
function hasScalesAlongRows(layer: LayerTensors): boolean {
  if (!E8M0.includes(scaleDtypeOf(layer))) return false;
  const { dtype, shape } = layer.headerOf("weight_scale");
  return dtype === "uint8" || (shape[0] === layer.headerOf("weight").shape[0] && shape[1] > 1);
}

/** E4M3 codes with a power of two for each 32. BF16 holds every such weight exactly, and they load as that. */
export const mxfp8: typeof float = {
  tag: "mxfp8",
  storage,
  layouts: float.layouts,
  expertRoles: float.expertRoles,
  gemm: float.gemm,

  fromStored({ tensors, shape }) {
    const weight = tensors.weight.device.empty(shape, "bfloat16");
    for (let first = 0; first < shape[0]; first += BAND_ROWS) {
      const bandOf = (whole: Tensor): Tensor => whole.narrow(0, first, Math.min(BAND_ROWS, shape[0] - first));
      scope(() => {
        const data = bandOf(tensors.weight) as Tensor<"float8_e4m3fn">;
        const scales = bandOf(tensors.scales).view("float8_e8m0fnu");
        bandOf(weight).copyFrom(dequantizeMxfp8({ data, scales }));
      });
    }
    return { weight };
  },
};
