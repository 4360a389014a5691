import type { DType } from "../dtypes/dtype.ts";
import { Layout } from "./Layout.ts";
import type { Tensor } from "./Tensor.ts";

/** A view `[size]` of a tensor that has that many values, or one. */
export function broadcast<D extends DType>(tensor: Tensor<D>, size: number): Tensor<D> {
  return tensor.region.layout.count === 1
    ? tensor.alias(new Layout(tensor.dtype, [size], [0]))
    : tensor.reshape([size]);
}
