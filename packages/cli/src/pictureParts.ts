import { readFile, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { fileError } from "@warpfuse/core/kit";
import type { ContentPart, Message } from "@warpfuse/llm";
import { UsageError } from "./installedKernels.ts";

/** Far above the model's own limit, which is checked later. */
const MOST_BYTES = 2 ** 30;

export async function picturePart(path: string): Promise<ContentPart> {
  if (/^https?:\/\//i.test(path)) throw new UsageError(`${path} is a URL; download the picture, and give its file`);
  const failed = (error: unknown): Promise<never> => Promise.reject(fileError(path, error));
  if ((await stat(path).catch(failed)).size > MOST_BYTES) throw new UsageError(`${path} is too large for a picture`);
  return { type: "image_url", image_url: { url: await readFile(path).catch(failed) } };
}

/** A path as it is typed, or as a terminal writes a file that is dropped on it. No shell has seen it. */
export function typedPath(text: string): string {
  const unquoted = /^(["'])(.*)\1$/.exec(text)?.[2] ?? text.replace(/\\(.)/g, "$1");
  return unquoted.replace(/^~(?=\/)/, homedir);
}

/** Pictures come before the text, as the models were trained. */
export function userMessage(text: string, pictures: readonly ContentPart[]): Message {
  return { role: "user", content: pictures.length > 0 ? [...pictures, { type: "text", text }] : text };
}
