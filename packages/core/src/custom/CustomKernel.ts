import type { CudaBackend } from "../cuda/CudaBackend.ts";
import type { CustomFunction } from "../cuda/Driver.ts";
import { DTYPES, type DType } from "../dtypes/dtype.ts";
import { encode } from "../dtypes/numbers.ts";
import { expectInteger, expectKeys, isRecord, unexpected } from "../expectations.ts";
import { H100, isHopper } from "../op/targets.ts";
import { Device } from "../runtime/Device.ts";
import { device as deviceNamed } from "../runtime/devices.ts";
import { settings } from "../settings.ts";
import { expectArguments } from "../surplusArguments.ts";
import { expectTensor, Tensor } from "../tensor/Tensor.ts";
import { attempt, attributed, WarpfuseError } from "../WarpfuseError.ts";
import { type Compiled, compile } from "./compile.ts";

export interface CompileOptions {
  /** Default: the default device. On the CPU the source is compiled for an H100, and cannot be launched. */
  readonly device?: Device;
  /** More of NVRTC's options, such as `-DTILE=64` or `-I/usr/local/cuda/include`. */
  readonly flags?: readonly string[];
}

type Extent = number | readonly [x: number, y?: number, z?: number];

export interface LaunchShape {
  readonly grid: Extent;
  readonly block: Extent;
  /** Dynamic shared memory. */
  readonly sharedBytes?: number;
}

/** A scalar with its type, such as `{ int32: 4 }` or `{ float32: 0.5 }`. */
export type TypedScalar = { [D in DType]: Readonly<Record<D, number | bigint | boolean>> }[DType];

/** A tensor is passed as the address of its first element, and `null` as a null pointer. */
export type KernelArgument = Tensor | TypedScalar | null;

function threeSizes(name: string, extent: Extent, least: number): number[] {
  const sizes = [extent].flat();
  if (sizes.length < 1 || sizes.length > 3) throw unexpected(name, "one to three sizes", extent);
  return [0, 1, 2].map((axis) => expectInteger(name, sizes[axis] ?? (axis > 0 ? 1 : undefined), least, 2 ** 31 - 1));
}

function scalarBytes(name: string, scalar: unknown): Uint8Array {
  const entries = isRecord(scalar) ? Object.entries(scalar) : [];
  if (entries.length === 1 && DTYPES.includes(entries[0][0] as DType))
    return encode([entries[0][1] as number], entries[0][0] as DType);
  throw unexpected(name, "a tensor, null, or a typed scalar such as { int32: 4 }", scalar);
}

/** A kernel of your own, from `compileKernel`. */
export class CustomKernel {
  readonly name: string;
  readonly device: Device;
  readonly #function: CustomFunction | undefined;

  /** @internal */
  constructor(name: string, device: Device, { cubin, symbol }: Compiled) {
    const { driver, ordinal } = device.runtime.backend as CudaBackend;
    this.name = name;
    this.device = device;
    this.#function = device.kind === "cuda" ? driver.loadCustom(ordinal, cubin, symbol) : undefined;
  }

  #bytesOf(name: string, argument: KernelArgument): Uint8Array {
    if (!(argument instanceof Tensor)) return scalarBytes(name, argument === null ? { int64: 0 } : argument);
    expectTensor(name, argument);
    if (argument.device === this.device) return encode([argument.pointer], "int64");
    throw new WarpfuseError(
      "ERR_DEVICE",
      `${name} is on ${argument.device.id}, but the kernel is on ${this.device.id}`,
    );
  }

  /** Queues the kernel on the current stream. The arguments' number and sizes are checked; their meaning cannot be. */
  launch(shape: LaunchShape, ...args: readonly KernelArgument[]): void {
    attempt(this.name, () => {
      if (!this.#function)
        throw new WarpfuseError("ERR_DEVICE", "a compiled kernel needs a GPU, but its device is the CPU");
      const { handle, parameterBytes } = this.#function;
      expectKeys("the launch shape", shape as unknown, ["grid", "block", "sharedBytes"]);
      const grid = threeSizes("grid", shape.grid, 0);
      const block = threeSizes("block", shape.block, 1);
      const sharedBytes = expectInteger(
        "sharedBytes",
        shape.sharedBytes ?? 0,
        0,
        this.device.info.sharedMemoryPerBlock,
      );
      if (args.length !== parameterBytes.length) {
        throw new WarpfuseError(
          "ERR_ARGUMENT",
          `the kernel takes ${parameterBytes.length} arguments, but ${args.length} came`,
        );
      }
      const values = args.map((argument, i) => this.#bytesOf(`argument ${i + 1}`, argument));
      const wrong = values.findIndex(({ length }, i) => length !== parameterBytes[i]);
      if (wrong >= 0) throw unexpected(`argument ${wrong + 1}`, `${parameterBytes[wrong]} bytes wide`, args[wrong]);
      if (grid.includes(0)) return;

      const { runtime } = this.device;
      const { driver, ordinal } = runtime.backend as CudaBackend;
      driver.launchCustom(ordinal, runtime.current.stream, handle, [...grid, ...block, sharedBytes], values);
      if (settings.check && !runtime.current.captured) runtime.block();
    });
  }
}

/** Compiles CUDA C++ with NVRTC, off the event loop and through a cache on disk. `name` may be a template instance. */
export async function compileKernel(source: string, name: string, options: CompileOptions = {}): Promise<CustomKernel> {
  expectArguments("compileKernel", arguments, 3);
  try {
    for (const [what, text] of Object.entries({ source, name }))
      if (typeof text !== "string") throw unexpected(what, "a string", text);
    expectKeys("options", options as unknown, ["device", "flags"]);
    const { device = deviceNamed(), flags = [] } = options;
    if (!(device instanceof Device)) throw unexpected("device", "a device", device);
    if (!Array.isArray(flags) || flags.some((flag) => typeof flag !== "string"))
      throw unexpected("flags", "an array of strings", flags);
    const target = device.kind === "cuda" ? device.info : H100;
    const architecture = `sm_${target.computeCapability.join("")}${isHopper(target) ? "a" : ""}`;
    return new CustomKernel(
      name,
      device,
      await compile(source, name, [`--gpu-architecture=${architecture}`, ...flags]),
    );
  } catch (error) {
    throw attributed("compileKernel", error);
  }
}
