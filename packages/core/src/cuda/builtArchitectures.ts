import { readFileSync } from "node:fs";
import { isHopper } from "../op/targets.ts";
import type { DeviceInfo } from "../runtime/Backend.ts";
import { settings } from "../settings.ts";

/**
 * What the CUDA code was compiled for, in CMake's names: `89-real` is machine code, `80-virtual` PTX, and `89` both.
 */
export function builtArchitectures(): string[] {
  return JSON.parse(readFileSync(new URL("../../lib/build.json", import.meta.url), "utf8")).architectures;
}

function runsOn(architecture: string, info: DeviceInfo): boolean {
  const [major, minor] = info.computeCapability;
  const built = Number.parseInt(architecture, 10);
  const capability = 10 * major + minor;
  // Hopper's plans name kernels that no other build has.
  if (/^\d+a/.test(architecture) || (isHopper(info) && !settings.portable)) return built === capability;
  return built <= capability && (!architecture.endsWith("-real") || Math.floor(built / 10) === major);
}

/** Why a build cannot run on a GPU, and the remedy. */
export function missingCode(architectures: readonly string[], info: DeviceInfo): string | undefined {
  if (architectures.some((it) => runsOn(it, info))) return undefined;
  const gpu = `${info.name} (compute capability ${info.computeCapability.join(".")})`;
  const remedy = "Install it from git again on this machine, or use `npm run tarballs`, which builds for every GPU.";
  return `Warpfuse was built for ${architectures.join(", ")}, and has no code for ${gpu}. ${remedy}`;
}
