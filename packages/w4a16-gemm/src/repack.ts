// The operations under `packW4` and `unpackW4`.
import { defineOp, type Results, type Tensor } from "@warpfuse/core";
import {
  ceilDiv,
  expectDims,
  type HostTensor,
  itemBytes,
  type Operand,
  oneOf,
  type Params,
  type Planner,
  type Program,
  shapeError,
  showShape,
  type TensorSpec,
} from "@warpfuse/core/kit";
import { packedPlaceOf } from "#cpu-kit";
import { orderParams, readOrder } from "./columnOrder.ts";
import { kernels } from "./kernels.ts";
import { CHUNK, checkScales, type PackedW4, packedShape, SCALE_DTYPES } from "./packedWeight.ts";
import { nibbleParams, nibbleReader, type StoredNibbles, unpackedShape } from "./StoredNibbles.ts";

const ALONG_ROWS = { isTransposed: false, packedAxis: 1, shuffle: "none" } as const;
const PACKED = { ...ALONG_ROWS, shuffle: "packed" } as const;
const ACROSS_ROWS = { isTransposed: true, packedAxis: 1, shuffle: "none" } as const;
const AWQ = { ...ACROSS_ROWS, shuffle: "awq" } as const;
const GPTQ = { codes: { ...ACROSS_ROWS, packedAxis: 0 }, zeros: ACROSS_ROWS } as const;

/** `zeroOffset` was taken from all eight zero points of a word in one subtraction, so a 0 borrowed from the next. */
export const LAYOUTS = {
  rows: { codes: ALONG_ROWS, zeros: { ...ALONG_ROWS, packedAxis: 0 }, zeroOffset: 0 },
  gptq: { ...GPTQ, zeroOffset: 1 },
  gptq_v2: { ...GPTQ, zeroOffset: 0 },
  awq: { codes: AWQ, zeros: AWQ, zeroOffset: 0 },
} as const satisfies Record<string, { codes: StoredNibbles; zeros: StoredNibbles; zeroOffset: number }>;

export type CheckpointLayout = keyof typeof LAYOUTS;

export const layoutRule = oneOf(...(Object.keys(LAYOUTS) as CheckpointLayout[]));

const THREADS = 256;

function planRepack(out: Operand, depth: number, params: Params, planner: Planner): Program {
  const [rows] = out.shape;
  const chunks = depth / CHUNK;
  const matrix = planner.matrix(out);
  const all = { ...params, out: matrix, outRowBytes: matrix.strides[0] * itemBytes(out.dtype), rows, chunks };
  const launches = [{ kernel: "repack", grid: [ceilDiv(rows * chunks, THREADS)] as const, params: all }];
  return { name: "repack", reason: "a thread gathers 32 codes", config: {}, launches };
}

function writeNibbles(
  out: HostTensor,
  depth: number,
  placeOf: (column: number) => number,
  codeAt: (row: number, column: number) => number,
): void {
  const [rows] = out.shape;
  const bytes = new Uint8Array((rows * depth) / 2);
  for (let row = 0; row < rows; row++) {
    for (let column = 0; column < depth; column++) {
      const place = placeOf(column);
      bytes[(row * depth) / 2 + (place >> 1)] |= codeAt(row, column) << (4 * (place & 1));
    }
  }
  out.writeBytes(bytes);
}

function checkStoredZeros(zeros: TensorSpec, [rows, groups]: readonly number[], stored: StoredNibbles): void {
  const words = ceilDiv(rows, 8);
  expectDims("zeros", zeros, stored.isTransposed ? [groups, words] : [words, groups]);
}

type RepackInputs = Readonly<Record<string, Tensor | undefined>>;
type Repacked = Results<Pick<PackedW4, "weight" | "zeros" | "rowScale">>;

