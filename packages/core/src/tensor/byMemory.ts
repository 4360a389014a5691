// For facts about a tensor's memory that must hold for every handle to it, and must not keep it from being freed.
import type { Storage } from "../runtime/Storage.ts";
import { Tensor } from "./Tensor.ts";

/** A map in which handles with the same memory, shape and strides are one key. */
export class ByMemory<Value> {
  readonly #entries = new WeakMap<Storage, Map<number, { readonly layout: string; readonly value: Value }>>();

  get(tensor: Tensor): Value | undefined {
    const { storage, region } = tensor;
    const entry = this.#entries.get(storage)?.get(region.address);
    return entry?.layout === region.layout.key ? entry.value : undefined;
  }

  set(tensor: Tensor, value: Value): void {
    const { storage, region } = tensor;
    if (!this.#entries.has(storage)) this.#entries.set(storage, new Map());
    this.#entries.get(storage)?.set(region.address, { layout: region.layout.key, value });
  }
}

/** A function that gives a new handle to the tensor's memory, for as long as some other handle keeps that. */
export function weakHandle(tensor: Tensor): () => Tensor | undefined {
  const { device, storage, region } = tensor;
  return () => (storage.isHeld ? new Tensor(device, storage, region.layout, region.address) : undefined);
}
