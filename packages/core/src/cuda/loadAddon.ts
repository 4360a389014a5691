import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { WarpfuseError } from "../WarpfuseError.ts";

/** After one of these, CUDA refuses every call for the rest of the process. */
const STICKY = [
  "Assert",
  "Contained",
  "ECCUncorrectable",
  "ExternalDevice",
  "HardwareStackError",
  "IllegalAddress",
  "IllegalInstruction",
  "InvalidAddressSpace",
  "InvalidPc",
  "LaunchFailure",
  "LaunchTimeout",
  "MisalignedAddress",
  "MpsClientTerminated",
  "TensorMemoryLeak",
].map((name) => `cudaError${name}`);

/** A native function's error as a WarpfuseError. */
export function translate(cause: unknown): WarpfuseError {
  const { message, cudaError } = cause as Error & { cudaError?: string };
  const advice = STICKY.includes(cudaError ?? "")
    ? ". The GPU cannot be used again until the process restarts; WARPFUSE_CHECK=1 names the call that faulted"
    : "";
  const code = cudaError === "cudaErrorMemoryAllocation" ? "ERR_OUT_OF_MEMORY" : "ERR_CUDA";
  return new WarpfuseError(code, `${message} (${cudaError ?? "native code"})${advice}`, { cause });
}

/** Each gives cached GPU memory back. CUDA needs some for streams, graphs and kernels, behind the pools' backs. */
export const memoryRelief = new Set<() => void>();

/** Goes up as a native call begins and as it ends, so that another thread can see that this one is blocked in one. */
export const nativeCalls: Int32Array = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));

function translating(native: (...args: unknown[]) => unknown): typeof native {
  function counted(args: unknown[]): unknown {
    nativeCalls[0]++;
    try {
      return native(...args);
    } finally {
      nativeCalls[0]++;
    }
  }
  return (...args) => {
    try {
      try {
        return counted(args);
      } catch (error) {
        if ((error as { cudaError?: string }).cudaError !== "cudaErrorMemoryAllocation") throw error;
        for (const relieve of memoryRelief) relieve();
        return counted(args);
      }
    } catch (error) {
      throw error instanceof WarpfuseError ? error : translate(error);
    }
  };
}

/** Loads a `.node` file. Its functions throw WarpfuseErrors. */
export function loadAddon<Addon>(url: URL, packageName: string): Addon {
  const path = fileURLToPath(url);
  if (!existsSync(path)) {
    const remedy =
      "Install Warpfuse on a machine with a supported GPU or with WARPFUSE_ARCHS set, or use `npm run tarballs`.";
    throw new WarpfuseError("ERR_DEVICE", `The CUDA code of ${packageName} was not built. ${remedy}`);
  }
  let addon: object;
  try {
    addon = createRequire(import.meta.url)(path);
  } catch (cause) {
    const reason = (cause as Error).message.split("\n")[0];
    const message = `The CUDA code of ${packageName} does not load: ${reason}. Build it on this system.`;
    throw new WarpfuseError("ERR_DEVICE", message, { cause });
  }
  const members = Object.entries(addon).map(([name, it]) => [name, typeof it === "function" ? translating(it) : it]);
  return Object.fromEntries(members) as Addon;
}