/** `scales` has its packed shape already, and is only checked. */
export const repack: (inputs: RepackInputs, options: { layout: CheckpointLayout }) => Repacked = defineOp({
  name: "packW4",
  inputs: {
    codes: { dtypes: ["int32", "uint8"] },
    scales: { dtypes: SCALE_DTYPES },
    zeros: { dtypes: ["int32"], optional: true },
    order: { dtypes: ["int32"], optional: true },
    globalScale: { dtypes: ["float32"], optional: true },
    inverseGlobalScale: { dtypes: ["float32"], optional: true },
  },
  options: { layout: layoutRule },
  knobs: {},
  kernels,

  check({ codes, scales, zeros, order, globalScale, inverseGlobalScale }, { layout }) {
    if (codes.shape.length !== 2 || (layout !== "rows" && codes.dtype !== "int32")) {
      const expected = `a matrix of ${layout === "rows" ? "int32 or uint8" : "int32"} in layout "${layout}"`;
      throw shapeError(`codes must be ${expected}, but is ${codes.dtype} ${showShape(codes.shape)}`);
    }
    const [rows, depth] = unpackedShape(codes, LAYOUTS[layout].codes);
    checkScales(scales, zeros !== undefined, [rows, depth]);
    if (zeros) checkStoredZeros(zeros, scales.shape, LAYOUTS[layout].zeros);
    expectDims("order", order, [depth]);
    for (const [name, it] of Object.entries({ globalScale, inverseGlobalScale })) {
      if (it?.shape.some((size) => size !== 1)) {
        throw shapeError(`${name} must be one value, but has shape ${showShape(it.shape)}`);
      }
    }
    return {
      weight: { dtype: "uint8", shape: [rows, depth / 2] },
      ...(zeros && { zeros: { dtype: "uint8", shape: scales.shape } }),
      ...((globalScale || inverseGlobalScale) && { rowScale: { dtype: "float32", shape: [rows] } }),
    };
  },

  plan({ inputs, results, options }, planner) {
    const { codes, zeros, zeroOffset } = LAYOUTS[options.layout];
    const params = {
      codes: nibbleParams(inputs.codes, codes, planner),
      order: inputs.order ? orderParams(inputs.order, planner) : null,
      packs: true,
      zeros: inputs.zeros
        ? {
            stored: nibbleParams(inputs.zeros, zeros, planner),
            out: results.zeros,
            groups: inputs.scales.shape[1],
            offset: zeroOffset,
          }
        : null,
      rowScale: {
        factor: inputs.globalScale ?? null,
        divisor: inputs.inverseGlobalScale ?? null,
        out: results.rowScale ?? null,
      },
    };
    return planRepack(results.weight, 2 * results.weight.shape[1], params, planner);
  },

  reference({ inputs, results, options }) {
    const { codes, zeros, zeroOffset } = LAYOUTS[options.layout];
    const [rows, groups] = inputs.scales.shape;
    const codeAt = nibbleReader(inputs.codes, codes);
    const order = inputs.order && readOrder(inputs.order);
    const sortedCodeAt = order ? (row: number, column: number) => codeAt(row, order[column]) : codeAt;
    writeNibbles(results.weight, 2 * results.weight.shape[1], packedPlaceOf, sortedCodeAt);
    if (inputs.zeros) {
      const zeroAt = nibbleReader(inputs.zeros, zeros);
      const points = new Uint8Array(rows * groups);
      function pointAt(row: number, group: number): number {
        let sum = 0;
        for (let r = row - (row % 8); r <= row; r++) sum = (sum >> 4) + zeroAt(r, group) + zeroOffset;
        return sum & 15;
      }
      results.zeros.writeBytes(points.map((_, i) => pointAt(Math.floor(i / groups), i % groups)));
    }
    const [factor, divisor] = [inputs.globalScale, inputs.inverseGlobalScale].map((it) => it?.read()[0] ?? 1);
    results.rowScale?.write(new Float32Array(rows).fill(factor / divisor));
  },
});

/** A packed weight's codes in their own order, as `[N, K / 8]` words: compressed-tensors' `weight_packed`. */
export const unpackW4: (inputs: Pick<PackedW4, "weight">) => Tensor<"int32"> = defineOp({
  name: "unpackW4",
  inputs: { weight: { dtypes: ["uint8"] } },
  options: {},
  knobs: {},
  kernels,

  check({ weight }) {
    const [rows, depth] = packedShape(weight);
    return { out: { dtype: "int32", shape: [rows, depth / 8] } };
  },

  plan({ inputs: { weight }, results: { out } }, planner) {
    const codes = nibbleParams(weight, PACKED, planner);
    const params = { codes, order: null, packs: false, zeros: null, rowScale: null };
    return planRepack(out, 2 * weight.shape[1], params, planner);
  },

  reference: ({ inputs: { weight }, results: { out } }) =>
    writeNibbles(out, 2 * weight.shape[1], (column) => column, nibbleReader(weight, PACKED)),
});
