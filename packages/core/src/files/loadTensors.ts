import { itemBytes } from "../dtypes/dtype.ts";
import { callSynchronously, expectKeys, show, unexpected } from "../expectations.ts";
import { Device } from "../runtime/Device.ts";
import { device as deviceNamed } from "../runtime/devices.ts";
import { CHUNK_BYTES } from "../runtime/transfers.ts";
import { expectArguments } from "../surplusArguments.ts";
import { Layout } from "../tensor/Layout.ts";
import type { Tensor } from "../tensor/Tensor.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import { Checkpoint } from "./Checkpoint.ts";
import { formatError, InputFile } from "./InputFile.ts";
import { expectPath } from "./listTensors.ts";
import type { TensorEntry } from "./TensorEntry.ts";

export interface LoadOptions {
  /** Default: `device()`. */
  readonly device?: Device | string;
  /** The tensors to read. A listed name that the file lacks is an error. Default: all. */
  readonly names?: readonly string[] | ((name: string) => boolean);
}

export interface TensorFile {
  readonly tensors: Record<string, Tensor>;
  readonly metadata: Readonly<Record<string, string>>;
}

/** Node reads files on four threads. With more readers than that, some upload while four read. */
const READERS = 8;

function swapBytes({ buffer, byteOffset, length }: Uint8Array, item: number): void {
  const bytes = Buffer.from(buffer, byteOffset, length);
  if (item === 2) bytes.swap16();
  if (item === 4) bytes.swap32();
  if (item === 8) bytes.swap64();
}

/** Fills tensors from one file, a chunk at a time through staging buffers. */
async function stream(file: InputFile, { runtime }: Device, targets: [TensorEntry, Tensor][]): Promise<void> {
  const chunks = targets.flatMap(([entry, tensor]) =>
    Array.from({ length: Math.ceil(entry.byteLength / CHUNK_BYTES) }, (_, i) => ({
      entry,
      tensor,
      at: i * CHUNK_BYTES,
    })),
  );
  let next = 0;
  const reader = async (): Promise<void> => {
    try {
      while (next < chunks.length) {
        const { entry, tensor, at } = chunks[next++];
        const length = Math.min(CHUNK_BYTES, entry.byteLength - at);
        using staging = runtime.backend.borrowStaging(length);
        const bytes = staging.bytes.subarray(0, length);
        await file.readInto(bytes, entry.byteOffset + at);
        if (entry.isBigEndian) swapBytes(bytes, itemBytes(entry.dtype));
        runtime.backend.upload(runtime.uploads.stream, tensor.region, at, bytes);
        await runtime.finished([runtime.uploads]);
      }
    } finally {
      next = chunks.length;
    }
  };
  // Every reader must stop before a failure frees the tensors.
  for (const outcome of await Promise.allSettled(Array.from({ length: READERS }, reader))) {
    if (outcome.status === "rejected") throw outcome.reason;
  }
}

/** Reads the listed tensors onto a device, as row-major tensors in the same order. */
export async function loadEntries(entries: readonly TensorEntry[], device: Device): Promise<Tensor[]> {
  const tensors: Tensor[] = [];
  try {
    for (const { dtype, shape, isColumnMajor } of entries) {
      tensors.push(device.allocateForUpload(new Layout(dtype, isColumnMajor ? shape.toReversed() : shape)));
    }
    for (const path of new Set(entries.map((entry) => entry.path))) {
      const targets = entries.flatMap((entry, i): [TensorEntry, Tensor][] =>
        entry.path === path ? [[entry, tensors[i]]] : [],
      );
      await InputFile.with(path, (file) => stream(file, device, targets));
    }
    for (const [i, { shape, isColumnMajor }] of entries.entries()) {
      if (!isColumnMajor) continue;
      using stored = tensors[i];
      using transposed = stored.permute(...[...shape.keys()].reverse());
      tensors[i] = transposed.contiguous();
    }
    return tensors;
  } catch (error) {
    for (const tensor of tensors) tensor.dispose();
    throw error;
  }
}

/** Reads a safetensors file, a shard index, a model's folder or an npy file onto a device, in bounded host memory. */
export async function loadTensors(path: string | URL, options: LoadOptions = {}): Promise<TensorFile> {
  expectArguments("loadTensors", arguments, 2);
  expectKeys("loadTensors: options", options as unknown, ["device", "names"]);
  const device = options.device instanceof Device ? options.device : deviceNamed(options.device);
  const { names = () => true } = options;
  if (typeof names !== "function" && !Array.isArray(names)) {
    throw unexpected("loadTensors: names", "a list or a function", names);
  }
  const missing = new Set(typeof names === "function" ? [] : names);
  const checkpoint = await Checkpoint.open(expectPath(path), (name) =>
    typeof names === "function" ? callSynchronously("loadTensors: names", () => names(name)) : missing.delete(name),
  );
  const { entries, unreadable = [], metadata } = checkpoint.chosen;
  for (const entry of unreadable) throw formatError(`${entry.path}: ${entry.problem}; leave it out with names`);
  for (const name of missing)
    throw new WarpfuseError("ERR_ARGUMENT", `${path}: there is no tensor named ${show(name)}`);

  const tensors = await loadEntries(entries, device);
  // Without a prototype, `__proto__` and `constructor` are names like any other.
  const named: Record<string, Tensor> = Object.create(null);
  for (const [i, { name }] of entries.entries()) named[name] = tensors[i];
  return { tensors: named, metadata };
}
