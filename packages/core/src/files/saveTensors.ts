import type { FileHandle } from "node:fs/promises";
import { expectKeys, isRecord, show, unexpected } from "../expectations.ts";
import { downloadChunks } from "../runtime/transfers.ts";
import { expectArguments } from "../surplusArguments.ts";
import { retain } from "../tensor/retain.ts";
import { expectTensor, Tensor } from "../tensor/Tensor.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import { expectPath } from "./listTensors.ts";
import { layOutFile, METADATA_KEY, type WrittenEntry } from "./safetensors.ts";
import { writeAtomically } from "./writeAtomically.ts";

export interface SaveOptions {
  readonly metadata?: Readonly<Record<string, string>>;
}

const OTHER_ENDINGS = "np[yz]|json|pth?|ckpt|pkl|pickle|gguf|onnx|h5|hdf5|msgpack|mat|[ct]sv|txt|zip|gz|tar";
const OTHER_FORMATS = new RegExp(`(\\.(${OTHER_ENDINGS})|pytorch_model[\\w-]*\\.bin)$`, "i");

/** Refuses a name that would tell the file's readers to expect another format. */
export function expectSafetensorsName(path: string): void {
  const ending = path.match(OTHER_FORMATS)?.[0];
  if (!ending) return;
  const problem = `only safetensors is written, and ${ending} names another format; end the name in .safetensors`;
  throw new WarpfuseError("ERR_ARGUMENT", `${path}: ${problem}`);
}

async function writeAt(file: FileHandle, bytes: Uint8Array, position: number): Promise<void> {
  for (let done = 0; done < bytes.length; ) {
    done += (await file.write(bytes, done, bytes.length - done, position + done)).bytesWritten;
  }
}

/** Writes a safetensors file whose tensors `produce` makes one at a time, in the order given. Each is disposed. */
export async function writeSafetensors<Entry extends WrittenEntry>(
  path: string,
  entries: readonly Entry[],
  metadata: Readonly<Record<string, string>>,
  produce: (entry: Entry) => Tensor | Promise<Tensor>,
): Promise<void> {
  expectSafetensorsName(path);
  await writeAtomically(path, async (file) => {
    const { header, starts } = layOutFile(entries, metadata);
    await writeAt(file, header, 0);
    for (const entry of entries) {
      using tensor = await produce(entry);
      using rowMajor = tensor.contiguous();
      let position = header.length + (starts.get(entry.name) as number);
      await downloadChunks(rowMajor, async (chunk) => {
        await writeAt(file, chunk, position);
        position += chunk.length;
      });
    }
  });
}

/** A promise, a Map and their like show no properties, and would be saved as nothing. */
function showsContents(value: unknown): boolean {
  if (!isRecord(value) || Symbol.iterator in value || typeof value.then === "function") return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null || Object.keys(value).length > 0;
}

/**
 * Writes a safetensors file atomically, in bounded host memory. The tensors may be disposed at once,
 * but must not be written to until the promise settles.
 */
export async function saveTensors(
  path: string | URL,
  tensors: Readonly<Record<string, Tensor>>,
  options: SaveOptions = {},
): Promise<void> {
  expectArguments("saveTensors", arguments, 3);
  const target = expectPath(path);
  if (!showsContents(options)) throw unexpected("saveTensors: options", "an object", options);
  expectKeys("saveTensors: options", options as unknown, ["metadata"]);
  const { metadata = {} } = options;
  if (!showsContents(metadata) || Object.values(metadata).some((value) => typeof value !== "string")) {
    throw unexpected("saveTensors: metadata", "an object of strings", metadata);
  }
  if (!showsContents(tensors) || tensors instanceof Tensor) {
    throw unexpected("saveTensors: tensors", "an object of named tensors", tensors);
  }
  for (const [name, tensor] of Object.entries(tensors)) {
    if (name === METADATA_KEY) throw new WarpfuseError("ERR_ARGUMENT", `saveTensors: the name ${name} is reserved`);
    expectTensor(`saveTensors: ${show(name)}`, tensor);
    tensor.device.runtime.refuseInCapture("saveTensors");
  }

  const entries = Object.entries(tensors).map(([name, it]) => ({
    name,
    dtype: it.dtype,
    shape: it.shape,
    handle: retain(it),
  }));
  try {
    await Promise.all([...new Set(entries.map(({ handle }) => handle.device))].map((device) => device.synchronize()));
    await writeSafetensors(target, entries, metadata, ({ handle }) => handle);
  } finally {
    for (const { handle } of entries) handle.dispose();
  }
}
