// Programs that the build and the checks need, installed into the checkout's .tools/ from conda-forge or from PyPI.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { fail, succeeds, tryRun } from "../shell.ts";

interface Toolset {
  readonly title: string;
  readonly conda: readonly string[];
  readonly wheels: readonly string[];
  /** Links that a wheel cannot hold, with their targets. */
  readonly wheelLinks?: Readonly<Record<string, string>>;
}

const TOOLSETS = {
  cuda: {
    title: "the CUDA 13 compiler",
    conda: ["cuda-nvcc=13.0", "cuda-cudart-static=13.0"],
    wheels: ["cuda-nvcc", "cuda-crt", "nvvm", "cuda-runtime", "cuda-cccl"].map((name) => `nvidia-${name}==13.0.*`),
    wheelLinks: { "nvidia/cu13/lib64": "lib", "nvidia/cu13/lib/libcudart.so": "libcudart.so.13" },
  },
  cmake: { title: "CMake and Ninja", conda: ["cmake=3.31", "ninja"], wheels: ["cmake==3.31.*", "ninja"] },
  checks: {
    title: "the linters, cuobjdump and NVRTC",
    conda: [
      "clang-format=22",
      "ruff=0.16",
      "ty=0.0.28",
      "cuda-nvrtc=13.0",
      "cuda-cuobjdump=13.0",
      "cuda-nvdisasm=13.0",
    ],
    wheels: [
      ...["clang-format==22.*", "ruff==0.16.*", "ty==0.0.28"],
      ...["nvidia-cuda-nvrtc==13.0.*", "nvidia-cuda-cuobjdump==13.2.*", "nvidia-cuda-nvdisasm==13.2.*"],
    ],
  },
} satisfies Record<string, Toolset>;

type Name = keyof typeof TOOLSETS;

/** Where either source puts programs. The wheels' own come before their wrappers in bin/, which need Python. */
const PROGRAM_FOLDERS = ["nvidia/cu13/bin", "cmake/data/bin", "clang_format/data/bin", "bin"];
const NVRTC_PATHS = ["lib/libnvrtc.so.13", "nvidia/cu13/lib/libnvrtc.so.13"];

const folderOf = (name: Name): string => resolve(".tools", name);
/** Lists the packages. It is written last, so that an interrupted install is done again, as is an outdated one. */
const receiptOf = (name: Name): string => join(folderOf(name), "installed");

/** Puts a toolset on this process's PATH, and says whether it is installed. */
export function useInstalled(name: Name): boolean {
  if (!existsSync(receiptOf(name)) || readFileSync(receiptOf(name), "utf8") !== TOOLSETS[name].conda.join())
    return false;
  const present = (paths: string[]): string[] => paths.map((it) => join(folderOf(name), it)).filter(existsSync);
  process.env.PATH = [...present(PROGRAM_FOLDERS), process.env.PATH].join(delimiter);
  for (const path of present(NVRTC_PATHS)) process.env.WARPFUSE_NVRTC ??= path;
  return true;
}

function download({ title, conda, wheels, wheelLinks = {} }: Toolset, folder: string): void {
  if (succeeds("micromamba", "--version")) {
    const flags = ["--yes", "--quiet", "--prefix", folder, "--override-channels", "--channel", "conda-forge"];
    if (!tryRun("micromamba", ["create", ...flags, ...conda])) fail(`micromamba could not install ${title}.`);
  } else if (succeeds("python3", "-m", "pip", "--version")) {
    const env = { ...process.env, PIP_ROOT_USER_ACTION: "ignore", PIP_DISABLE_PIP_VERSION_CHECK: "1" };
    const flags = ["--quiet", "--only-binary=:all:", "--target", folder];
    if (!tryRun("python3", ["-m", "pip", "install", ...flags, ...wheels], { env }))
      fail(`pip could not install ${title}.`);
    for (const [link, target] of Object.entries(wheelLinks)) symlinkSync(target, join(folder, link));
  } else {
    fail(`Installing ${title} needs micromamba or Python's pip. Install one of them, and run this again.`);
  }
}

export function install(name: Name): void {
  if (useInstalled(name)) return;
  console.log(`Installing ${TOOLSETS[name].title} into .tools/${name}`);
  rmSync(folderOf(name), { recursive: true, force: true });
  download(TOOLSETS[name], folderOf(name));
  writeFileSync(receiptOf(name), TOOLSETS[name].conda.join());
  useInstalled(name);
}

/** CMake 3.25 or later, with something to run its build. */
export function hasCmake(): boolean {
  const version = spawnSync("cmake", ["--version"], { encoding: "utf8" }).stdout?.match(/\d+\.\d+/)?.[0] ?? "0";
  const isRecent = version.localeCompare("3.25", "en", { numeric: true }) >= 0;
  return isRecent && (succeeds("ninja", "--version") || succeeds("make", "--version"));
}
