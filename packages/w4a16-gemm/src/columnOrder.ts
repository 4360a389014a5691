import { type Tensor, WarpfuseError } from "@warpfuse/core";
import { expectArguments, expectDims, expectInteger, expectTensor, type TensorSpec } from "@warpfuse/core/kit";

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

/** Kernels clamp an index that is out of range, and the CPU and `WARPFUSE_CHECK=1` refuse it. */
export function checkOrder({ order }: { order: TensorSpec | undefined }, read: (name: "order") => number[]): void {
  if (!order) return;
  const [depth] = order.shape;
  const bad = read("order").find((column) => column < 0 || column >= depth);
  if (bad !== undefined) throw new WarpfuseError("ERR_INDEX", `order holds ${bad}, but there are ${depth} columns`);
}
