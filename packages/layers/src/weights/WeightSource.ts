import type { Device, Tensor, TensorListing } from "@warpfuse/core";
import { expectArguments, loadEntries } from "@warpfuse/core/kit";

export interface WeightHeader {
  /** A `DType`, or the file's own name for one that no tensor can hold. */
  readonly dtype: string;
  readonly shape: readonly number[];
}

/** Where a model's weights come from: every header at once, and the values one tensor at a time. */
export interface WeightSource {
  readonly headers: ReadonlyMap<string, WeightHeader>;
  /** A row-major tensor, which the caller disposes. */
  read(name: string, device: Device): Promise<Tensor>;
}

/** The tensors of a checkpoint's files. */
export function fileWeights({ entries, unreadable = [] }: TensorListing): WeightSource {
  expectArguments("fileWeights", arguments, 1);
  return {
    headers: new Map([...entries, ...unreadable].map((entry) => [entry.name, entry])),
    async read(name, device) {
      const wanted = entries.filter((entry) => entry.name === name);
      return (await loadEntries(wanted, device))[0];
    },
  };
}
