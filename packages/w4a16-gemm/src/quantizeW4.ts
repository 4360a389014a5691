import {
  type CommonOptions,
  defineOp,
  type FloatDType,
  type OpMembers,
  type Results,
  type Tensor,
} from "@warpfuse/core";
import { ceilDiv, expectDims, FLOATS, MINIFLOATS, oneOf } from "@warpfuse/core/kit";
import { packedPlaceOf } from "#cpu-kit";
import { kernels } from "./kernels.ts";
import { CHUNK, expectWholeChunks } from "./packedWeight.ts";

/** A `PackedW4` of INT4 codes with no zero points. */
export interface QuantizedW4 {
  /** `[N, K / 2]` */
  readonly weight: Tensor<"uint8">;
  /** `[N, ceil(K / group)]` */
  readonly scales: Tensor<"bfloat16">;
}

export interface QuantizeW4Inputs {
  /** `[N, K]`, where K is a multiple of 32. */
  readonly weight: Tensor<FloatDType>;
}

export interface QuantizeW4Options extends CommonOptions<Partial<QuantizedW4>, Record<never, never>> {
  /** The columns that share a scale. A row's last group may be short. Default: 128. */
  readonly group?: 32 | 64 | 128;
}

export interface QuantizeW4 extends OpMembers<QuantizeW4Inputs, QuantizeW4Options> {
  (inputs: QuantizeW4Inputs, options?: QuantizeW4Options): Results<QuantizedW4>;
}

/** The scales that are tried put a group's largest value this many steps below zero. As in quantize.cu. */
const REACHES = [7, 7.5, 7.75, 8, 8.25, 8.5, 9, 9.5];

/** Errors are counted in whole 256ths of a step, so that they have the same sum in any order. */
const FINE = 256;

const SMALLEST = 2 ** -100;
const THREADS = 256;

const { bfloat16 } = MINIFLOATS;

const fineSteps = (value: number, inverse: number): number => Math.floor(Math.fround(value * inverse));
const nearestStep = (fine: number): number => Math.max(Math.min((fine + FINE / 2) >> 8, 7), -8);

function bestScale(values: Float64Array): number {
  let most = 0;
  let least = 0;
  for (const value of values) {
    most = Math.max(most, value);
    least = Math.min(least, value);
  }
  const extreme = most > -least ? most : least;
  if (!Number.isFinite(extreme)) return NaN;
  if (Math.abs(extreme) < SMALLEST) return 0;

  let best = 0;
  let leastError = Infinity;
  for (const reach of REACHES) {
    const scale = bfloat16.values[bfloat16.encode(Math.fround(-extreme / reach))];
    const inverse = Math.fround(FINE / scale);
    let squares = 0;
    for (let i = 0; i < values.length; i++) {
      const fine = fineSteps(values[i], inverse);
      const miss = fine - FINE * nearestStep(fine);
      squares += miss * miss;
    }
    if (squares * scale * scale >= leastError) continue;
    leastError = squares * scale * scale;
    best = scale;
  }
  return best;
}

/**
 * Rounds a weight to INT4. Each group gets the one of eight scales, of either sign, that leaves the least squared
 * error. Zeros get scale 0, and a group with Inf or NaN gets NaN. Every device gives the same bits.
 */
export const quantizeW4: QuantizeW4 = defineOp({
  name: "quantizeW4",
  inputs: { weight: { dtypes: FLOATS } },
  options: { group: oneOf<number>(128, 64, 32) },
  knobs: {},
  kernels,

  check({ weight }, { group }: { group: number }) {
    expectDims("weight", weight, ["N", "K"]);
    const [rows, depth] = weight.shape;
    expectWholeChunks(depth);
    return {
      weight: { dtype: "uint8", shape: [rows, depth / 2] },
      scales: { dtype: "bfloat16", shape: [rows, ceilDiv(depth, group)] },
    };
  },

  plan({ inputs, results, options: { group } }, planner) {
    const [rows, groups] = results.scales.shape;
    const lanes = group / CHUNK;
    const params = {
      floats: planner.matrix(inputs.weight),
      codes: planner.matrix(results.weight),
      scales: results.scales,
      rows,
      chunks: inputs.weight.shape[1] / CHUNK,
      groups,
      lanes,
    };
    const launches = [{ kernel: "quantize", grid: [ceilDiv(rows * groups * lanes, THREADS)] as const, params }];
    return { name: "search", reason: "a lane holds 32 values while it tries each scale", config: {}, launches };
  },

  reference({ inputs, results, options: { group } }) {
    const [rows, depth] = inputs.weight.shape;
    const [, groups] = results.scales.shape;
    const codes = new Uint8Array((rows * depth) / 2);
    const scales = new Float32Array(rows * groups);
    for (let row = 0; row < rows; row++) {
      const floats = inputs.weight.select(0, row).read();
      for (let first = 0; first < depth; first += group) {
        const values = floats.subarray(first, first + group);
        const scale = bestScale(values);
        const inverse = Math.fround(FINE / scale);
        scales[row * groups + first / group] = scale;
        for (let i = 0; i < values.length; i++) {
          const code = 8 + (scale ? nearestStep(fineSteps(values[i], inverse)) : 0);
          const place = packedPlaceOf(first + i);
          codes[(row * depth) / 2 + (place >> 1)] |= code << (4 * (place & 1));
        }
      }
    }
    results.weight.writeBytes(codes);
    results.scales.write(scales);
  },
});
