import { itemBytes } from "../dtypes/dtype.ts";
import { expectKeys, isRecord, show, unexpected } from "../expectations.ts";
import type { TensorSpec } from "../op/OpDefinition.ts";
import { downloadChunks } from "../runtime/transfers.ts";
import { retain } from "../tensor/retain.ts";
import { expectTensor, Tensor } from "../tensor/Tensor.ts";
import { WarpfuseError } from "../WarpfuseError.ts";
import { expectPath } from "./listTensors.ts";
import { encodeHeader, METADATA_KEY } from "./safetensors.ts";
import { writeAtomically } from "./writeAtomically.ts";

export interface SaveOptions {
  readonly metadata?: Readonly<Record<string, string>>;
}

/** Writes a safetensors file whose tensors `produce` makes one at a time, in the order given. Each is disposed. */
export function writeSafetensors<Entry extends TensorSpec & { readonly name: string }>(
  path: string,
  entries: readonly Entry[],
  metadata: Readonly<Record<string, string>>,
  produce: (entry: Entry) => Tensor | Promise<Tensor>,
): Promise<void> {
  return writeAtomically(path, async (file) => {
    await file.writeFile(encodeHeader(entries, metadata));
    for (const entry of entries) {
      using tensor = await produce(entry);
      using rowMajor = tensor.contiguous();
      await downloadChunks(rowMajor, (chunk) => file.writeFile(chunk));
    }
  });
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
  const target = expectPath(path);
  expectKeys("saveTensors: options", options as unknown, ["metadata"]);
  const { metadata = {} } = options;
  if (!isRecord(metadata) || Object.values(metadata).some((value) => typeof value !== "string")) {
    throw unexpected("saveTensors: metadata", "an object of strings", metadata);
  }
  if (!isRecord(tensors) || tensors instanceof Tensor || tensors instanceof Map) {
    throw unexpected("saveTensors: tensors", "an object of named tensors", tensors);
  }
  for (const [name, tensor] of Object.entries(tensors)) {
    if (name === METADATA_KEY) throw new WarpfuseError("ERR_ARGUMENT", `saveTensors: the name ${name} is reserved`);
    expectTensor(`saveTensors: ${show(name)}`, tensor);
    tensor.device.runtime.refuseInCapture("saveTensors");
  }

  // Widest elements first, so that every tensor is aligned for readers that map the file.
  const entries = Object.entries(tensors)
    .map(([name, it]) => ({ name, dtype: it.dtype, shape: it.shape, handle: retain(it) }))
    .sort((a, b) => itemBytes(b.dtype) - itemBytes(a.dtype));
  try {
    await Promise.all([...new Set(entries.map(({ handle }) => handle.device))].map((device) => device.synchronize()));
    await writeSafetensors(target, entries, metadata, ({ handle }) => handle);
  } finally {
    for (const { handle } of entries) handle.dispose();
  }
}
