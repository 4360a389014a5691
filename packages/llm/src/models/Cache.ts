import { type Device, scope, type Tensor } from "@warpfuse/core";
import { itemBytes, product, retain } from "@warpfuse/core/kit";
import { draftLogShape, type GdnState } from "@warpfuse/gdn-verify";
import { createGdnPool, type GdnPool } from "@warpfuse/layers";
import type { DecoderConfig } from "./DecoderConfig.ts";

export const PAGE_SIZE = 64;

/**
 * How many steps' tokens the log of a recurrent state has room for. The state is written back only when the log could
 * not take another step, so a longer log saves memory traffic and costs arithmetic.
 */
const LOG_STEPS = 2;

/** One attention layer's keys and values, each `[pages, PAGE_SIZE, kvHeads, headSize]`. */
export interface KvPages {
  readonly kCache: Tensor<"bfloat16">;
  readonly vCache: Tensor<"bfloat16">;
}

/** One Gated DeltaNet layer's convolution windows, recurrent states and draft logs, by slot. */
export interface States {
  readonly conv: Tensor<"float32">;
  readonly state: GdnState;
  readonly log: Tensor<"float32">;
}

/** A slot that holds a sequence's recurrent state, once the first `accepted` tokens of its log are applied. */
export interface Snapshot {
  readonly slot: number;
  readonly accepted: number;
}

export interface CacheSizes {
  readonly pages: number;
  readonly slots: number;
  readonly drafts: number;
}

/** The draft head has an attention layer of its own. */
function layerCounts({ layers }: DecoderConfig, drafts: number): { attending: number; recurrent: number } {
  const recurrent = layers.filter((kind) => kind === "linear_attention").length;
  return { attending: layers.length - recurrent + Math.sign(drafts), recurrent };
}

/** What a cache takes over all layers, for each page and for each slot. */
export function cacheBytes(config: DecoderConfig, drafts: number): { page: number; slot: number } {
  const { attention, deltaNet } = config;
  const { attending, recurrent } = layerCounts(config, drafts);
  const { heads, keySize, valueSize, channels, taps } = deltaNet;
  const stateShape = [1, heads, keySize, valueSize];
  const log = product(draftLogShape(stateShape, drafts + 1, LOG_STEPS));
  const convWindow = channels * (taps - 1 + drafts);
  const keysAndValues = 2 * PAGE_SIZE * attention.kvHeads * attention.headSize;
  return {
    page: attending * keysAndValues * itemBytes("bfloat16"),
    slot: recurrent * (product(stateShape) + log + convWindow) * itemBytes("float32"),
  };
}

/**
 * What a model remembers of its sequences: pages of keys and values, and a recurrent state in each slot. All layers are
 * views of the same few tensors, so that clearing or copying takes a few launches and not a few hundred.
 */
export class Cache implements Disposable {
  readonly layers: readonly (KvPages | States)[];
  readonly draftPages: KvPages | undefined;
  readonly #pages: Tensor<"bfloat16">;
  readonly #pool: GdnPool | undefined;

  constructor(device: Device, config: DecoderConfig, { pages, slots, drafts }: CacheSizes) {
    const { attention, deltaNet } = config;
    const { attending, recurrent } = layerCounts(config, drafts);
    const { heads, channels } = deltaNet;
    // Attention reads no row that was not written, so pages are left as they come.
    using all = device.empty([2 * attending, pages, PAGE_SIZE, attention.kvHeads, attention.headSize], "bfloat16");
    const sizes = { ...deltaNet, slots, heads: recurrent * heads, channels: recurrent * channels };
    const pool =
      recurrent > 0
        ? createGdnPool(device, sizes, { width: drafts + 1, deferred: true, logSteps: LOG_STEPS })
        : undefined;
    this.#pool = pool;
    this.#pages = retain(all);

    const kvPages = (i: number): KvPages => ({ kCache: all.select(0, 2 * i), vCache: all.select(0, 2 * i + 1) });
    function states(i: number): States {
      const { conv, state, log } = pool as unknown as States;
      return {
        conv: conv.narrow(1, i * channels, channels),
        state: state.narrow(1, i * heads, heads),
        log: log.narrow(1, i * heads, heads),
      };
    }
    this.layers = config.layers.map((kind, layer) => {
      const amongItsKind = config.layers.slice(0, layer).filter((it) => it === kind).length;
      return kind === "full_attention" ? kvPages(amongItsKind) : states(amongItsKind);
    });
    this.draftPages = drafts > 0 ? kvPages(attending - 1) : undefined;
  }

  /** Makes a slot ready for a prefill: from the start, or from a snapshot, which may be in that same slot. */
  startSlot(slot: number, from?: Snapshot): void {
    const pool = this.#pool;
    if (!from) pool?.clear(slot);
    if (!from || !pool) return;
    scope(() => {
      for (const it of from.slot === slot ? [] : [pool.conv, pool.state, pool.log as Tensor]) {
        it.select(0, slot).copyFrom(it.select(0, from.slot));
      }
      const { device } = pool.state;
      const slots = device.tensor([slot], [1], "int32");
      const accepted = device.tensor([from.accepted], [1], "int32");
      pool.commit({ slots, accepted });
    });
  }

  /** Makes a slot ready for the snapshot that a prefill saves. */
  clearLog(slot: number): void {
    this.#pool?.log?.select(0, slot).fill(0).dispose();
  }

  copyPage(from: number, to: number): void {
    if (from !== to) scope(() => void this.#pages.select(1, to).copyFrom(this.#pages.select(1, from)));
  }

  [Symbol.dispose](): void {
    const views = [...this.layers, this.draftPages ?? {}].flatMap((it) => Object.values<Tensor>({ ...it }));
    for (const it of [...views, this.#pages, this.#pool]) it?.dispose();
  }
}
