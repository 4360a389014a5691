import type { DeviceInfo } from "../runtime/Backend.ts";
import { builtArchitectures, missingCode } from "./builtArchitectures.ts";
import type { Driver } from "./Driver.ts";
import { loadAddon } from "./loadAddon.ts";

const OLDEST_DRIVER_CUDA = 13000;
const OLDEST_MAJOR = 8;
const GET_DRIVER = "Install NVIDIA driver 580 or later; in a container, pass the GPU in (docker run --gpus all).";

export interface CudaProbe {
  /** @internal */
  readonly driver?: Driver;
  /** The newest CUDA that the driver supports, such as `"13.0"`. */
  readonly driverCuda?: string;
  /** By ordinal. */
  readonly gpus: readonly { readonly info: DeviceInfo; readonly problem?: string }[];
  /** Why no GPU can be used, and the remedy. */
  readonly problem?: string;
}

function describeGpu(driver: Driver, ordinal: number, architectures: readonly string[]): CudaProbe["gpus"][number] {
  const { name, major, minor, ...sizes } = driver.deviceProperties(ordinal);
  const info = Object.freeze({ name, computeCapability: Object.freeze([major, minor] as const), ...sizes });
  if (major >= OLDEST_MAJOR) return { info, problem: missingCode(architectures, info) };
  return { info, problem: `${name} has compute capability ${major}.${minor}; use a GPU of 8.0 (Ampere) or later.` };
}

/** @internal */
export function probeDriver(driver: Driver, architectures: readonly string[]): CudaProbe {
  const loaderError = driver.driverLibraryError();
  if (loaderError) return { gpus: [], problem: `The NVIDIA driver does not load (${loaderError}). ${GET_DRIVER}` };
  const version = driver.driverVersion();
  const driverCuda = `${Math.floor(version / 1000)}.${(version % 1000) / 10}`;
  if (version < OLDEST_DRIVER_CUDA) {
    return { driverCuda, gpus: [], problem: `The driver supports CUDA ${driverCuda}, not 13.0. ${GET_DRIVER}` };
  }
  try {
    const gpus = Array.from({ length: driver.deviceCount() }, (_, ordinal) =>
      describeGpu(driver, ordinal, architectures),
    );
    return { driver, driverCuda, gpus, problem: gpus.every((gpu) => gpu.problem) ? gpus[0].problem : undefined };
  } catch (error) {
    const remedy = "Check nvidia-smi and CUDA_VISIBLE_DEVICES.";
    return { driverCuda, gpus: [], problem: `CUDA finds no GPU: ${(error as Error).message}. ${remedy}` };
  }
}

let probe: CudaProbe | undefined;

/** What CUDA offers on this machine, or why it offers nothing. Never throws. */
export function probeCuda(): CudaProbe {
  try {
    probe ??= probeDriver(
      loadAddon(new URL("../../lib/runtime.node", import.meta.url), "@warpfuse/core"),
      builtArchitectures(),
    );
  } catch (error) {
    probe = { gpus: [], problem: (error as Error).message };
  }
  return probe;
}
