import { WarpfuseError } from "@warpfuse/core";
import type { HostTensor } from "@warpfuse/core/kit";

export const INDEX = { dtypes: ["int32"] } as const;

/** A negative index marks padding on purpose; one past the end is a mistake. */
export function expectBelow(name: string, indices: readonly number[] | Float64Array, size: number): void {
  const at = indices.findIndex((it) => it >= size);
  if (at >= 0) throw new WarpfuseError("ERR_INDEX", `${name}[${at}] is ${indices[at]}, but must be below ${size}`);
}

/** For `findFault`, where a table and the indices of its rows are optional together. */
export function expectRowsOf(table: HostTensor | undefined, name: string, rows: HostTensor | undefined): void {
  if (table && rows) expectBelow(name, rows.read(), table.shape[0]);
}

/** For `WARPFUSE_CHECK=1`: places that a call writes must differ, padding apart. */
export function expectDistinct(name: string, indices: readonly number[]): void {
  const seen = new Set<number>();
  for (const index of indices) {
    if (index >= 0 && seen.has(index)) throw new WarpfuseError("ERR_INDEX", `${name} holds ${index} twice`);
    seen.add(index);
  }
}
