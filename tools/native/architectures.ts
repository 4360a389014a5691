// Which GPUs a build is for, in CMake's names: `89-real` is machine code, and `80-virtual` is PTX for the driver to compile.
import { spawnSync } from "node:child_process";
import { fail } from "../shell.ts";
import { hasGpu } from "./chooseCompiler.ts";

/** Runs on every supported GPU, and holds both paths' kernels, which the plans' tests read. */
export const GENERAL = ["80-real", "90a-real", "80-virtual"];

/** Also machine code for Ada and Blackwell, which would otherwise compile the PTX on first use. */
export const RELEASE = ["80-real", "89-real", "90a-real", "100-real", "120-real", "80-virtual"];

/** What `WARPFUSE_ARCHS` lists, if it is set. */
export function askedArchitectures(): string[] | undefined {
  const asked = process.env.WARPFUSE_ARCHS?.match(/[^\s,;]+/g) ?? undefined;
  const bad = asked?.find((it) => !/^(8\d|90|1\d\d)a?(-real|-virtual)?$/.test(it));
  if (bad) fail(`WARPFUSE_ARCHS has ${JSON.stringify(bad)}. List some of these: ${RELEASE.join(" ")}`);
  return asked;
}

/** The one of a release that this GPU would run: only those are checked for spills. Before Ampere there is none. */
function architectureOf(capability: string): string | undefined {
  const [major, minor] = capability.split(".").map(Number);
  if (major < 8) return undefined;
  if (major === 8) return minor === 9 ? "89-real" : "80-real";
  if (major === 9) return "90a-real";
  return RELEASE.find((it) => it === `${major}0-real`) ?? "80-virtual";
}

/** What this machine's GPUs need, and no more. */
export function architecturesOfMachine(): string[] {
  const query = ["--query-gpu=compute_cap", "--format=csv,noheader"];
  const { status, stdout } = spawnSync("nvidia-smi", query, { encoding: "utf8" });
  const capabilities = status === 0 ? stdout.trim().split(/\s+/) : [];
  // A container may be given a GPU, but not nvidia-smi.
  if (capabilities.length === 0 || !capabilities.every((it) => /^\d+\.\d$/.test(it))) return hasGpu() ? GENERAL : [];
  const needed = capabilities.map(architectureOf);
  return RELEASE.filter((it) => needed.includes(it));
}
