import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { formatError, isRecord, readJsonFile } from "@warpfuse/core/kit";

export type JsonObject = Readonly<Record<string, unknown>>;

/** A file's text, or undefined if the folder lacks it. */
export async function readText(folder: string, name: string): Promise<string | undefined> {
  const path = join(folder, name);
  if (!existsSync(path)) return undefined;
  const text = new TextDecoder().decode(await readFile(path));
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
