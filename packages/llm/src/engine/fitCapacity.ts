import { WarpfuseError } from "@warpfuse/core";
import { ceilDiv, showBytes } from "@warpfuse/core/kit";
import type { Room } from "@warpfuse/layers";
import { type CacheFormats, type CacheSizes, cacheBytes, PAGE_SIZE } from "../models/Cache.ts";
import type { DecoderConfig } from "../models/DecoderConfig.ts";
import type { Drafting } from "../models/Drafting.ts";
import type { Vision } from "../models/Vision.ts";
import { type StepLimits, sampledRowsUpTo } from "./stepShapes.ts";
import { towerBytes } from "./Tower.ts";

export interface CapacityOptions extends CacheFormats {
  /** The most tokens in a prompt and its reply. Default: the model's own, cut to what fits the device. */
  readonly maxContext?: number;
  /** The most requests that run at once, if their states fit. Others wait. Default: 64; 8 on a GPU that the weights nearly fill, and 16 on the CPU. */
  readonly maxRequests?: number;
  /** The memory for keys, values and recurrent states. Default: what the device has free, unless far less will do. */
  readonly cacheBytes?: number;
  /** Whether a prompt may go on from what earlier requests computed. Default: true. */
  readonly prefixCache?: boolean;
}

export interface PictureOptions {
  /** If a tower is among the weights. */
  readonly vision?: Vision | undefined;
  readonly maxPictureTokens?: number | undefined;
}

/** How much the engine can hold and run at once. The pages are enough for the longest sequence and its drafts. */
export interface Capacity extends CacheSizes, Drafting {
  readonly maxContext: number;
  /** The most sequences that run at once. */
  readonly requests: number;
  readonly isRecurrent: boolean;
  readonly hasPrefixCache: boolean;
  /** The area to which a larger picture is reduced, or 0 without a tower. */
  readonly picturePixels: number;
  readonly rows: {
    /** The most rows of a pass while replies are under way, theirs included. */
    readonly shared: number;
    /** The most while none does. */
    readonly alone: number;
    /** The most rows of a prompt whose logits exist at once. */
    readonly scored: number;
  };
}

/** Longer prefills are 4% faster, but hold up the replies that are under way, and need more room for activations. */
const ROWS = { shared: 2048, alone: 8192, scored: 512 };

/** A pass on the CPU blocks the thread, and a longer one is no faster. */
const CPU_ROWS = { ...ROWS, shared: 256, alone: 256 };

/** How the memory beside the weights is spent. Slots take at most `slotsShare` of the cache. */
const CPU = { rows: CPU_ROWS, requests: 16, slotsShare: 0.4, pictureTokens: 2 ** 16 };
const ROOMY = { rows: ROWS, requests: 64, slotsShare: 0.4, pictureTokens: 2 ** 16 };
const SNUG = { ...ROOMY, rows: { ...ROWS, alone: ROWS.shared }, pictureTokens: 4096 };
/** Where the weights nearly fill a card, a long context is worth more than many requests. */
const TIGHT = { ...SNUG, rows: { shared: 1024, alone: 1024, scored: 128 }, requests: 8, slotsShare: 0.2 };

/** Without `cacheBytes`, the cache has pages for this many tokens a slot, or for the longest sequence if that is more. */
const USUAL_TOKENS = 8192;

/** An upper bound on the activations of one layer. */
function activationBytes({ width, mlpWidth, experts }: DecoderConfig, rows: number): number {
  const ofExperts = experts
    ? (experts.topK + 1) * (width + experts.width) + 4 * experts.sharedWidth + 2 * experts.count
    : 0;
  return 2 * rows * (24 * width + 4 * mlpWidth + ofExperts);
}

/** The multiply-adds of a pass that replies wait for: some 80 ms of an H100 in FP8 (tools/gpu/compareServers.ts). */
const SHARED_WORK = 31e12;

/** A large model's passes are shorter beside replies, in whole tiles of rows. */
function sharedRowsOf({ layers, width, mlpWidth, experts }: DecoderConfig, most: number): number {
  const inner = experts ? experts.topK * experts.width + experts.sharedWidth : mlpWidth;
  const workOfRow = layers.length * width * (4 * width + 3 * inner);
  return Math.min(Math.max(Math.floor(SHARED_WORK / workOfRow / 128) * 128, TIGHT.rows.shared), most);
}

function workingBytes(config: DecoderConfig, rows: Capacity["rows"], limits: StepLimits): number {
  // The machine keeps a pass's logits, and ranks gather theirs beside them.
  const logitBytes = 4 * config.vocabulary * (rows.scored + 2 * sampledRowsUpTo(limits));
  return activationBytes(config, rows.alone) + logitBytes;
}

