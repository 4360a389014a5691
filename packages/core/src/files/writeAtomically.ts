import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { type FileHandle, open, realpath, rename, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { WarpfuseError } from "../WarpfuseError.ts";
import { fileError } from "./InputFile.ts";

const unfinished = new Set<string>();

function removeUnfinished(): void {
  for (const path of unfinished) rmSync(path, { force: true });
}

/** Replaces the file at `path` with what `write` appends, or on any failure leaves it as it was. */
export async function writeAtomically(path: string, write: (file: FileHandle) => Promise<void>): Promise<void> {
  const target = await realpath(path).catch(() => path);
  const temporary = join(dirname(target), `.warpfuse-${randomUUID()}.tmp`);
  if (unfinished.size === 0) process.once("exit", removeUnfinished);
  unfinished.add(temporary);
  try {
    const old = await stat(target).catch(() => undefined);
    if (old && !old.isFile()) throw new WarpfuseError("ERR_FILE", "exists, and is not a regular file");
    const file = await open(temporary, "wx");
    try {
      if (old) await file.chmod(old.mode);
      await write(file);
      await file.sync();
    } catch (error) {
      rmSync(temporary);
      throw error;
    } finally {
      await file.close();
    }
    await rename(temporary, target).catch((error) => {
      rmSync(temporary);
      throw error;
    });
  } catch (error) {
    throw fileError(path, error);
  } finally {
    unfinished.delete(temporary);
    if (unfinished.size === 0) process.off("exit", removeUnfinished);
  }
}
