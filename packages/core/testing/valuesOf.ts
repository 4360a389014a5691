import type { Tensor } from "../dist/index.js";

/** A tensor's values as a plain array, for `toEqual`. */
export async function valuesOf(tensor: Tensor): Promise<(number | bigint)[]> {
  return [...(await tensor.toArray())];
}
