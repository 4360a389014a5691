import { type Device, scope, type Tensor } from "@warpfuse/core";
import { retain } from "@warpfuse/core/kit";
import { createGdnPool, GdnPool } from "@warpfuse/layers";
import type { DecoderConfig } from "./DecoderConfig.ts";

export const PAGE_SIZE = 64;

/** One attention layer's keys and values, each `[pages, PAGE_SIZE, kvHeads, headSize]`. */
export interface KvPages {
  readonly kCache: Tensor<"bfloat16">;
  readonly vCache: Tensor<"bfloat16">;
}

/** What a cache takes over all layers, for each page and for each slot. */
export function cacheBytes({ layers, attention, deltaNet }: DecoderConfig): { page: number; slot: number } {
  const attending = layers.filter((kind) => kind === "full_attention").length;
  const { heads, keySize, valueSize, channels, taps } = deltaNet;
  return {
    page: attending * 2 * PAGE_SIZE * attention.kvHeads * attention.headSize * 2,
    slot: (layers.length - attending) * (heads * keySize * valueSize + channels * (taps - 1)) * 4,
  };
}

/** What a model remembers of its sequences: pages of keys and values, and a recurrent state in each slot. */
export class Cache implements Disposable {
  readonly layers: (KvPages | GdnPool)[] = [];

  constructor(device: Device, config: DecoderConfig, { pages, slots }: { pages: number; slots: number }) {
    // Attention reads no row that was not written, so pages are left as they come.
    const shape = [pages, PAGE_SIZE, config.attention.kvHeads, config.attention.headSize];
    const kvPages = (): KvPages => {
      const [kCache, vCache] = [device.empty(shape, "bfloat16"), device.empty(shape, "bfloat16")].map(retain);
      return { kCache, vCache };
    };
    const pool = (): GdnPool => createGdnPool(device, { ...config.deltaNet, slots }, { width: 1 });
    try {
      for (const kind of config.layers) this.layers.push(kind === "full_attention" ? scope(kvPages) : pool());
    } catch (error) {
      this[Symbol.dispose]();
      throw error;
    }
  }

  /** Makes a slot ready for a new sequence. */
  clear(slot: number): void {
    for (const layer of this.layers) if (layer instanceof GdnPool) layer.clear(slot);
  }

  [Symbol.dispose](): void {
    for (const it of this.layers.flatMap((layer) => (layer instanceof GdnPool ? layer : Object.values(layer)))) {
      it.dispose();
    }
  }
}
