// How row tiles are split and ordered.
import type { Config, DeviceInfo } from "@warpfuse/core";
import { ceilDiv } from "@warpfuse/core/kit";
import type { knobs } from "./contract.ts";

export const TILE = 128;

export type Scheduler = NonNullable<Config<typeof knobs>["scheduler"]>;

/** Below this many key tiles a split costs more than it saves (H100; `warpfuse bench sdpa`). */
const MIN_TILES_PER_SPLIT = 4;
const MOST_SPLITS = 128;

/** The part of L2 that a group's K and V may fill. Each half of L2 keeps its own copy of what it reads. */
const L2_SHARE = 1 / 3;

export function chooseSplits(tiles: number, visibleKeys: number, { smCount }: DeviceInfo): number {
  return Math.max(1, Math.floor(Math.min(smCount / tiles, visibleKeys / TILE / MIN_TILES_PER_SPLIT, MOST_SPLITS)));
}

export interface Columns {
  /** Batch entries times splits times query heads. */
  readonly count: number;
  readonly headsPerKey: number;
  /** Of K and V, for one key head and one split. */
  readonly bytes: number;
}

function columnsInL2({ headsPerKey, bytes }: Columns, { l2Bytes }: DeviceInfo): number {
  return headsPerKey * Math.max(1, Math.floor((L2_SHARE * l2Bytes) / Math.max(bytes, 1)));
}

/**
 * With at most this many key heads and row tiles, the blocks of a wave still share their keys under "lpt", which then
 * wins up to twice the size of L2 (H100; causal, 512 to 32768 tokens, `config.scheduler` set to each value).
 */
const FEW_HEADS = 32;
const FEW_ROW_TILES = 64;

export function chooseScheduler(
  isUneven: boolean,
  rowTiles: number,
  columns: Columns,
  { l2Bytes }: DeviceInfo,
): [Scheduler, string] {
  if (!isUneven) return ["natural", "all row tiles take equally long"];
  const keyHeads = columns.count / columns.headsPerKey;
  const limit = keyHeads <= FEW_HEADS && rowTiles <= FEW_ROW_TILES ? 2 * l2Bytes : l2Bytes;
  if (keyHeads * columns.bytes <= limit) return ["lpt", "row tiles differ, and L2 can serve all heads together"];
  return ["lpt-l2", "row tiles differ, and K and V fit in L2 only some heads at a time"];
}

/** How many columns a scheduler takes together. Groups are made even, so that the last is not a remnant. */
export function groupOf(scheduler: Scheduler, columns: Columns, target: DeviceInfo): number {
  if (scheduler !== "lpt-l2") return scheduler === "lpt" ? columns.count : 1;
  const groups = ceilDiv(columns.count, columnsInL2(columns, target));
  return columns.headsPerKey * ceilDiv(columns.count / columns.headsPerKey, groups);
}
