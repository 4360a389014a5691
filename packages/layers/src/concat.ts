import type { DType, Tensor } from "@warpfuse/core";
import { expectArguments } from "@warpfuse/core/kit";

/** A new tensor of `parts` side by side along `dim`, in the first one's dtype. Use it in a scope. */
export function concat<D extends DType>(parts: readonly Tensor<D>[], dim: number): Tensor<D> {
  const [{ device, shape, dtype }] = parts;
  const whole = device.empty(
    shape.with(
      dim,
      parts.reduce((sum, it) => sum + it.shape[dim], 0),
    ),
    dtype,
  );
  let first = 0;
  for (const part of parts) {
    whole.narrow(dim, first, part.shape[dim]).copyFrom(part);
    first += part.shape[dim];
  }
  return whole;
}

/** Views of consecutive ranges of `dim`. */
export function split<D extends DType>(tensor: Tensor<D>, dim: number, sizes: readonly number[]): Tensor<D>[] {
  expectArguments("split", arguments, 3);
  let end = 0;
  return sizes.map((size) => {
    end += size;
    return tensor.narrow(dim, end - size, size);
  });
}
