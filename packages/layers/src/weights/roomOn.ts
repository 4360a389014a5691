import type { Device } from "@warpfuse/core";

/** A device's name and kind, and the bytes that a model may take on it. */
export interface Room {
  readonly name: string;
  readonly kind: Device["kind"];
  readonly bytes: number;
}

/** The rest is left for kernels, graphs and the gaps between tensors. */
const USABLE_SHARE = 0.95;

export function roomOn(device: Device): Room {
  const { freeBytes, reservedBytes, liveBytes } = device.memory();
  return { name: device.info.name, kind: device.kind, bytes: USABLE_SHARE * (freeBytes + reservedBytes - liveBytes) };
}
