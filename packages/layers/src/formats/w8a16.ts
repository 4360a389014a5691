// Symmetric INT8 in groups, which four-bit checkpoints keep for their sensitive layers. It runs on the four-bit kernel:
// a code is `low + 16 * high`, so the weight is `(low + 16 * (high - 8)) * scale`, which is the sum of two products.
import type { Tensor } from "@warpfuse/core";
import { type PackW4Inputs, packW4 } from "@warpfuse/w4a16-gemm";
import { w4a16 } from "./fourBit.ts";
import type { FourBitSettings } from "./storages/fourBitLayer.ts";
import { w8a16Storage } from "./storages/packedIntegers.ts";
import type { WeightFormat } from "./WeightFormat.ts";

type Tensors = Readonly<Record<"low" | "high" | "scales", Tensor>>;

/** Read as four-bit codes, a row is twice as long. This order puts all its low halves first. */
function lowHalvesFirst(inputs: number, order: Int32Array | undefined): Int32Array {
  return new Int32Array(2 * inputs).map((_, i) => 2 * (order?.[i % inputs] ?? i % inputs) + Math.floor(i / inputs));
}

export const w8a16: WeightFormat<FourBitSettings, Tensors, never> = {
  tag: "w8a16",
  storage: w8a16Storage,
  sizedAs: "int8",
  inputGroup: w4a16.inputGroup,
  takesWindow: true,

  layouts(settings) {
    const { weight, scales } = w4a16.layouts(settings);
    return { low: weight, high: weight, scales };
  },

  fromStored({ tensors: { codes, scales }, settings: { layout, order, group, scaleDtype }, shape: [outputs, inputs] }) {
    const byRows = layout === "rows" ? scales : scales.permute(1, 0);
    // One scale for each row suits any width, and only the codes are wanted here.
    const stored = {
      codes,
      scales: scales.narrow(layout === "rows" ? 1 : 0, 0, 1),
      order: codes.device.tensor(lowHalvesFirst(inputs, order), [2 * inputs], "int32"),
    };
    const { weight } = packW4(stored as PackW4Inputs, { layout });
    return {
      low: weight.narrow(1, 0, inputs / 2),
      high: weight.narrow(1, inputs / 2, inputs / 2),
      scales: group ? byRows.cast(scaleDtype) : byRows.cast(scaleDtype).reshape([outputs]),
    };
  },

  gemm(matrix, keep) {
    const { low, high, scales } = matrix.tensors;
    const zeros = scales.device.zeros(scales.shape, "uint8");
    const rowScale = scales.device.empty([matrix.shape[0]], "float32").fill(16);
    const ofLow = w4a16.gemm({ ...matrix, tensors: { weight: low, scales, zeros } }, keep);
    const ofHigh = w4a16.gemm({ ...matrix, tensors: { weight: high, scales, rowScale }, bias: undefined }, keep);
    return {
      inputFormat: {},
      hasSwiglu: false,
      hasGelu: false,
      multiply(x, out, { gate, residual }) {
        ofLow.multiply(x, out, { gate, residual });
        ofHigh.multiply(x, out, { gate, residual: out });
      },
    };
  },
};
