// The two ways to add `up @ down` to a matrix: beside its GEMM, or merged into a copy of it.
import { type FloatDType, scope, type Tensor } from "@warpfuse/core";
import { convRot } from "@warpfuse/core/kit";
import { floatGemm } from "@warpfuse/float-gemm";
import { type HalfDType, scaledAdd } from "@warpfuse/ops";
import { concat } from "../concat.ts";
import type { Gemm, LowRank } from "./WeightFormat.ts";

type Half = Tensor<HalfDType>;

/** `base` with the update computed from the unquantised input, in two more products. */
export function withLowRank(base: Gemm, { up, down, bias }: LowRank): Gemm {
  return {
    inputFormat: base.inputFormat.quantize ? { ...base.inputFormat, keepFloat: true } : {},
    hasSwiglu: false,
    hasGelu: false,
    multiply(x, out, { gate, residual }) {
      // The residual comes last: beside it a small update alone would be rounded away.
      const sum = residual ? out.device.empty(out.shape, out.dtype) : out;
      const narrow = floatGemm({ a: x.float ?? (x.data as Half), weight: down });
      floatGemm({ a: narrow, weight: up, bias, gate }, { out: sum, outDtype: sum.dtype });
      base.multiply(x, sum, { gate, residual: sum });
      if (!residual) return;
      const ones = out.device.empty(out.shape.slice(-1), "float32").fill(1);
      scaledAdd({ x: residual, y: sum, scale: ones }, { out });
    },
  };
}

const transposed = (it: Half): Half => it.permute(1, 0).contiguous();

export function mergedFloats(weight: Half, { up, down }: LowRank): Half {
  return floatGemm({ a: up, weight: transposed(down), residual: weight }, { outDtype: weight.dtype });
}

const rotations = new Map<number, Float32Array>();

/** Each row, rotated as ConvRot rotates those of a weight. */
export function rotated(rows: Half, group: number | undefined): Half {
  if (!group) return rows;
  const identity = (): Float32Array => new Float32Array(group ** 2).map((_, i) => Number(i % (group + 1) === 0));
  const matrix = rotations.get(group) ?? convRot(identity(), group);
  rotations.set(group, matrix);
  const weight = rows.device.fromBytes(matrix, [group, group], "float32").cast(rows.dtype);
  return floatGemm({ a: rows.reshape([-1, group]), weight }).reshape(rows.shape);
}

interface Codes<D extends "int8" | "float8_e4m3fn"> {
  readonly weight: Tensor<D>;
  /** One for each row. */
  readonly weightScale: Tensor<"float32">;
}

/** So many weights are floats at a time. */
const BAND_VALUES = 2 ** 24;
/** Columns after a band's own, which keep its rows aligned. */
const SPARE = 16;
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

/**
 * Codes lie on a grid, so an update of less than half a step would be rounded away if they went back onto it. Each row
 * therefore gets a new grid, whose steps are wider by its own factor of 1.05 to 1.2. On it the old values lie anywhere
 * between the points, and on average the rounding keeps an update of any size.
 */
const widening = (row: number): number => 1.05 + 0.15 * ((row * GOLDEN_RATIO) % 1);

/** Each value four times in a row, as `scaledAdd` takes a factor for each row. */
function inFours(values: Tensor<"float32">): Tensor<"float32"> {
  const column = values.reshape([-1, 1]);
  return concat([column, column, column, column], 1);
}

/** `quantize` scales each row so that its largest magnitude gets the code `largest`. */
export function mergedCodes<D extends "int8" | "float8_e4m3fn">(
  { weight, weightScale }: Codes<D>,
  { up, down }: LowRank,
  quantize: (inputs: { x: Tensor<FloatDType> }) => { data: Tensor<D>; scale: Tensor<"float32"> },
  largest: number,
): Codes<D> {
  const { device } = weight;
  const [outputs, inputs] = weight.shape;
  const merged = { weight: device.empty(weight.shape, weight.dtype), weightScale: device.empty([outputs], "float32") };
  const byInput = transposed(down);
  const limits = new Float32Array(outputs).map((_, row) => largest * widening(row));
  const limitCodes = inFours(device.fromBytes(limits, [outputs], "float32"));
  const scales = inFours(weightScale);
  for (let first = 0, band = Math.ceil(BAND_VALUES / inputs); first < outputs; first += band) {
    scope(() => {
      const rows = Math.min(band, outputs - first);
      const own = <T extends Tensor>(it: T): T => it.narrow(0, first, rows) as T;
      const x = device.empty([rows, inputs + SPARE], "float32");
      const values = x.narrow(1, 0, inputs);
      const spare = x.narrow(1, inputs, SPARE).fill(0).narrow(1, 0, 4);
      floatGemm({ a: own(up), weight: byInput }, { out: values, outDtype: "float32" });
      const [sums, codes] = [values, own(weight).cast("float32")].map((it) => it.reshape([rows, -1, 4]));
      scaledAdd({ x: sums, y: codes, scale: own(scales) }, { out: sums });
      // The spare columns then hold more than any other, and so set the row's scale.
      scaledAdd({ x: spare, y: inFours(quantize({ x }).scale), scale: own(limitCodes) }, { out: spare });
      const { data, scale } = quantize({ x });
      own(merged.weight).copyFrom(data.narrow(1, 0, inputs));
      own(merged.weightScale).copyFrom(scale);
    });
  }
  return merged;
}
