import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

export interface Nvcc {
  readonly path: string;
  readonly version: string;
}

const OLDEST_MAJOR = 13;

/** The CUDA compiler that `CUDACXX` names, else the first recent one on the PATH or in /usr/local/cuda. */
export function findNvcc(): Nvcc | undefined {
  const { CUDACXX, PATH = "" } = process.env;
  const folders = [...PATH.split(delimiter), "/usr/local/cuda/bin"];
  for (const path of (CUDACXX ? [CUDACXX] : folders.map((folder) => join(folder, "nvcc"))).filter(existsSync)) {
    const version = spawnSync(path, ["--version"], { encoding: "utf8" }).stdout?.match(/, V([\d.]+)/)?.[1];
    if (version !== undefined && Number.parseInt(version, 10) >= OLDEST_MAJOR) return { path, version };
    console.warn(`Ignoring ${path}: its version is ${version ?? "unknown"}, and CUDA ${OLDEST_MAJOR} is needed.`);
  }
  return undefined;
}
