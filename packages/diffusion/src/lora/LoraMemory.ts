import { once } from "node:events";
import type { TransformerOrigin } from "../models/loadNetworks.ts";
import type { Transformer } from "../models/networks.ts";
import { type Adapted, adapt, adaptedBytes } from "./adapt.ts";
import type { Lora } from "./readLora.ts";

export interface LoraOccasion {
  readonly signal: AbortSignal | undefined;
  /** Throws if the request must stop. */
  expectRunning(): void;
  /** Throws if so many bytes cannot be had beside what the request needs. */
  makeRoom(bytes: number): void;
}

/** Merging copies the blocks. It is the default where the weights then leave a quarter of a GPU's memory. */
const MOST_SHARE = 0.75;

/** It goes by the card's size, and not by what is free, so that a seed always gives the same picture. */
function mergesByDefault({ options: { device }, bytes, blockBytes }: TransformerOrigin): boolean {
  return device.kind === "cuda" && bytes + blockBytes <= MOST_SHARE * device.info.totalMemory;
}

/** The latest set of LoRAs on a device. Its users come one at a time, so two sets never take memory at once. */
export class LoraMemory implements Disposable {
  readonly merges: boolean;
  readonly #origin: TransformerOrigin;
  readonly #onDrop: (transformer: Transformer) => void;
  #kept: { readonly key: string; readonly adapted: Adapted } | undefined;
  #isInUse = false;
  /** Settles when all who have asked so far are done. */
  #queue: Promise<unknown> = Promise.resolve();

  constructor(origin: TransformerOrigin, merges: boolean | undefined, onDrop: (transformer: Transformer) => void) {
    this.merges = merges ?? mergesByDefault(origin);
    this.#origin = origin;
    this.#onDrop = onDrop;
  }

  [Symbol.dispose](): void {
    if (!this.#kept) return;
    this.#onDrop(this.#kept.adapted.transformer);
    this.#kept.adapted[Symbol.dispose]();
    this.#kept = undefined;
  }

  /** Frees the set, unless a request is using it. */
  release(): void {
    if (!this.#isInUse) this[Symbol.dispose]();
  }

  /** Waits for its turn, and then lends `work` the transformer with these LoRAs. */
  use<T>(loras: readonly Lora[], occasion: LoraOccasion, work: (transformer: Transformer) => Promise<T>): Promise<T> {
    const before = this.#queue;
    const result = turnAfter(before, occasion.signal).then(async () => {
      this.#isInUse = true;
      try {
        return await work(await this.#transformerWith(loras, occasion));
      } finally {
        this.#isInUse = false;
      }
    });
    this.#queue = Promise.allSettled([before, result]).then(() => {});
    return result;
  }

  async #transformerWith(loras: readonly Lora[], { expectRunning, makeRoom }: LoraOccasion): Promise<Transformer> {
    expectRunning();
    const key = JSON.stringify(loras.map((it) => [it.version, it.strength, it.changes.map(({ scale }) => scale)]));
    if (this.#kept?.key === key) return this.#kept.adapted.transformer;
    this[Symbol.dispose]();
    makeRoom(adaptedBytes(this.#origin, loras, this.merges));
    const adapted = await adapt(this.#origin, loras, this.merges);
    this.#kept = { key, adapted };
    try {
      expectRunning();
    } catch (error) {
      this[Symbol.dispose]();
      throw error;
    }
    return adapted.transformer;
  }
}

/** A request that is stopped while it waits leaves at once. */
async function turnAfter(before: Promise<unknown>, signal: AbortSignal | undefined): Promise<void> {
  signal?.throwIfAborted();
  const waiting = new AbortController();
  await Promise.race([before, ...(signal ? [once(signal, "abort", { signal: waiting.signal })] : [])]);
  waiting.abort();
  signal?.throwIfAborted();
}
