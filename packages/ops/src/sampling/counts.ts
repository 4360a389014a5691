// The penalties' memory: a row for each slot, and in it an entry for each token.
import { WarpfuseError } from "@warpfuse/core";
import { expectDims, type HostTensor, type TensorSpec } from "@warpfuse/core/kit";
import { expectBelow, expectDistinct, INDEX } from "../indices.ts";

/** The bit of an entry that marks a token of the prompt. The bits below it count generated tokens. */
export const IN_PROMPT = 2 ** 30;

export const COUNTS = {
  counts: { ...INDEX, optional: true, mutable: true },
  slots: { ...INDEX, optional: true },
} as const;

type Counted<T> = { readonly counts?: T | undefined; readonly slots?: T | undefined };

export function checkCounts({ counts, slots }: Counted<TensorSpec>, sequences: number, columns: number | string): void {
  expectDims("slots", slots, [sequences]);
  expectDims("counts", counts, ["P", columns]);
  if (!counts !== !slots) throw new WarpfuseError("ERR_ARGUMENT", "counts and slots must be given together");
}

export function checkSlots(counts: TensorSpec, slots: readonly number[]): void {
  expectBelow("slots", slots, counts.shape[0]);
  expectDistinct("slots", slots);
}

/** For the CPU references: a sequence's row, if it has one. */
export function countsAt({ counts, slots }: Counted<HostTensor>, sequence: number): HostTensor | undefined {
  const slot = slots?.read()[sequence] ?? -1;
  return counts && slot >= 0 && slot < counts.shape[0] ? counts.select(0, slot) : undefined;
}

export function addCount(row: HostTensor | undefined, token: number): void {
  const entry = row && token >= 0 && token < row.shape[0] ? row.narrow(0, token, 1) : undefined;
  entry?.write(entry.read().map((it) => it + 1));
}
