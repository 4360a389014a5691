import type { Device, Tensor, TensorListing } from "@warpfuse/core";
import { device as deviceNamed } from "@warpfuse/core";
import { expectArguments, type LinearFormat, linearFormat, loadEntries, tensorsUnder } from "@warpfuse/core/kit";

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
  /** How the linear layer of this name is stored. Without it, every layer is float. */
  formatOf?(layer: string): Promise<LinearFormat>;
}

/** The tensors of a checkpoint's files. The listing of a model's folder knows its config.json too. */
export function fileWeights({ entries, unreadable = [], metadata = {} }: TensorListing): WeightSource {
  expectArguments("fileWeights", arguments, 1);
  const headers = new Map([...entries, ...unreadable].map((entry) => [entry.name, entry]));
  async function read(name: string, device: Device): Promise<Tensor> {
    const wanted = entries.filter((entry) => entry.name === name);
    return (await loadEntries(wanted, device))[0];
  }
  return {
    headers,
    read,
    formatOf(prefix) {
      const layer = tensorsUnder({ tensors: {}, metadata }, prefix);
      const start = layer.nameOf("");
      return linearFormat({
        ...layer,
        names: [...headers.keys()].filter((it) => it.startsWith(start)).map((it) => it.slice(start.length)),
        headerOf: (name) => headers.get(layer.nameOf(name)) ?? layer.headerOf(name),
        async bytesOf(name) {
          using tensor = await read(layer.nameOf(name), deviceNamed("cpu"));
          return await tensor.toBytes();
        },
      });
    },
  };
}
