import { describe } from "vitest";
import { type Device, device } from "../dist/index.js";
import { probeCuda } from "../dist/kit.js";

export const cpu: Device = device("cpu");

/** When `WARPFUSE_DEVICE` names a GPU, a missing one throws here and fails the run. */
function findGpu(): Device | undefined {
  const asked = process.env.WARPFUSE_DEVICE;
  if (asked === "cpu" || (!asked && probeCuda().problem)) return undefined;
  return device();
}

const gpu = findGpu();

/** Tests that need a GPU. Without one they are reported as skipped. */
export function describeGpu(name: string, suite: (gpu: Device) => void): void {
  describe.skipIf(!gpu)(`${name} [cuda]`, () => suite(gpu as Device));
}

/** The same tests on the CPU and on the GPU. */
export function describeDevices(name: string, suite: (device: Device) => void): void {
  describe(`${name} [cpu]`, () => suite(cpu));
  describeGpu(name, suite);
}
