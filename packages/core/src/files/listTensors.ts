import { dirname, isAbsolute, join } from "node:path";
import { fileURLToPath } from "node:url";
import { isRecord, show, unexpected } from "../expectations.ts";
import { formatError, InputFile } from "./InputFile.ts";
import { readJsonFile } from "./json.ts";
import { listNpy, NPY_MAGIC } from "./npy.ts";
import { listSafetensors } from "./safetensors.ts";
import type { TensorEntry, TensorListing } from "./TensorEntry.ts";

const CONVERT = "convert it in Python with safetensors.torch.save_file";

/** Files that are often mistaken for tensor files, by how they start. */
const LOOKALIKES: readonly [start: RegExp, problem: string][] = [
  [/^version https:\/\/git-lfs/, "this is a Git LFS pointer, not the tensors; run `git lfs pull`"],
  // biome-ignore lint/suspicious/noControlCharactersInRegex: these are binary signatures.
  [/^(PK\x03\x04|\x80[\x02-\x05])/, `this is a PyTorch pickle or a zip archive, which is never opened; ${CONVERT}`],
  [/^GGUF/, "this is a GGUF file, which is not supported"],
  [/^\s*<(!doctype|html)/i, "this is a web page, not the tensors; download the file again"],
];

export function expectPath(path: unknown): string {
  if (path instanceof URL && path.protocol === "file:") return fileURLToPath(path);
  if (typeof path === "string" && path !== "") return path;
  throw unexpected("path", "a file's path", path);
}

async function listFile(file: InputFile): Promise<TensorListing> {
  const start = (await file.read(0, Math.min(file.size, 32))).toString("latin1");
  if (start.startsWith(NPY_MAGIC)) return listNpy(file);
  // A safetensors header's length may begin like a pickle, but it ends in zeros.
  const isSafetensors = start.slice(4, 9) === "\0\0\0\0{";
  const lookalike = isSafetensors ? undefined : LOOKALIKES.find(([pattern]) => pattern.test(start));
  if (lookalike) throw formatError(lookalike[1]);
  return listSafetensors(file);
}

async function listShards(index: InputFile, isWanted: (name: string) => boolean): Promise<TensorListing> {
  const parsed = await readJsonFile(index.path);
  if (!isRecord(parsed) || !isRecord(parsed.weight_map)) throw formatError("the index has no weight_map object");

  const shards = new Map<string, Map<string, TensorEntry>>();
  const entries: TensorEntry[] = [];
  let metadata = {};
  for (const [name, shard] of Object.entries(parsed.weight_map)) {
    // Links are followed, because Hugging Face's cache is made of them; only the names are confined.
    if (typeof shard !== "string" || isAbsolute(shard) || /(^|[/\\])\.\.([/\\]|$)|\0/.test(shard)) {
      throw formatError(`tensor ${show(name)} is in ${show(shard)}, which is not a path inside the index's folder`);
    }
    if (!isWanted(name)) continue;
    if (!shards.has(shard)) {
      const listing = await InputFile.with(join(dirname(index.path), shard), listFile);
      shards.set(shard, new Map(listing.entries.map((entry) => [entry.name, entry])));
      metadata = { ...listing.metadata, ...metadata };
    }
    const entry = shards.get(shard)?.get(name);
    if (!entry) throw formatError(`the index puts tensor ${show(name)} in ${show(shard)}, which does not hold it`);
    entries.push(entry);
  }
  return { entries, metadata };
}

/** Reads a file's headers alone. `isWanted` picks tensors by name; shards that hold none are not opened. */
export async function listTensors(
  path: string | URL,
  isWanted: (name: string) => boolean = () => true,
): Promise<TensorListing> {
  return InputFile.with(expectPath(path), async (file) => {
    if (file.path.endsWith(".json")) return listShards(file, isWanted);
    const { entries, metadata } = await listFile(file);
    return { entries: entries.filter(({ name }) => isWanted(name)), metadata };
  });
}
