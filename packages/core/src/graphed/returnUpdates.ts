import { overlaps } from "../tensor/overlap.ts";
import { Tensor } from "../tensor/Tensor.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import type { Leaves } from "./trees.ts";

/**
 * A graphed function works on copies of its arguments. Each of `copies` that it wrote goes back to the tensor among
 * `leaves` that it came from.
 */
export function returnUpdates(leaves: Leaves, copies: readonly Tensor[], isWritten: (index: number) => boolean): void {
  const originals = leaves.filter((it): it is [string, Tensor] => it[1] instanceof Tensor);
  const written = [...originals.keys()].filter(isWritten);
  for (const index of written) {
    const [path, { device, region }] = originals[index];
    const twin = originals.find(([, it], i) => i !== index && it.device === device && overlaps(it.region, region));
    if (twin)
      throw new WarpfuseError("ERR_OVERLAP", `graphed: the function updates ${path}, which overlaps ${twin[0]}`);
  }
  for (const index of written) originals[index][1].copyFrom(copies[index]);
}
