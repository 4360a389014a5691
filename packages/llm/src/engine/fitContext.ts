import { type Device, WarpfuseError } from "@warpfuse/core";
import { showBytes } from "@warpfuse/core/kit";
import { cacheBytes, PAGE_SIZE } from "../models/Cache.ts";
import type { DecoderConfig } from "../models/DecoderConfig.ts";

/** A prompt runs in passes of at most this many tokens, which bounds the memory of activations. */
export const CHUNK_ROWS = 2048;

/** The rest is left for kernels, graphs and the gaps between tensors. */
const USABLE_SHARE = 0.95;

/** Room for a chunk's FP32 logits, and generously for the activations of one layer. */
function workingBytes({ vocabulary, width, mlpWidth }: DecoderConfig): number {
  return 2 * CHUNK_ROWS * (2 * vocabulary + 24 * width + 4 * mlpWidth);
}

/** The context to serve: `asked`, or the model's own cut to the device's memory. Refuses what cannot fit. */
export function fitContext(config: DecoderConfig, weightBytes: number, device: Device, asked?: number): number {
  if (asked !== undefined && asked > config.maxPositions) {
    throw new WarpfuseError(
      "ERR_ARGUMENT",
      `maxContext is ${asked}, but the model has ${config.maxPositions} positions`,
    );
  }
  const { page, slot } = cacheBytes(config);
  const { freeBytes, reservedBytes, liveBytes } = device.memory();
  const room = USABLE_SHARE * (freeBytes + reservedBytes - liveBytes);
  const fixed = weightBytes + slot + workingBytes(config);
  const place = `${device.info.name} has room for ${showBytes(room)}`;
  if (fixed + page > room) {
    const needs = `it needs ${showBytes(fixed + page)}, of which ${showBytes(weightBytes)} are weights`;
    throw new WarpfuseError("ERR_OUT_OF_MEMORY", `the model is too large: ${needs}, and ${place}`);
  }
  const most = Math.floor((room - fixed) / page) * PAGE_SIZE;
  if (asked === undefined || asked <= most) return asked ?? Math.min(config.maxPositions, most);
  throw new WarpfuseError("ERR_OUT_OF_MEMORY", `maxContext is ${asked}, but at most ${most} tokens fit: ${place}`);
}
