import { join } from "node:path";
import { WarpfuseError } from "../WarpfuseError.ts";

/** One of NVIDIA's libraries that is loaded only when it is needed. */
export interface OptionalLibrary {
  readonly name: string;
  /** Such as `libnvrtc.so.13`. */
  readonly file: string;
  /** The variable that may hold its whole path. */
  readonly variable: string;
  readonly condaPackage: string;
}

/** Calls `open` with each place where the library may be, until one works. `open` gives the loader's error, if any. */
export function openLibrary(
  { name, file, variable, condaPackage }: OptionalLibrary,
  open: (path: string) => string | undefined,
): void {
  const { CONDA_PREFIX, CUDA_HOME = "/usr/local/cuda", [variable]: given } = process.env;
  const folders = [...(CONDA_PREFIX ? [join(CONDA_PREFIX, "lib")] : []), join(CUDA_HOME, "lib64")];
  const errors: string[] = [];
  for (const path of given ? [given] : [file, ...folders.map((folder) => join(folder, file))]) {
    const error = open(path);
    if (error === undefined) return;
    errors.push(error);
  }
  const remedy =
    `Install it (conda-forge's ${condaPackage}, or from NVIDIA), ` +
    `and put its folder in LD_LIBRARY_PATH or its path in ${variable}.`;
  throw new WarpfuseError("ERR_DEVICE", `${name} does not load: ${errors[0]}. ${remedy}`);
}
