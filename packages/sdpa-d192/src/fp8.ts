// The launches that bring FP8 operands into a form that tensor cores take.
import {
  ceilDiv,
  divisor,
  type Launch,
  type Operand,
  type Params,
  type Planner,
  product,
  streamingGrid,
} from "@warpfuse/core/kit";
import { VALUE_SIZE } from "./contract.ts";
import { TILE } from "./schedule.ts";

export interface Prepared {
  readonly operand: Operand;
  readonly launches: readonly Launch[];
}

/** `codes` as BF16. Block scales are applied; a per-tensor scale is left to the attention kernel. */
export function widened(codes: Operand, blockScales: Operand | undefined, planner: Planner): Prepared {
  const [, rows, heads, columns] = codes.shape;
  const out = planner.scratch(`${codes.name} as BF16`, codes.shape, "bfloat16");
  const isByRow = blockScales?.shape[3] === columns;
  const count = product(codes.shape) / 8;
  const params = {
    codes,
    out,
    isByRow,
    count,
    vectors: divisor(columns / 8),
    heads: divisor(heads),
    rows: divisor(rows),
    scales: isByRow ? planner.alignedRows(blockScales, 8) : (blockScales ?? null),
  };
  return { operand: out, launches: count > 0 ? [{ kernel: "widen", grid: streamingGrid(count, 128), params }] : [] };
}

/** The tiles that `Sequences` numbers: a packed tensor has `count` sequences and two stretches outside them. */
export function tileCount(rows: number, count: number | undefined): number {
  return count === undefined ? ceilDiv(rows, TILE) : Math.floor(rows / TILE) + count + 2;
}

/** `v` as transposed tiles, which TMA addresses as it would `[B, 128 * tiles, Hkv, 128]`. */
export function transposed(v: Operand, keys: Params, tiles: number, planner: Planner): Prepared {
  const [batch, , heads] = v.shape;
  const operand = planner
    .scratch("transposed v", [batch, heads, tiles * VALUE_SIZE, TILE], v.dtype)
    .permute(0, 2, 1, 3);
  const params = { v, tiles: operand, keys, heads, tileCount: tiles };
  return { operand, launches: [{ kernel: "transpose-values", grid: [batch * heads * tiles], params }] };
}
