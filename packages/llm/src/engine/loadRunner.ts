import { crc32 } from "node:zlib";
import { WarpfuseError } from "@warpfuse/core";
import {
  checkWeights,
  LinearLayer,
  type LoadWeightsOptions,
  loadWeights,
  type Room,
  roomOn,
  type WeightSource,
} from "@warpfuse/layers";
import { Cache } from "../models/Cache.ts";
import type { Half } from "../models/Decoder.ts";
import type { DecoderConfig } from "../models/DecoderConfig.ts";
import { draftingOf } from "../models/Drafting.ts";
import type { DraftHead } from "../models/draftHead.ts";
import { type RankGroup, shardedConfig, shardOf } from "../models/shard.ts";
import { harmlessTensors, weightTable } from "../models/weightTable.ts";
import type { CapacityOptions, PictureOptions } from "./fitCapacity.ts";
import { checkTower } from "./loadTower.ts";
import { Runner } from "./Runner.ts";
import { DRAFT_HEAD_FORMAT, sizeModel } from "./sizeModel.ts";

export interface RunnerOptions extends Omit<LoadWeightsOptions, "fp8Scales">, CapacityOptions, PictureOptions {
  readonly drafts?: number;
  readonly communicator?: RankGroup;
  /** Drafts read `lm_head` itself, and not a smaller copy. It shows what the copy costs in acceptance. */
  readonly draftsInFloat?: boolean;
}

/** The least room of any rank, so that all have the same pages and slots. They must also agree on `setup`. */
async function sharedRoom(ranks: RankGroup, setup: object): Promise<Room> {
  const room = roomOn(ranks.device);
  using own = ranks.device.tensor([room.bytes, crc32(JSON.stringify(setup))], [1, 2], "float64");
  using gathered = ranks.allGather(own);
  const all = [...(await gathered.toArray())];
  const rooms = all.filter((_, i) => i % 2 === 0);
  const checksums = all.filter((_, i) => i % 2 === 1);
  const odd = checksums.findIndex((it) => it !== checksums[0]);
  if (odd >= 0) throw new WarpfuseError("ERR_ARGUMENT", `rank ${odd} has another config or other options than rank 0`);
  return { ...room, bytes: Math.min(...rooms) };
}

type OnProgress = NonNullable<LoadWeightsOptions["onProgress"]>;

/** Reports two loads as one, of which the second counts as `laterBytes`. */
function progressInTwo(report: OnProgress | undefined, laterBytes: number): [OnProgress, OnProgress] {
  let before = 0;
  return [
    (done, total) => {
      before = total;
      report?.(done, total + laterBytes);
    },
    (done, total) => report?.(before + Math.floor((done / total) * laterBytes), before + laterBytes),
  ];
}

/** Puts a model on a device. Whatever can be refused is refused before a weight is read; a failure frees everything. */
export async function loadRunner(whole: DecoderConfig, source: WeightSource, options: RunnerOptions): Promise<Runner> {
  const { device, quantize, rotate, communicator, drafts, draftsInFloat, onProgress, signal } = options;
  const { maxContext, maxRequests, cacheBytes, prefixCache, kvCache = "bfloat16", state = "float32" } = options;
  const ranks = communicator && communicator.size > 1 ? communicator : undefined;
  const shard = shardOf(whole, ranks);
  const config = shardedConfig(whole, shard);
  const names = [...source.headers.keys()];
  const { hasDraftHead } = draftingOf(whole, names, drafts);
  const table = weightTable(whole, { names, hasDrafts: hasDraftHead, shard });
  const stored = await checkWeights(table, source, harmlessTensors(hasDraftHead));
  const { vision, maxPictureTokens } = options;
  const checked = vision && (await checkTower(vision, source));
  const sizes = { drafts, maxContext, maxRequests, cacheBytes, prefixCache, kvCache, state, maxPictureTokens };
  const room = ranks
    ? await sharedRoom(ranks, { whole, vision, sizes, hasDraftHead, quantize, rotate })
    : roomOn(device);
  const capacity = sizeModel({ config: whole, shard, names, stored, tower: checked }, room, { ...sizes, quantize });

  const owned: Disposable[] = [];
  function own<T extends Disposable>(it: T): T {
    owned.push(it);
    return it;
  }
  try {
    const [onText, onTower] = progressInTwo(onProgress, checked?.weightBytes ?? 0);
    const loaded = own(await loadWeights(table, source, { device, quantize, rotate, onProgress: onText, signal }));
    const tower = checked && own(await checked.load(capacity, { device, onProgress: onTower, signal }));
    const { draft, ...weights } = loaded.weights;
    const weight = weights.head ?? weights.embeddings;
    const head = weight instanceof LinearLayer ? weight : own(new LinearLayer({ weight }));
    function logitsForDrafts(): Pick<DraftHead, "head" | "exact"> {
      if (weight instanceof LinearLayer || draftsInFloat) return { head };
      return { head: own(new LinearLayer({ weight }, { quantize: DRAFT_HEAD_FORMAT })), exact: weight as Half };
    }
    const draftHead = draft && { ...draft, ...logitsForDrafts() };
    const angles = config.attention.frequencies;
    const frequencies = own(device.tensor(angles, [angles.length], "float32"));
    // Loading left free blocks in the allocator, of sizes that nothing will ask for again.
    device.trim();
    const cache = own(new Cache(device, config, capacity));
    const model = { ...weights, config, shard, ranks, head, frequencies };
    return new Runner({ model, draftHead, cache, tower }, capacity, owned);
  } catch (error) {
    for (const it of owned) it[Symbol.dispose]();
    device.trim();
    throw error;
  }
}
