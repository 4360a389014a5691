// What the encoders' configs and forward passes have in common.
import type { Device, Tensor } from "@warpfuse/core";
import { formatError, listed } from "@warpfuse/core/kit";
import { split } from "@warpfuse/layers";
import { embedding, type RopeTable, rope } from "@warpfuse/ops";
import { type EncoderAttentionInputs, encoderAttention } from "@warpfuse/sdpa-d192";
import { z } from "zod";
import type { Half } from "../models/networks.ts";

export const size = z
  .int()
  .min(1)
  .max(2 ** 20);
export const width = size.multipleOf(8);
export const depth = z.int().min(0).max(1024);

const HEAD_SIZES = [64, 80, 128];

export interface Heads {
  readonly heads: number;
  readonly kvHeads: number;
  readonly headSize: number;
}

export function checkedHeads(file: string, heads: number, headSize: number, kvHeads = heads): Heads {
  if (heads % kvHeads !== 0) throw formatError(`${file}: ${heads} heads cannot share ${kvHeads} KV heads equally`);
  if (HEAD_SIZES.includes(headSize)) return { heads, kvHeads, headSize };
  throw formatError(`${file}: a head is ${headSize} wide; expected ${listed(HEAD_SIZES.map(String))}`);
}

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

type Extras = Partial<RopeTable> & Omit<EncoderAttentionInputs, "q" | "k" | "v"> & { readonly scale?: number };

/** From queries, keys and values side by side to `[T, heads * headSize]`. */
export function attend(
  projected: Half,
  { heads, kvHeads, headSize }: Heads,
  { cos, sin, scale, bias, keyRanges, keyMask }: Extras,
): Half {
  const [tokens] = projected.shape;
  const all = projected.reshape([1, tokens, heads + 2 * kvHeads, headSize]);
  const turned = all.narrow(2, 0, heads + kvHeads);
  if (cos && sin) rope({ x: turned, cos, sin }, { pairs: "halves", out: turned });
  const [q, k, v] = split(all.select(0, 0), 1, [heads, kvHeads, kvHeads]);
  return encoderAttention({ q, k, v, bias, keyRanges, keyMask }, { scale }).reshape([tokens, heads * headSize]);
}
