import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Nvcc } from "./native/findNvcc.ts";
import { fail } from "./shell.ts";

process.env.TURBO_TELEMETRY_DISABLED = "1";

/** The arguments that run tasks in every package. */
export function turbo(tasks: string[], logs: string): string[] {
  return ["run", ...tasks, `--output-logs=${logs}`, "--concurrency=2", "--no-update-notifier", "--ui=stream"];
}

/** What turbo and pnpm say of themselves. */
const CHATTER = /^(\s*$|\s*• |\$ |cache (hit|miss)|\s*(Tasks|Cached|Time): )/;

/** Builds what changed, and shows each CUDA file as it is compiled. */
export async function build(nvcc: Nvcc | undefined): Promise<void> {
  // turbo does not hash the compiler, so without this it would restore a CPU-only build after nvcc is installed.
  process.env.WARPFUSE_NVCC = nvcc?.version ?? "none";
  console.log(
    nvcc
      ? `Building for ${process.env.WARPFUSE_ARCHS} with CUDA ${nvcc.version}. The first time takes a few minutes.`
      : "Building the CPU path alone, since there is no supported GPU. docs/install.md says how to add the CUDA code.",
  );
  const child = spawn("turbo", [
    ...turbo(["build", "build:native"], "new-only"),
    "--log-prefix=none",
    "--log-order=stream",
  ]);
  for (const input of [child.stdout, child.stderr]) {
    createInterface({ input }).on("line", (line) => CHATTER.test(line) || console.log(line));
  }
  const [status] = await once(child, "close");
  if (status !== 0) fail("The build failed.");
}
