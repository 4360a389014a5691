import { stat } from "node:fs/promises";

/** Whether `path` is one of `files`, under whatever name or link. */
export async function isAmongFiles(path: string, files: readonly string[]): Promise<boolean> {
  const [own, ...others] = await Promise.all([path, ...files].map((it) => stat(it).catch(() => undefined)));
  return own !== undefined && others.some((it) => it?.dev === own.dev && it.ino === own.ino);
}
