import { type DType, itemBytes } from "../dtypes/dtype.ts";
import { isRecord, show, showShape } from "../expectations.ts";
import { Layout } from "../tensor/Layout.ts";
import { formatError, type InputFile } from "./InputFile.ts";
import { MOST_JSON_BYTES, parseJson } from "./json.ts";
import type { TensorEntry, UnreadableEntry } from "./TensorEntry.ts";

export const METADATA_KEY = "__metadata__";

const LONGEST_NAME = 2 ** 16;

export type StoredEntry = TensorEntry | UnreadableEntry;

/** All that one file's header says. */
export interface FileHeader {
  readonly entries: readonly StoredEntry[];
  readonly metadata: Readonly<Record<string, string>>;
}

/** A tensor to write. With `copyOf`, it holds the bytes of that tensor, whose dtype and shape the header gets. */
export interface WrittenEntry extends Pick<TensorEntry, "name" | "dtype" | "shape"> {
  readonly copyOf?: UnreadableEntry;
}

const STORED_NAMES: Readonly<Record<DType, string>> = {
  bool: "BOOL",
  uint8: "U8",
  int8: "I8",
  int16: "I16",
  int32: "I32",
  int64: "I64",
  float16: "F16",
  bfloat16: "BF16",
  float32: "F32",
  float64: "F64",
  float8_e4m3fn: "F8_E4M3",
  float8_e5m2: "F8_E5M2",
  float8_e8m0fnu: "F8_E8M0",
};
const DTYPE_OF = new Map(Object.entries(STORED_NAMES).map(([dtype, stored]) => [stored, dtype as DType]));

/** The layout that a file claims for a tensor. */
export function storedLayout(name: string, shape: unknown, dtype: DType): Layout {
  try {
    return Layout.checked(shape, dtype);
  } catch (error) {
    throw formatError(`tensor ${show(name)}: ${(error as Error).message}`);
  }
}

function checkName(name: string): void {
  if (name.length <= LONGEST_NAME) return;
  throw formatError(`the name ${show(name)} has ${name.length} characters, above the limit of ${LONGEST_NAME}`);
}

function readEntry(file: InputFile, dataStart: number, name: string, stored: unknown): StoredEntry {
  checkName(name);
  if (!isRecord(stored)) throw formatError(`the header's entry for ${show(name)} is not an object`);
  if (typeof stored.dtype !== "string") throw formatError(`tensor ${show(name)} has the dtype ${show(stored.dtype)}`);
  const dtype = DTYPE_OF.get(stored.dtype);
  const { shape, byteLength } = storedLayout(name, stored.shape, dtype ?? "uint8");
  const offsets = stored.data_offsets;
  if (
    !Array.isArray(offsets) ||
    offsets.length !== 2 ||
    !offsets.every((it) => Number.isSafeInteger(it) && it >= 0) ||
    offsets[0] > offsets[1]
  ) {
    throw formatError(`tensor ${show(name)} has the invalid offsets ${show(offsets)}`);
  }
  const [start, end] = offsets;
  if (dataStart + end > file.size) {
    const range = `offsets ${showShape(offsets)} are out of range of ${file.size - dataStart} data bytes`;
    throw formatError(`tensor ${show(name)}: ${range}; the file is truncated or damaged`);
  }
  const place = { path: file.path, byteOffset: dataStart + start, byteLength: end - start };
  if (!dtype) {
    const problem = `tensor ${show(name)} has the unsupported dtype ${show(stored.dtype)}`;
    return { name, dtype: stored.dtype, shape, ...place, problem };
  }
  if (end - start !== byteLength) {
    const need = `${dtype} ${showShape(shape)} needs ${byteLength} bytes`;
    throw formatError(`tensor ${show(name)}: ${need}, but its offsets ${showShape(offsets)} span ${end - start}`);
  }
  return { name, dtype, shape, ...place };
}

export async function listSafetensors(file: InputFile): Promise<FileHeader> {
  const claimed = (await file.read(0, 8)).readBigUInt64LE();
  if (claimed > MOST_JSON_BYTES) {
    throw formatError(`the header claims ${claimed} bytes, above the limit of 100 MB; is this a safetensors file?`);
  }
  const header = parseJson(await file.read(8, Number(claimed)), "the header");
  if (!isRecord(header)) throw formatError("the header is not a JSON object");
  const metadata = header[METADATA_KEY] ?? {};
  if (!isRecord(metadata) || Object.values(metadata).some((value) => typeof value !== "string")) {
    throw formatError(`${METADATA_KEY} must be an object of strings`);
  }

  const entries = Object.entries(header)
    .filter(([name]) => name !== METADATA_KEY)
    .map(([name, stored]) => readEntry(file, 8 + Number(claimed), name, stored));
  const inOrder = entries.filter((entry) => entry.byteLength > 0).sort((a, b) => a.byteOffset - b.byteOffset);
  for (let i = 1; i < inOrder.length; i++) {
    const before = inOrder[i - 1];
    const entry = inOrder[i];
    if (entry.byteOffset >= before.byteOffset + before.byteLength) continue;
    throw formatError(`the offsets of tensors ${show(before.name)} and ${show(entry.name)} overlap`);
  }
  return { entries, metadata: metadata as Record<string, string> };
}

function elementBytes({ dtype, copyOf }: WrittenEntry): number {
  return copyOf ? copyOf.byteLength / new Layout("uint8", copyOf.shape).count || 1 : itemBytes(dtype);
}

/** A file's length and header, and where each tensor starts after them. */
export function layOutFile(
  tensors: readonly WrittenEntry[],
  metadata: Readonly<Record<string, string>>,
): { header: Buffer; starts: ReadonlyMap<string, number> } {
  const starts = new Map<string, number>();
  let end = 0;
  // Widest elements first, so that every tensor is aligned for readers that map the file.
  const inOrder = tensors.toSorted((a, b) => elementBytes(b) - elementBytes(a));
  const entries: [string, unknown][] = inOrder.map(({ name, dtype, shape, copyOf }) => {
    checkName(name);
    starts.set(name, end);
    end += new Layout(dtype, shape).byteLength;
    const stored = { dtype: copyOf?.dtype ?? STORED_NAMES[dtype], shape: copyOf?.shape ?? shape };
    return [name, { ...stored, data_offsets: [starts.get(name), end] }];
  });
  if (Object.keys(metadata).length > 0) entries.unshift([METADATA_KEY, metadata]);
  const json = Buffer.from(JSON.stringify(Object.fromEntries(entries)));
  if (json.length > MOST_JSON_BYTES) throw formatError("the header would be above the limit of 100 MB");
  // Spaces pad the header, so that the data starts 8-byte aligned.
  const header = Buffer.alloc(8 + Math.ceil(json.length / 8) * 8, " ");
  header.writeBigUInt64LE(BigInt(header.length - 8));
  json.copy(header, 8);
  return { header, starts };
}
