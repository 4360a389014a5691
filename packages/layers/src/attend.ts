// Attention within one sequence, as text and vision encoders have it.
import type { Tensor } from "@warpfuse/core";
import { formatError, listed } from "@warpfuse/core/kit";
import { type RopeTable, rope } from "@warpfuse/ops";
import { type EncoderAttentionInputs, encoderAttention } from "@warpfuse/sdpa-d192";
import { split } from "./concat.ts";

const HEAD_SIZES = [64, 72, 80, 128];

export interface Heads {
  readonly heads: number;
  readonly kvHeads: number;
  readonly headSize: number;
}

/** Refuses the heads of the config `file` if `attend` cannot take them. */
export function checkedHeads(file: string, heads: number, headSize: number, kvHeads = heads): Heads {
  if (heads % kvHeads !== 0) throw formatError(`${file}: ${heads} heads cannot share ${kvHeads} KV heads equally`);
  if (HEAD_SIZES.includes(headSize)) return { heads, kvHeads, headSize };
  throw formatError(`${file}: a head is ${headSize} wide; expected ${listed(HEAD_SIZES.map(String))}`);
}

export type AttendExtras = Partial<RopeTable> &
  Omit<EncoderAttentionInputs, "q" | "k" | "v"> & { readonly scale?: number };

/** From queries, keys and values side by side, which it overwrites, to `[T, heads * headSize]`. Use it in a scope. */
export function attend(
  projected: Tensor<"bfloat16">,
  { heads, kvHeads, headSize }: Heads,
  { cos, sin, scale, bias, keyRanges, keyMask }: AttendExtras,
): Tensor<"bfloat16"> {
  const [tokens] = projected.shape;
  const all = projected.reshape([1, tokens, heads + 2 * kvHeads, headSize]);
  const turned = all.narrow(2, 0, heads + kvHeads);
  if (cos && sin) rope({ x: turned, cos, sin }, { pairs: "halves", out: turned });
  const [q, k, v] = split(all.select(0, 0), 1, [heads, kvHeads, kvHeads]);
  return encoderAttention({ q, k, v, bias, keyRanges, keyMask }, { scale }).reshape([tokens, heads * headSize]);
}
