import type { Device, Tensor, TensorListing } from "@warpfuse/core";
import { device as deviceNamed } from "@warpfuse/core";
import { expectArguments } from "@warpfuse/core/kit";
import { type LinearFormat, tensorsUnder } from "#checkpoint-kit";
import { findFormat } from "../formats/table.ts";
import { batchedReader } from "./batchedReader.ts";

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

/** As deep as a tensor lies under its linear layer, such as `weight.quant_state.bitsandbytes__nf4`, with room to spare. */
const MOST_WORDS_UNDER_LAYER = 8;

/** For each prefix that may be a layer's, the rest of every name under it. */
function namesByPrefix(names: Iterable<string>): Map<string, string[]> {
  const contents = new Map<string, string[]>();
  for (const name of names) {
    for (const { index } of [...name.matchAll(/\./g)].slice(-MOST_WORDS_UNDER_LAYER)) {
      const prefix = name.slice(0, index);
      if (!contents.has(prefix)) contents.set(prefix, []);
      contents.get(prefix)?.push(name.slice(index + 1));
    }
  }
  return contents;
}

/** The tensors of a checkpoint's files. The listing of a model's folder knows its config.json too. */
export function fileWeights({ entries, unreadable = [], metadata = {} }: TensorListing): WeightSource {
  expectArguments("fileWeights", arguments, 1);
  const headers = new Map([...entries, ...unreadable].map((entry) => [entry.name, entry]));
  const contents = namesByPrefix(headers.keys());
  const read = batchedReader(entries);
  return {
    headers,
    read,
    formatOf(prefix) {
      const layer = tensorsUnder({ tensors: {}, metadata }, prefix);
      return findFormat({
        ...layer,
        names: contents.get(prefix) ?? [],
        headerOf: (name) => headers.get(layer.nameOf(name)) ?? layer.headerOf(name),
        async bytesOf(name) {
          using tensor = await read(layer.nameOf(name), deviceNamed("cpu"));
          return await tensor.toBytes();
        },
      });
    },
  };
}