function spendingOnGpu(config: DecoderConfig, freeBytes: number, drafting: Drafting): typeof ROOMY {
  if (activationBytes(config, ROWS.alone) < 0.1 * freeBytes) return ROOMY;
  return workingBytes(config, SNUG.rows, { ...drafting, requests: SNUG.requests }) < 0.25 * freeBytes ? SNUG : TIGHT;
}

function picturePixelsFor({ vision, maxPictureTokens }: PictureOptions, usualTokens: number): number {
  const { side = 0, most = 0 } = vision?.processor ?? {};
  return maxPictureTokens ? maxPictureTokens * side ** 2 : Math.min(most, usualTokens * side ** 2);
}

const outOfMemory = (message: string): WarpfuseError => new WarpfuseError("ERR_OUT_OF_MEMORY", message);

/** Shares out what the weights leave. Refuses what cannot fit. */
export function fitCapacity(
  config: DecoderConfig,
  weightBytes: number,
  room: Room,
  drafting: Drafting,
  options: CapacityOptions & PictureOptions,
): Capacity {
  const { drafts } = drafting;
  const { maxContext: asked, prefixCache = true } = options;
  if (asked !== undefined && asked > config.maxPositions) {
    throw new WarpfuseError(
      "ERR_ARGUMENT",
      `maxContext is ${asked}, but the model has ${config.maxPositions} positions`,
    );
  }
  const formats = { kvCache: options.kvCache, state: options.state };
  const { page, slot: states } = cacheBytes(config, drafting, formats);
  const unclaimed = room.bytes - weightBytes - ceilDiv(asked ?? 0, PAGE_SIZE) * page;
  const spending = room.kind === "cpu" ? CPU : spendingOnGpu(config, unclaimed, drafting);
  const rows = { ...spending.rows, shared: sharedRowsOf(config, spending.rows.shared) };
  const { maxRequests = spending.requests } = options;
  const picturePixels = picturePixelsFor(options, spending.pictureTokens);
  const tower = options.vision && towerBytes(options.vision, { picturePixels, requests: maxRequests });
  // The tower is done before the layers begin, so their activations take the same memory in turn.
  const forPictures = tower ? tower.kept + Math.max(tower.activations - activationBytes(config, rows.alone), 0) : 0;
  const fixed = weightBytes + workingBytes(config, rows, { ...drafting, requests: maxRequests }) + forPictures;
  // A slot also has a token count and a logit bias for each token.
  const slot = states + 8 * config.vocabulary;
  const place = `${room.name} has room for ${showBytes(room.bytes)}`;
  const least = slot + page;
  if (fixed + least > room.bytes) {
    const needs = `it needs ${showBytes(fixed + least)}, of which ${showBytes(weightBytes)} are weights`;
    throw outOfMemory(`the model is too large: ${needs}, and ${place}`);
  }
  const { cacheBytes: budget = room.bytes - fixed } = options;
  if (budget < least || budget > room.bytes - fixed) {
    const range = `from ${least} to ${Math.floor(room.bytes - fixed)}`;
    throw outOfMemory(`cacheBytes is ${budget}, but must be ${range} for this model: ${place}`);
  }

  const pagesFor = (tokens: number): number => ceilDiv(tokens + drafts, PAGE_SIZE);
  const longest = Math.floor((budget - slot) / page) * PAGE_SIZE - drafts;
  if (asked !== undefined && asked > longest) {
    const cause = options.cacheBytes === undefined ? place : `cacheBytes is ${budget}`;
    throw outOfMemory(`maxContext is ${asked}, but at most ${longest} tokens fit: ${cause}`);
  }
  const isRecurrent = config.layers.includes("linear_attention");
  const snapshots = isRecurrent && prefixCache ? Math.max(ceilDiv(maxRequests, 2), 4) : 0;
  const forSlots = Math.min(spending.slotsShare * budget, budget - pagesFor(asked ?? 1) * page);
  const slots = Math.max(Math.min(maxRequests + snapshots, Math.floor(forSlots / slot)), 1);
  const fitting = Math.min(Math.floor((budget - slots * slot) / page), 2 ** 31 / PAGE_SIZE - 1);
  const maxContext = asked ?? Math.min(config.maxPositions, fitting * PAGE_SIZE - drafts);
  const enough = Math.max(pagesFor(maxContext), slots * pagesFor(Math.min(USUAL_TOKENS, maxContext)));
  const pages = options.cacheBytes === undefined ? Math.min(fitting, enough) : fitting;
  const requests = Math.min(maxRequests, slots);
  return {
    maxContext,
    requests,
    pages,
    slots,
    rows,
    isRecurrent,
    hasPrefixCache: prefixCache,
    picturePixels,
    ...drafting,
    ...formats,
  };
}
