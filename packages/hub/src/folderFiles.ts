import { isUtf8 } from "node:buffer";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { formatError, isRecord, type JsonObject, readJsonFile } from "@warpfuse/core/kit";

/** A file's text, or undefined if the folder lacks it. */
export async function readText(folder: string, name: string): Promise<string | undefined> {
  const path = join(folder, name);
  if (!existsSync(path)) return undefined;
  const bytes = await readFile(path);
  if (!isUtf8(bytes)) throw formatError(`${path}: the file's encoding is not UTF-8`);
  const text = new TextDecoder().decode(bytes);
  if (!text.startsWith("version https://git-lfs")) return text;
  throw formatError(`${path}: this is a Git LFS pointer, not the file; run \`git lfs pull\``);
}

/** A file's JSON object, or undefined if the folder lacks it. */
export async function readObject(folder: string, name: string): Promise<JsonObject | undefined> {
  const path = join(folder, name);
  if (!existsSync(path)) return undefined;
  const parsed = await readJsonFile(path);
  if (isRecord(parsed)) return parsed;
  throw formatError(`${path}: the file does not hold a JSON object`);
}
