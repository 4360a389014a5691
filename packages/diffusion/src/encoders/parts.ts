// What the encoders' configs and forward passes have in common.
import type { Device, Tensor } from "@warpfuse/core";
import { formatError } from "@warpfuse/core/kit";
import { embedding } from "@warpfuse/ops";
import { z } from "zod";
import type { Half } from "../models/networks.ts";

export { attend, checkedHeads, type Heads } from "@warpfuse/layers";

export const size = z
  .int()
  .min(1)
  .max(2 ** 20);
export const width = size.multipleOf(8);
export const depth = z.int().min(0).max(1024);

export const numbered = <T>(length: number, each: (index: number) => T): T[] =>
  Array.from({ length }, (_, i) => each(i));

export function embedded(table: Tensor, ids: readonly number[]): Half {
  const unknown = ids.find((it) => it >= table.shape[0]);
  if (unknown !== undefined)
    throw formatError(`the tokenizer gives the id ${unknown}, but its encoder has ${table.shape[0]} tokens`);
  return embedding({ table: table as Half, ids: table.device.tensor(ids, [ids.length], "int32") });
}

export function causalRanges(device: Device, tokens: number): Tensor<"int32"> {
  return device.tensor(numbered(tokens, (i) => [0, i + 1]).flat(), [tokens, 2], "int32");
}
