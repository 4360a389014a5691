import { existsSync } from "node:fs";
import { fail, readJson, succeeds } from "../shell.ts";
import { findNvcc, type Nvcc } from "./findNvcc.ts";
import { hasCmake, install, useInstalled } from "./toolsets.ts";

/** When a command builds the CUDA code. With a GPU, every command does. */
export type CudaBuild = "always" | "with a compiler" | "if built before";

export function hasGpu(): boolean {
  return existsSync("/dev/nvidiactl") || succeeds("nvidia-smi", "--list-gpus");
}

/** Code that was built once is kept current, because the plans' tests read it. */
function wasBuilt(): boolean {
  const record = "packages/core/lib/build.json";
  return existsSync(record) && readJson<{ architectures: string[] }>(record).architectures.length > 0;
}

/** The compiler for this run, after installing what the build lacks; undefined to build the CPU path alone. */
export function chooseCompiler(when: CudaBuild): Nvcc | undefined {
  for (const name of ["cuda", "cmake", "checks"] as const) useInstalled(name);
  const isNeeded = when === "always" || hasGpu();
  if (!isNeeded && when === "if built before" && !wasBuilt()) return undefined;
  let nvcc = findNvcc();
  if (!nvcc && !isNeeded) return undefined;
  if (!nvcc && process.env.CUDACXX) fail(`CUDACXX is ${process.env.CUDACXX}, which is not nvcc 13 or later.`);
  if (!nvcc) install("cuda");
  nvcc ??= findNvcc() ?? fail("The nvcc in .tools/cuda does not run. Delete that folder, and run this again.");
  if (!hasCmake()) install("cmake");
  if (!succeeds(process.env.CXX ?? "c++", "--version")) fail("The CUDA code needs a C++20 compiler: install g++.");
  return nvcc;
}
