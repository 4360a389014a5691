import { showShape } from "../expectations.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import type { TensorSpec } from "./OpDefinition.ts";

export function shapeError(message: string): WarpfuseError {
  return new WarpfuseError("ERR_SHAPE", message);
}

/** Checks a shape against a pattern in which a name stands for any size. An absent input passes. */
export function expectDims(name: string, tensor: TensorSpec | undefined, pattern: readonly (number | string)[]): void {
  if (!tensor) return;
  const { shape } = tensor;
  if (shape.length === pattern.length && pattern.every((it, axis) => typeof it === "string" || it === shape[axis]))
    return;
  throw shapeError(`${name} must have shape ${showShape(pattern)}, but has ${showShape(shape)}`);
}

/** Checks that the tensors given have the dtype of the first. */
export function expectSameDType(tensors: Readonly<Record<string, TensorSpec | undefined>>): void {
  const [[firstName, first], ...others] = Object.entries(tensors);
  for (const [name, tensor] of others) {
    if (!tensor || tensor.dtype === first?.dtype) continue;
    throw new WarpfuseError("ERR_DTYPE", `${name} is ${tensor.dtype}, but ${firstName} is ${first?.dtype}`);
  }
}
