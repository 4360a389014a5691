import type { DeviceInfo } from "../runtime/Backend.ts";
import type { Device } from "../runtime/Device.ts";
import { settings } from "../settings.ts";

export const H100: DeviceInfo = Object.freeze({
  name: "NVIDIA H100 80GB HBM3",
  computeCapability: [9, 0] as const,
  smCount: 132,
  l2Bytes: 50 * 2 ** 20,
  sharedMemoryPerBlock: 227 * 1024,
  totalMemory: 80 * 2 ** 30,
});

/** The smallest shared memory that portable programs must fit. `WARPFUSE_PORTABLE=1` plans for this card. */
export const RTX_4090: DeviceInfo = Object.freeze({
  name: "NVIDIA GeForce RTX 4090",
  computeCapability: [8, 9] as const,
  smCount: 128,
  l2Bytes: 72 * 2 ** 20,
  sharedMemoryPerBlock: 99 * 1024,
  totalMemory: 24 * 2 ** 30,
});

/** sm_90a code runs on capability 9.0 and on nothing later. */
export function isHopper({ computeCapability: [major, minor] }: DeviceInfo): boolean {
  return major === 9 && minor === 0;
}

/** The GPU that calls on a device are planned for. Only Hopper stands in for another: later cards' blocks differ. */
export function targetOf({ info }: Device): DeviceInfo {
  return settings.portable && isHopper(info) ? RTX_4090 : info;
}
