import {
  FLOATS,
  itemBytes,
  type Operand,
  type Planner,
  shapeError,
  showShape,
  type TensorSpec,
} from "@warpfuse/core/kit";

export const FLOAT = { dtypes: FLOATS } as const;

/** The size of the last axis, which kernels walk four values at a time. */
export function sizeOf(name: string, { shape }: TensorSpec): number {
  const size = shape.at(-1);
  if (size !== undefined && size % 4 === 0) return size;
  throw shapeError(`the last axis of ${name} must be a multiple of 4, but its shape is ${showShape(shape)}`);
}

/** `operand` in the given shape, with rows that can be read four values at a time. */
export function inFours(planner: Planner, operand: Operand, shape: readonly number[] = operand.shape): Operand {
  const bytes = 4 * itemBytes(operand.dtype);
  return planner.require(
    operand,
    `evenly spaced rows aligned to ${bytes} bytes`,
    (it) => it.hasAlignedRows(bytes) && it.reshaped(shape),
  );
}

export type HalfDType = "bfloat16" | "float16";

export const HALF = { dtypes: ["bfloat16", "float16"] } as const;

/** Kernels move 16-bit values eight at a time. */
export function expectEights(name: string, { shape }: TensorSpec): void {
  const size = shape.at(-1) ?? 0;
  if (size > 0 && size % 8 === 0) return;
  throw shapeError(`the last axis of ${name} must be a positive multiple of 8, but its shape is ${showShape(shape)}`);
}
