import type { DType } from "../dtypes/dtype.ts";
import { unscoped } from "./scope.ts";
import type { Tensor } from "./Tensor.ts";

/** A new handle to the same memory, which no `scope` disposes: for an object that owns its tensors. */
export function retain<D extends DType>(tensor: Tensor<D>): Tensor<D> {
  return unscoped(() => tensor.alias());
}
