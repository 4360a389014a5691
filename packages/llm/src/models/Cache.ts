import { type Device, scope, type Tensor } from "@warpfuse/core";
import { itemBytes, retain } from "@warpfuse/core/kit";
import type { GdnState } from "@warpfuse/gdn-verify";
import { canFuseGdn, createGdnPool, type GdnPool, type GdnPoolOptions, gdnPoolBytes } from "@warpfuse/layers";
import type { DecoderConfig } from "./DecoderConfig.ts";
import type { Drafting } from "./Drafting.ts";

export const PAGE_SIZE = 64;

const KV_DTYPES = { bfloat16: "bfloat16", fp8: "float8_e4m3fn" } as const;
type KvDType = (typeof KV_DTYPES)[keyof typeof KV_DTYPES];

export interface CacheFormats {
  /** `"fp8"` halves the keys and values: E4M3, with a scale for each head of each token. Default: `"bfloat16"`. */
  readonly kvCache?: "bfloat16" | "fp8";
  /** `"bfloat16"` halves the recurrent states, where the model has any. Default: `"float32"`. */
  readonly state?: "float32" | "bfloat16";
}

/** One attention layer's keys and values, each `[pages, PAGE_SIZE, kvHeads, headSize]`. In FP8 each row has a scale. */
export interface KvPages {
  readonly kCache: Tensor<KvDType>;
  readonly vCache: Tensor<KvDType>;
  readonly kScale?: Tensor<"float32">;
  readonly vScale?: Tensor<"float32">;
}

/** One Gated DeltaNet layer's convolution windows, recurrent states and draft logs, by slot. */
export interface States {
  readonly conv: GdnPool["conv"];
  readonly state: GdnState;
  readonly log: Tensor<"float32">;
}

/** A slot that holds a sequence's recurrent state, once the first `accepted` tokens of its log are applied. */
export interface Snapshot {
  readonly slot: number;
  readonly accepted: number;
}

type DraftSizes = Pick<Drafting, "drafts" | "hasDraftHead">;

export interface CacheSizes extends CacheFormats, DraftSizes {
  readonly pages: number;
  readonly slots: number;
}

/** The draft head has an attention layer of its own. */
function layerCounts({ layers }: DecoderConfig, hasDraftHead: boolean): { attending: number; recurrent: number } {
  const recurrent = layers.filter((kind) => kind === "linear_attention").length;
  return { attending: layers.length - recurrent + (hasDraftHead ? 1 : 0), recurrent };
}

/** Where heads are too large for the fused step, the log has room for eight tokens. */
function poolOptions({ deltaNet }: DecoderConfig, drafts: number, stateDtype: CacheFormats["state"]): GdnPoolOptions {
  const kind = canFuseGdn(deltaNet) ? { fused: true } : { deferred: true, logSteps: drafts < 4 ? 2 : 1 };
  return { ...kind, width: drafts + 1, stateDtype };
}

/** What a cache takes over all layers, for each page and for each slot. */
export function cacheBytes(
  config: DecoderConfig,
  { drafts, hasDraftHead }: DraftSizes,
  { kvCache = "bfloat16", state = "float32" }: CacheFormats = {},
): { page: number; slot: number } {
  const { attention, deltaNet } = config;
  const { attending, recurrent } = layerCounts(config, hasDraftHead);
  const row = attention.headSize * itemBytes(KV_DTYPES[kvCache]) + (kvCache === "fp8" ? itemBytes("float32") : 0);
  return {
    page: attending * 2 * PAGE_SIZE * attention.kvHeads * row,
    slot: recurrent && recurrent * gdnPoolBytes({ ...deltaNet, slots: 1 }, poolOptions(config, drafts, state)),
  };
}

/**
 * What a model remembers of its sequences: pages of keys and values, and a recurrent state in each slot. All layers are
 * views of the same few tensors, so that clearing or copying takes a few launches and not a few hundred.
 */
export class Cache implements Disposable {
  readonly layers: readonly (KvPages | States)[];
  readonly draftPages: KvPages | undefined;
  /** The keys and values, and their scales if they have any. Pages run along the second axis. */
  readonly #paged: readonly Tensor[];
  readonly #pool: GdnPool | undefined;

  constructor(device: Device, config: DecoderConfig, cacheSizes: CacheSizes) {
    const { pages, slots, drafts, hasDraftHead, kvCache = "bfloat16", state: stateDtype } = cacheSizes;
    const { attention, deltaNet } = config;
    const { kvHeads, headSize } = attention;
    const { attending, recurrent } = layerCounts(config, hasDraftHead);
    const { heads, channels } = deltaNet;
    // Attention reads no row that was not written, so pages are left as they come.
    using all = device.empty([2 * attending, pages, PAGE_SIZE, kvHeads, headSize], KV_DTYPES[kvCache]);
    // A head's scales lie together, as attention reads them.
    using scales =
      kvCache === "fp8"
        ? scope(() => device.empty([2 * attending, pages, kvHeads, PAGE_SIZE], "float32").permute(0, 1, 3, 2))
        : undefined;
    const sizes = { ...deltaNet, slots, heads: recurrent * heads, channels: recurrent * channels };
    const pool = recurrent > 0 ? createGdnPool(device, sizes, poolOptions(config, drafts, stateDtype)) : undefined;
    this.#pool = pool;
    this.#paged = scales ? [retain(all), retain(scales)] : [retain(all)];

    const kvPages = (i: number): KvPages => ({
      kCache: all.select(0, 2 * i),
      vCache: all.select(0, 2 * i + 1),
      ...(scales && { kScale: scales.select(0, 2 * i), vScale: scales.select(0, 2 * i + 1) }),
    });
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
    this.draftPages = hasDraftHead ? kvPages(attending - 1) : undefined;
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
    if (from === to) return;
    for (const it of this.#paged) scope(() => void it.select(1, to).copyFrom(it.select(1, from)));
  }

  [Symbol.dispose](): void {
    const views = [...this.layers, this.draftPages ?? {}].flatMap((it) => Object.values<Tensor>({ ...it }));
    for (const it of [...views, ...this.#paged, this.#pool]) it?.dispose();
  }
}
