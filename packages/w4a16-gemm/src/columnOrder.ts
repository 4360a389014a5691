import { type Tensor, WarpfuseError } from "@warpfuse/core";
import {
  expectArguments,
  expectDims,
  expectInteger,
  expectTensor,
  type HostTensor,
  type Operand,
  type Params,
  type Planner,
} from "@warpfuse/core/kit";

/**
 * The `order` for `packW4` that sorts columns by GPTQ's `g_idx`, on that tensor's device, or undefined if they are
 * sorted already. `group` is the checkpoint's group size, or K where a row is one group.
 */
export async function columnOrder(
  groupIndex: Tensor<"int32" | "int64">,
  group: number,
): Promise<Tensor<"int32"> | undefined> {
  expectArguments("columnOrder", arguments, 2);
  expectTensor("groupIndex", groupIndex);
  expectDims("groupIndex", groupIndex, ["K"]);
  expectInteger("group", group, 1);
  const groups = Array.from<number | bigint, number>(await groupIndex.toArray(), Number);
  const order = Int32Array.from(groups.keys()).sort((x, y) => groups[x] - groups[y] || x - y);
  if (order.some((column, place) => groups[column] !== Math.floor(place / group))) {
    throw new WarpfuseError("ERR_ARGUMENT", `g_idx must give ${group} columns to each group, counting from group 0`);
  }
  if (order.every((column, place) => column === place)) return undefined;
  return groupIndex.device.tensor(order, [order.length], "int32");
}

const outside = (depth: number): string => `order must hold columns from 0 to ${depth - 1}`;

export function readOrder(order: HostTensor): Int32Array {
  const columns = Int32Array.from(order.read());
  if (columns.every((it) => it >= 0 && it < columns.length)) return columns;
  throw new WarpfuseError("ERR_INDEX", outside(columns.length));
}

/** Fills a `ColumnOrder` of repack.cu. */
export function orderParams(order: Operand, planner: Planner): Params {
  return { columns: order, isOutside: planner.faultFlag(outside(order.shape[0])) };
}
