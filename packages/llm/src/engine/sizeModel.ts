import { WarpfuseError } from "@warpfuse/core";
import { listed, show } from "@warpfuse/core/kit";
import { loadedBytes, ProjectionRule, type Room, type StoredFormats, type WeightQuantization } from "@warpfuse/layers";
import type { DecoderConfig } from "../models/DecoderConfig.ts";
import { draftingOf } from "../models/Drafting.ts";
import { type Shard, shardedConfig, shardOf } from "../models/shard.ts";
import { weightTable } from "../models/weightTable.ts";
import { type Capacity, type CapacityOptions, fitCapacity } from "./fitCapacity.ts";
import type { CheckedTower } from "./loadTower.ts";

/** What is known of a model. Until its checkpoint is at hand, that is only its config. */
export interface SizedModel {
  readonly config: DecoderConfig;
  readonly shard?: Shard;
  /** The checkpoint's tensors, and what `checkWeights` gave. */
  readonly names?: readonly string[];
  readonly stored?: StoredFormats;
  readonly tower?: Pick<CheckedTower, "vision" | "weightBytes"> | undefined;
}

export interface SizeOptions extends CapacityOptions {
  readonly quantize?: WeightQuantization;
  readonly drafts?: number | undefined;
  /** With false, the model's tower does not count. */
  readonly vision?: unknown;
  readonly maxPictureTokens?: number | undefined;
}

type Change = Partial<SizeOptions>;

/** Drafts read a smaller copy of a float `lm_head`. */
export const DRAFT_HEAD_FORMAT = "int4";

/** One rank's. A quantised checkpoint that is not at hand counts as the least that it may take, so as not to refuse it. */
export function weightBytesOf(model: SizedModel, { quantize, drafts }: SizeOptions): number {
  const { config, names, stored, shard = shardOf(config) } = model;
  const { hasDraftHead } = draftingOf(config, names, drafts);
  const table = weightTable(config, { names, hasDrafts: hasDraftHead, shard });
  const headIn = (format?: WeightQuantization): number =>
    loadedBytes(new ProjectionRule("", { lm_head: shard.tokens[1] }, config.width), format);
  if (!stored && config.storedAs) {
    const { sizedAs } = config.storedAs;
    return loadedBytes({ ...table, head: undefined }, sizedAs) + (table.head ? headIn(sizedAs) : 0);
  }
  const hasCopy = hasDraftHead && !(table.head instanceof ProjectionRule);
  return loadedBytes(table, quantize, stored) + (hasCopy ? headIn(DRAFT_HEAD_FORMAT) : 0);
}

/** Ways to take less memory, from the mildest. Each of the cache's options adds to those before it. */
function changesFor({ config, stored, tower }: SizedModel, options: SizeOptions): Change[] {
  const isFloat = !config.storedAs && !stored?.size;
  const smaller = options.quantize ? (["int4"] as const) : ([config.experts ? "fp8" : "int8", "int4"] as const);
  const formats = isFloat ? smaller.filter((it) => it !== options.quantize) : [];
  const savings: Change[] = [
    ...(options.kvCache === "fp8" ? [] : [{ kvCache: "fp8" } as const]),
    ...(options.state === "bfloat16" || !config.layers.includes("linear_attention")
      ? []
      : [{ state: "bfloat16" } as const]),
    ...(options.drafts === 0 ? [] : [{ drafts: 0 }]),
    ...(tower ? [{ vision: false }] : []),
  ];
  const together = savings.map((_, i): Change => Object.assign({}, ...savings.slice(0, i + 1)));
  return [{}, ...formats.map((quantize) => ({ quantize }))].flatMap((weights) =>
    [{}, ...savings, ...together].map((saving) => ({ ...weights, ...saving })),
  );
}

const isOutOfMemory = (error: unknown): error is WarpfuseError =>
  error instanceof WarpfuseError && error.code === "ERR_OUT_OF_MEMORY";

const inWords = (change: Change): string =>
  Object.entries(change)
    .map(([name, value]) => `${name}: ${show(value)}`)
    .join(" with ");

/** The engine's sizes for a model. If it does not fit, the error names the options with which it would. */
export function sizeModel(model: SizedModel, room: Room, options: SizeOptions): Capacity {
  const config = shardedConfig(model.config, model.shard ?? shardOf(model.config));
  function fit(it: SizeOptions): Capacity {
    const { vision, weightBytes = 0 } = (it.vision !== false && model.tower) || {};
    const drafting = draftingOf(config, model.names, it.drafts);
    return fitCapacity(config, weightBytesOf(model, it) + weightBytes, room, drafting, { ...it, vision });
  }
  function fits(change: Change): boolean {
    try {
      return Boolean(fit({ ...options, ...change }));
    } catch (error) {
      if (isOutOfMemory(error)) return false;
      throw error;
    }
  }
  try {
    return fit(options);
  } catch (error) {
    if (!isOutOfMemory(error)) throw error;
    const least: Change[] = [];
    for (const change of changesFor(model, options)) {
      const addsTo = (other: Change): boolean =>
        Object.entries(other).every(([k, v]) => change[k as keyof Change] === v);
      if (!least.some(addsTo) && fits(change)) least.push(change);
    }
    if (least.length === 0) throw error;
    throw new WarpfuseError(error.code, `${error.message}; it would fit with ${listed(least.map(inWords))}`);
  }
}

/**
 * Refuses, by its config alone, a model that cannot fit even if its checkpoint has no draft head. The advice allows for
 * one, so that it still holds after the download.
 */
export function expectRoomFor(model: SizedModel, room: Room, options: SizeOptions): void {
  try {
    sizeModel(model, room, { ...options, drafts: 0 });
  } catch (error) {
    if (!isOutOfMemory(error)) throw error;
    sizeModel(model, room, options);
  }
}
