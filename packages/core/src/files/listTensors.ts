import { dirname, isAbsolute, join } from "node:path";
import { fileURLToPath } from "node:url";
import { isRecord, show, unexpected } from "../expectations.ts";
import { expectArguments } from "../surplusArguments.ts";
import { formatError, InputFile } from "./InputFile.ts";
import { readJsonFile } from "./json.ts";
import { listNpy, NPY_MAGIC } from "./npy.ts";
import { type FileHeader, listSafetensors, type StoredEntry } from "./safetensors.ts";
import type { TensorEntry, TensorListing, UnreadableEntry } from "./TensorEntry.ts";
import { weightsFileOf } from "./weightsFileOf.ts";

/** One file of a checkpoint. */
export interface Shard {
  readonly entries: ReadonlyMap<string, StoredEntry>;
  readonly metadata: Readonly<Record<string, string>>;
  readonly version: string;
}

/** The headers that were read to find some tensors. */
export interface Headers {
  /** The index, or the only file. */
  readonly path: string;
  /** The file of every tensor, wanted or not. */
  readonly places: ReadonlyMap<string, string>;
  readonly shards: ReadonlyMap<string, Shard>;
  readonly wanted: readonly StoredEntry[];
}

const CONVERT = "convert it in Python with safetensors.torch.save_file";
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are binary signatures.
const PICKLE_OR_ZIP = /^(PK\x03\x04|\x80[\x02-\x05])/;
const GGUF = /^GGUF/;

/** Files that are often mistaken for tensor files, by how they start. */
const LOOKALIKES: readonly [start: RegExp, problem: string][] = [
  [/^version https:\/\/git-lfs/, "this is a Git LFS pointer, not the tensors; run `git lfs pull`"],
  [PICKLE_OR_ZIP, `this is a PyTorch pickle or a zip archive, which is never opened; ${CONVERT}`],
  [GGUF, "this is a GGUF file, which is not supported"],
  [/^\s*<(!doctype|html)/i, "this is a web page, not the tensors; download the file again"],
];

export function expectPath(path: unknown): string {
  if (path instanceof URL && path.protocol === "file:") return fileURLToPath(path);
  if (typeof path === "string" && path !== "") return path;
  throw unexpected("path", "a file's path", path);
}

async function startOf(file: InputFile): Promise<string> {
  return (await file.read(0, Math.min(file.size, 32))).toString("latin1");
}

/** A safetensors header's length may begin like a pickle or like JSON, but it ends in zeros. */
function isSafetensors(start: string): boolean {
  return start.slice(4, 8) === "\0\0\0\0" && /[{\s]/.test(start[8]);
}

/** Whether the file begins as one of tensors does, in any format. */
export async function looksLikeTensors(file: InputFile): Promise<boolean> {
  const start = await startOf(file);
  return isSafetensors(start) || start.startsWith(NPY_MAGIC) || PICKLE_OR_ZIP.test(start) || GGUF.test(start);
}

async function listFile(file: InputFile): Promise<FileHeader> {
  const start = await startOf(file);
  if (start.startsWith(NPY_MAGIC)) return listNpy(file);
  const lookalike = isSafetensors(start) ? undefined : LOOKALIKES.find(([pattern]) => pattern.test(start));
  if (lookalike) throw formatError(lookalike[1]);
  return listSafetensors(file);
}

export async function readShard(file: InputFile): Promise<Shard> {
  const { entries, metadata } = await listFile(file);
  return { entries: new Map(entries.map((entry) => [entry.name, entry])), metadata, version: file.version };
}

/** The path of each tensor's shard. */
export async function readIndex(path: string): Promise<Map<string, string>> {
  const parsed = await readJsonFile(path);
  if (!isRecord(parsed) || !isRecord(parsed.weight_map)) throw formatError("the index has no weight_map object");
  const places = new Map<string, string>();
  for (const [name, shard] of Object.entries(parsed.weight_map)) {
    // Links are followed, because Hugging Face's cache is made of them; only the names are confined.
    if (typeof shard !== "string" || isAbsolute(shard) || /(^|[/\\])\.\.([/\\]|$)|\0/.test(shard)) {
      throw formatError(`tensor ${show(name)} is in ${show(shard)}, which is not a path inside the index's folder`);
    }
    places.set(name, join(dirname(path), shard));
  }
  return places;
}

/** Opens only the shards that hold a wanted tensor. */
export async function readHeaders(fileOrFolder: string, isWanted: (name: string) => boolean): Promise<Headers> {
  const path = await weightsFileOf(fileOrFolder);
  return InputFile.with(path, async (file) => {
    const start = await startOf(file);
    const isIndex = !isSafetensors(start) && (/\.json$/i.test(path) || /^(\xef\xbb\xbf)?\s*\{\s*"/.test(start));
    const only = isIndex ? undefined : await readShard(file);
    const places = only ? new Map([...only.entries.keys()].map((name) => [name, path])) : await readIndex(path);
    const shards = new Map(only && [[path, only]]);
    const wanted: StoredEntry[] = [];
    for (const [name, place] of places) {
      if (!isWanted(name)) continue;
      if (!shards.has(place)) shards.set(place, await InputFile.with(place, readShard));
      const entry = shards.get(place)?.entries.get(name);
      if (!entry) throw formatError(`the index puts tensor ${show(name)} in ${show(place)}, which does not hold it`);
      wanted.push(entry);
    }
    return { path, places, shards, wanted };
  });
}

/** Where shards disagree about a key of the metadata, the first wins. */
export function listingOf(stored: readonly StoredEntry[], shards: Iterable<Shard>): TensorListing {
  const entries = stored.filter((it): it is TensorEntry => !("problem" in it));
  const unreadable = stored.filter((it): it is UnreadableEntry => "problem" in it);
  const metadata = Object.fromEntries([...shards].reverse().flatMap((it) => Object.entries(it.metadata)));
  return { entries, ...(unreadable.length > 0 && { unreadable }), metadata };
}

/**
 * Reads the headers alone, of a file, a shard index or a model's folder. `isWanted` picks tensors by name; shards that
 * hold none are not opened.
 */
export async function listTensors(
  path: string | URL,
  isWanted: (name: string) => boolean = () => true,
): Promise<TensorListing> {
  expectArguments("listTensors", arguments, 2);
  const { wanted, shards } = await readHeaders(expectPath(path), isWanted);
  return listingOf(wanted, shards.values());
}
