import { type CommonOptions, defineOp, type OpMembers, type Tensor } from "@warpfuse/core";
import { ceilDiv, divisor, expectDims, shapeError, streamingGrid } from "@warpfuse/core/kit";
import { kernels } from "./kernels.ts";
import { asMatrix, BLOCK, layoutOf, scaleIndexer, scalesParams, scalesShape } from "./scales.ts";

export interface DequantizeInputs {
  /** `[..., columns]`: `rowData` or `colData`. */
  readonly data: Tensor<"float8_e4m3fn">;
  /** Swizzled or linear, which its shape tells. */
  readonly scales: Tensor<"float8_e8m0fnu">;
}

export interface DequantizeMxfp8 extends OpMembers<DequantizeInputs, CommonOptions<Tensor<"float32">>> {
  (inputs: DequantizeInputs, options?: CommonOptions<Tensor<"float32">>): Tensor<"float32">;
}

const THREADS = 256;

/** Each code times its block's scale, in FP32. */
export const dequantizeMxfp8: DequantizeMxfp8 = defineOp({
  name: "dequantizeMxfp8",
  inputs: { data: { dtypes: ["float8_e4m3fn"] }, scales: { dtypes: ["float8_e8m0fnu"] } },
  options: {},
  knobs: {},
  kernels,

  check({ data, scales }) {
    if (data.shape.length === 0) throw shapeError("data must have shape [..., columns], but is a scalar");
    expectDims("scales", scales, scalesShape(data.shape, layoutOf(scales, data.shape)));
    return { out: { dtype: "float32", shape: data.shape } };
  },

  plan({ inputs: { data, scales }, results: { out } }, planner) {
    const [rows, columns] = asMatrix(data.shape);
    const quads = ceilDiv(columns, 4);
    const params = {
      data: planner.matrix(data, 1),
      scales: scalesParams(planner, scales, data.shape),
      out: planner.matrix(out, 1),
      columns,
      quadsPerRow: divisor(quads),
      count: rows * quads,
    };
    const launches = [{ kernel: "dequantize", grid: streamingGrid(params.count, THREADS), params }];
    return { name: "elementwise", reason: "it is the only program", config: {}, launches };
  },

  reference({ inputs: { data, scales }, results: { out } }) {
    const factors = scales.read();
    const [, columns] = asMatrix(data.shape);
    const indexOf = scaleIndexer(data.shape, layoutOf(scales, data.shape));
    const factorAt = (i: number): number =>
      factors[indexOf(Math.floor(i / columns), Math.floor((i % columns) / BLOCK))];
    out.write(data.read().map((code, i) => code * factorAt(i)));
  },
});
