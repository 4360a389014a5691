// The guards on lengths and pages. native/batch.cuh is their GPU side.
import { WarpfuseError } from "@warpfuse/core";
import { ceilDiv, type Inputs, type TensorSpec } from "@warpfuse/core/kit";
import type { rules } from "./contract.ts";

type Specs = Inputs<typeof rules, TensorSpec>;
type Read = (name: "pageTable" | "seqlensKv" | "cuSeqlensQ") => ArrayLike<number>;

export interface Sequence {
  readonly firstToken: number;
  readonly tokens: number;
  readonly keys: number;
  /** Those that hold its keys; undefined for one outside the cache. */
  readonly pages: readonly (number | undefined)[];
  /** What a guard had to put right, if it is no mark of padding. */
  readonly fault: string | undefined;
}

export function sequencesOf({ q, kCache, pageTable }: Specs, read: Read): Sequence[] {
  const [allTokens] = q.shape;
  const [allPages, pageSize] = kCache.shape;
  const [batch, mostPages] = pageTable.shape;
  const table = read("pageTable");
  const lengths = read("seqlensKv");
  const bounds = read("cuSeqlensQ");
  const clamp = (bound: number): number => Math.min(Math.max(bound, 0), allTokens);
  const isPage = (page: number): boolean => page >= 0 && page < allPages;
  return Array.from({ length: batch }, (_, n) => {
    const first = bounds[n];
    const end = bounds[n + 1];
    const length = lengths[n];
    const tokens = Math.max(clamp(end) - clamp(first), 0);
    const keys = tokens > 0 && length >= 0 && length <= mostPages * pageSize ? length : 0;
    const listed = Array.from({ length: ceilDiv(keys, pageSize) }, (_, i) => table[n * mostPages + i]);
    const wild = listed.find((page) => page >= allPages);
    const faults: [boolean, string][] = [
      [
        first < 0 || end < first || end > allTokens,
        `its rows ${first} to ${end} are not within the ${allTokens} tokens`,
      ],
      [tokens > 0 && keys !== length, `it has ${length} keys, but its pages hold 0 to ${mostPages * pageSize}`],
      [keys > 0 && keys < tokens, `it has ${tokens} new tokens, but only ${keys} keys`],
      [wild !== undefined, `its page ${wild} is outside the cache of ${allPages}`],
    ];
    const pages = listed.map((page) => (isPage(page) ? page : undefined));
    return { firstToken: clamp(first), tokens, keys, pages, fault: faults.find(([isSo]) => isSo)?.[1] };
  });
}

/** Padding is no mistake: a sequence with no tokens or no keys, or a negative page. */
export function checkIndices(inputs: Specs, read: Read): void {
  for (const [n, { fault }] of sequencesOf(inputs, read).entries()) {
    if (fault) throw new WarpfuseError("ERR_INDEX", `sequence ${n}: ${fault}`);
  }
}
