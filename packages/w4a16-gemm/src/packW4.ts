import { type FloatDType, scope, type Tensor } from "@warpfuse/core";
import { expectArguments, expectDims, expectKeys, expectTensor } from "@warpfuse/core/kit";
import type { PackedW4, ScaleDType } from "./packedWeight.ts";
import { type CheckpointLayout, LAYOUTS, layoutRule, repack } from "./repack.ts";

/** A layer `[N, K]` with G groups in a row, as a checkpoint stores it. */
export interface PackW4Inputs {
  /** `"rows"`: `[N, K / 8]` words or `[N, K / 2]` bytes. GPTQ: `[K / 8, N]`. AWQ: `[K, N / 8]`. */
  readonly codes: Tensor<"int32" | "uint8">;
  /**
   * `"rows"`: `[N, G]`. GPTQ and AWQ: `[G, N]`. Their dtype says what the codes are: BF16 or FP16 for INT4, E4M3 for
   * NVFP4, and E8M0 or its bytes for MXFP4. FP32 is for INT4 too, and is rounded to BF16.
   */
  readonly scales: Tensor<ScaleDType | FloatDType | "uint8">;
  /** `"rows"`: `[ceil(N / 8), G]`. GPTQ and AWQ: `[G, N / 8]`. Leave them out for symmetric INT4, whose zero is 8. */
  readonly zeros?: Tensor<"int32">;
  /** What `columnOrder` makes of GPTQ's `g_idx`. */
  readonly order?: Tensor<"int32">;
  /** One value that multiplies every weight: ModelOpt's `weight_scale_2`. */
  readonly globalScale?: Tensor<"float32">;
  /** One value that divides every weight: compressed-tensors' `weight_global_scale`. */
  readonly inverseGlobalScale?: Tensor<"float32">;
}

export interface PackW4Options {
  /**
   * `"rows"`, the default, is compressed-tensors' and ModelOpt's. `"gptq"` stores zeros less 1, and `"gptq_v2"` does
   * not.
   */
  readonly layout?: CheckpointLayout;
}

function packedScales(stored: PackW4Inputs["scales"], layout: CheckpointLayout): Tensor {
  const typed = stored.dtype === "uint8" ? stored.view("float8_e8m0fnu") : stored;
  const byRows = LAYOUTS[layout].codes.isTransposed ? typed.permute(1, 0) : typed;
  return stored.device.empty(byRows.shape, typed.dtype === "float32" ? "bfloat16" : typed.dtype).copyFrom(byRows);
}

/** Lays out a checkpoint's four-bit layer for `w4a16Gemm`, in new tensors on the same device. */
export function packW4(inputs: PackW4Inputs, options: PackW4Options = {}): PackedW4 {
  expectArguments("packW4", arguments, 2);
  expectKeys("inputs", inputs, ["codes", "scales", "zeros", "order", "globalScale", "inverseGlobalScale"]);
  expectKeys("options", options, ["layout"]);
  const layout = layoutRule(options.layout, "layout");
  expectTensor("scales", inputs.scales);
  expectDims("scales", inputs.scales, LAYOUTS[layout].codes.isTransposed ? ["G", "N"] : ["N", "G"]);
  return scope(() => {
    const scales = packedScales(inputs.scales, layout) as Tensor<ScaleDType>;
    const order = inputs.order && { order: inputs.order.clone() };
    return { ...repack({ ...inputs, scales }, { layout }), scales, ...order };
  });
}
