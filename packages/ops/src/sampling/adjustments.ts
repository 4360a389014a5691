// What `sample` does to logits ahead of the penalties: a bias for each sequence, and a token mask for each row.
import { WarpfuseError } from "@warpfuse/core";
import { ceilDiv, expectDims, type HostTensor, type TensorSpec } from "@warpfuse/core/kit";
import { INDEX } from "../indices.ts";

export const ADJUSTMENTS = {
  biases: { dtypes: ["float32"], optional: true },
  biasRows: { ...INDEX, optional: true },
  masks: { ...INDEX, optional: true },
  maskRows: { ...INDEX, optional: true },
} as const;

type Adjustments<T> = { readonly [Name in keyof typeof ADJUSTMENTS]?: T | undefined };

export function checkAdjustments(
  { biases, biasRows, masks, maskRows }: Adjustments<TensorSpec>,
  sequences: number,
  [rows, vocabulary]: readonly number[],
): void {
  expectDims("biases", biases, ["N", vocabulary]);
  expectDims("biasRows", biasRows, [sequences]);
  expectDims("masks", masks, ["M", ceilDiv(vocabulary, 32)]);
  expectDims("maskRows", maskRows, [rows]);
  if (!biases !== !biasRows) throw new WarpfuseError("ERR_ARGUMENT", "biases and biasRows must be given together");
  if (!masks !== !maskRows) throw new WarpfuseError("ERR_ARGUMENT", "masks and maskRows must be given together");
}

function pickedRow(table: HostTensor | undefined, rows: HostTensor | undefined, at: number): Float64Array | undefined {
  const row = rows?.read()[at] ?? -1;
  return table && row >= 0 && row < table.shape[0] ? table.select(0, row).read() : undefined;
}

/** For the CPU reference: a row's logits with their biases, and -Inf where the mask forbids a token. */
export function adjusted(
  logits: Float64Array,
  { biases, biasRows, masks, maskRows }: Adjustments<HostTensor>,
  sequence: number,
  row: number,
): Float64Array {
  const bias = pickedRow(biases, biasRows, sequence);
  const mask = pickedRow(masks, maskRows, row);
  if (!bias && !mask) return logits;
  return logits.map((logit, token) => {
    const isAllowed = !mask || (mask[token >>> 5] >>> (token & 31)) & 1;
    return isAllowed ? Math.fround(logit + (bias?.[token] ?? 0)) : -Infinity;
  });
}
