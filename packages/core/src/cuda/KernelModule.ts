import { existsSync } from "node:fs";
import { settings } from "../settings.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import { loadAddon } from "./loadAddon.ts";

/** Must equal kAbi in registry.h. */
const ABI = 1;

/** A member of a kernel's parameter struct. An array is a struct whose members are named by index. */
export interface Field {
  readonly name: string;
  readonly type: "pointer" | "integer" | "float32" | "float64" | "tensorMap" | "struct";
  readonly offset: number;
  readonly bytes: number;
  readonly members: readonly Field[];
}

export interface BlockShape {
  readonly threads: number;
  readonly sharedBytes: number;
}

export interface KernelDescription extends BlockShape {
  readonly params: Field;
}

export interface LoadedKernel {
  readonly handle: number;
  readonly blocksPerSm: number;
  /** Whether it is launched as a programmatic dependent of the kernel before it. */
  readonly startsEarly: boolean;
}

interface KernelAddon {
  readonly abi: number;
  readonly kernels: Readonly<Record<string, KernelDescription>>;
  load(name: string, request: BlockShape & { ordinal: number }): LoadedKernel;
}

/** A package's compiled kernels, loaded on first use. Describing them needs no GPU. */
export class KernelModule {
  readonly packageName: string;
  readonly #url: URL;
  #addon: KernelAddon | undefined;

  constructor(packageName: string, url: URL) {
    this.packageName = packageName;
    this.#url = url;
  }

  get isBuilt(): boolean {
    return existsSync(this.#url);
  }

  #open(): KernelAddon {
    this.#addon ??= loadAddon<KernelAddon>(this.#url, this.packageName);
    if (this.#addon.abi === ABI) return this.#addon;
    const message = `${this.packageName} was built for another @warpfuse/core; install the same release of both`;
    throw new WarpfuseError("ERR_DEVICE", message);
  }

  names(): string[] {
    return Object.keys(this.#open().kernels);
  }

  describe(name: string): KernelDescription {
    const { kernels } = this.#open();
    if (Object.hasOwn(kernels, name)) return kernels[name];
    throw new WarpfuseError("ERR_CONFIG", `${this.packageName} has no kernel named ${name}`);
  }

  load(name: string, ordinal: number, block: BlockShape): LoadedKernel {
    const loaded = this.#open().load(name, { ordinal, ...block });
    return { ...loaded, startsEarly: loaded.startsEarly && settings.startsEarly };
  }
}
