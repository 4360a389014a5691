// A matrix product as every program sees it, whatever its operands' format. include/warpfuse/gemm is the other half.

import { DTYPES } from "@warpfuse/core";
import type { Params, Planner } from "@warpfuse/core/kit";
import { itemBytes, type Operand, product, SCALE_BLOCK, VECTOR_BYTES } from "@warpfuse/core/kit";

/** In the order of `Activation` in epilogue.cuh. */
export const ACTIVATIONS = ["none", "swiglu", "gelu"] as const;

/** One weight with what belongs to it. `scale` has a value for each row, or one in all. */
export interface GemmWeight {
  readonly weight: Operand;
  readonly scale?: Operand | undefined;
  readonly bias?: Operand | undefined;
}

/** `a` is absent where the activations have 16 bits. */
interface BlockScales {
  readonly a?: Operand | undefined;
  readonly weights: Operand;
}

export interface GemmOperands {
  readonly a: Operand;
  /** One, or two where gate and up are apart. */
  readonly weights: readonly GemmWeight[];
  readonly out: Operand;
  readonly activation: (typeof ACTIVATIONS)[number];
  readonly rowScales?: Operand | undefined;
  readonly blockScales?: BlockScales | undefined;
  readonly gate?: Operand | undefined;
  readonly residual?: Operand | undefined;
}

export interface Gemm {
  readonly rows: number;
  /** Gate and up together. */
  readonly weightRows: number;
  readonly depth: number;
  readonly isSwiglu: boolean;
  /** A matrix with aligned rows. */
  readonly a: Operand;
  /** As given. */
  readonly out: Operand;
  /** As given: one, or two where gate and up are apart. */
  readonly weights: readonly Operand[];
  /** Fills an `Epilogue`. */
  readonly epilogue: Params;
  /** With SwiGLU, `upBlocks` blocks of gate rows precede up's. */
  readonly blockScales: (BlockScales & { readonly upBlocks: number }) | undefined;
  /** The weights of a tile's two halves. */
  halvesOf(weights: readonly Operand[]): Operand[];
}

function scaleOfEachRow({ weight, scale }: GemmWeight): Operand | undefined {
  const [rows] = weight.shape;
  return scale && product(scale.shape) === 1 ? scale.reshaped([])?.expanded(rows) : scale?.reshaped([rows]);
}

/** For a kernel that moves whole 16-byte vectors: a row that ends inside one would spill into what follows it. */
export function wholeVectors(out: Operand, planner: Planner): Operand {
  const isWhole = ((out.shape.at(-1) as number) * itemBytes(out.dtype)) % VECTOR_BYTES === 0;
  const adapt = (it: Operand): Operand | false | undefined =>
    (isWhole || !it.isAt(out)) && it.hasAlignedRows() && it.asMatrix();
  return planner.require(out, "evenly spaced rows of whole, aligned 16-byte vectors", adapt);
}

/**
 * A factor as a matrix whose rows' last vectors lie inside its allocation, since memcheck takes a partial `cp.async`
 * for all 16 bytes. Aligned rows are whole vectors apart, so only a lone row can end its allocation inside one.
 */
export function factorRows(factor: Operand, planner: Planner): Operand {
  return product(factor.shape.slice(0, -1)) === 1 ? wholeVectors(factor, planner) : planner.matrix(factor);
}

export function describeGemm(operands: GemmOperands, planner: Planner): Gemm {
  const { weights, out, activation, rowScales, blockScales, gate, residual } = operands;
  const rows = product(out.shape.slice(0, -1));
  const columns = out.shape.at(-1) as number;
  const isSwiglu = activation === "swiglu";
  const halvesOf = <T extends Operand | undefined>(parts: readonly T[]): T[] =>
    parts.length === 2
      ? [...parts]
      : [0, isSwiglu ? columns : 0].map((first) => parts[0]?.narrow(0, first, columns) as T);
  const epilogue = {
    rowScales: rowScales ? planner.require(rowScales, "evenly spaced values", (it) => it.reshaped([rows])) : null,
    scales: halvesOf(weights.map(scaleOfEachRow)).map((scale) => scale ?? null),
    biases: halvesOf(weights.map(({ bias }) => bias)).map((bias) => bias ?? null),
    gate: gate ?? null,
    residual: residual ? wholeVectors(residual, planner) : null,
    rows,
    columns,
    activation: ACTIVATIONS.indexOf(activation),
    dtype: DTYPES.indexOf(out.dtype),
  };
  const a = factorRows(operands.a, planner);
  return {
    rows,
    isSwiglu,
    weightRows: isSwiglu ? 2 * columns : columns,
    depth: a.shape[1],
    a,
    out,
    weights: weights.map(({ weight }) => weight),
    epilogue,
    halvesOf,
    blockScales: blockScales && { ...blockScales, upBlocks: isSwiglu ? columns / SCALE_BLOCK : 0 },
  };
}

/** Fills a `BlockScales`, for the programs that read scales through their strides. */
export function blockScaleViews({ blockScales }: Gemm, planner: Planner): Params | null {
  if (!blockScales) return null;
  const { a, weights, upBlocks } = blockScales;
  return {
    a: a ? planner.require(a, "evenly spaced rows", (it) => it.asMatrix()) : null,
    weights: planner.cast(weights, "float32"),
    upBlocks,
  };
}
