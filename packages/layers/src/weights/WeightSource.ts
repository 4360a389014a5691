import type { Device, DType, Tensor, TensorListing } from "@warpfuse/core";
import { loadEntries } from "@warpfuse/core/kit";

export interface WeightHeader {
  readonly dtype: DType;
  readonly shape: readonly number[];
}

/** Where a model's weights come from: every header at once, and the values one tensor at a time. */
export interface WeightSource {
  readonly headers: ReadonlyMap<string, WeightHeader>;
  /** A row-major tensor, which the caller disposes. */
  read(name: string, device: Device): Promise<Tensor>;
}

/** The tensors of a checkpoint's files. */
export function fileWeights({ entries }: TensorListing): WeightSource {
  return {
    headers: new Map(entries.map((entry) => [entry.name, entry])),
    async read(name, device) {
      const wanted = entries.filter((entry) => entry.name === name);
      return (await loadEntries(wanted, device))[0];
    },
  };
}
