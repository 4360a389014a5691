import { createHash, randomUUID } from "node:crypto";
import { rmSync, type Stats } from "node:fs";
import { access, constants, type FileHandle, mkdir, open, readdir, realpath, rename, rm, stat } from "node:fs/promises";
import { hostname } from "node:os";
import { dirname, join, sep } from "node:path";
import { WarpfuseError } from "../WarpfuseError.ts";
import { fileError } from "./InputFile.ts";

/** A temporary file's name tells its writer: `.warpfuse-HOST.PID.UUID.tmp`. */
const TEMPORARY = /^\.warpfuse-(?:(\w+)\.(\d+)\.)?[\da-f-]{36}\.tmp$/;
const HOST = createHash("sha256").update(hostname()).digest("hex").slice(0, 8);
const DAY_MS = 86_400_000;
const ANYONE_WRITES = 0o222;

const unfinished = new Set<string>();

/** Told whether a file is half written, as each write begins and ends. Only `process.exit` removes such a file. */
export const writeWatchers = new Set<(isAnyUnfinished: boolean) => void>();

function removeUnfinished(): void {
  // A write still in flight may add a file to a folder while it is being emptied.
  for (const path of unfinished) rmSync(path, { force: true, recursive: true, maxRetries: 3 });
}

export function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ESRCH";
  }
}

/** A signal ends a process with no exit event, so its temporary files are left for the next writer to remove. */
async function removeAbandoned(folder: string): Promise<void> {
  for (const name of await readdir(folder).catch(() => [])) {
    const [isTemporary, host, pid] = name.match(TEMPORARY) ?? [];
    const stats = isTemporary && (await stat(join(folder, name)).catch(() => undefined));
    if (!stats) continue;
    const idleMs = Date.now() - stats.mtimeMs;
    // In a container each run may get the same id, and another host's processes cannot be asked.
    const hasEnded = Number(pid) === process.pid ? idleMs > 1000 * process.uptime() : !isRunning(Number(pid));
    if (host === HOST ? hasEnded : idleMs > DAY_MS) await rm(join(folder, name), { recursive: true }).catch(() => {});
  }
}

/** Lets `make` fill a temporary name beside `path`, and then moves it there. A failure removes it. */
async function throughTemporary(path: string, make: (temporary: string, target: string) => Promise<void>) {
  const target = await realpath(path).catch(() => path);
  await removeAbandoned(dirname(target));
  const temporary = join(dirname(target), `.warpfuse-${HOST}.${process.pid}.${randomUUID()}.tmp`);
  if (unfinished.size === 0) process.once("exit", removeUnfinished);
  unfinished.add(temporary);
  for (const watcher of writeWatchers) watcher(true);
  try {
    await make(temporary, target);
    await rename(temporary, target);
  } catch (error) {
    await rm(temporary, { recursive: true }).catch(() => {});
    if (error instanceof WarpfuseError) error.message = error.message.replace(`${temporary}${sep}`, "");
    throw fileError(path, error);
  } finally {
    unfinished.delete(temporary);
    if (unfinished.size === 0) process.off("exit", removeUnfinished);
    for (const watcher of writeWatchers) watcher(unfinished.size > 0);
  }
}

/** Gives the file that a write to `target` would replace, unless it must stay. */
async function replaceable(target: string): Promise<Stats | undefined> {
  const old = await stat(target).catch((error) => (error.code === "ENOENT" ? undefined : Promise.reject(error)));
  if (old && !old.isFile()) throw new WarpfuseError("ERR_FILE", "exists, and is not a regular file");
  if (target.endsWith(sep)) throw new WarpfuseError("ERR_FILE", "names a folder, and a file is to be written");
  if (!old) return undefined;
  // A rename asks only the folder's permission, and root has every permission.
  if ((old.mode & ANYONE_WRITES) === 0) throw new WarpfuseError("ERR_FILE", "is read-only, so it is not replaced");
  await access(target, constants.W_OK);
  return old;
}

/** Refuses a path that `writeAtomically` could not write to, so that no work is done for it in vain. */
export async function expectWritableFile(path: string): Promise<void> {
  try {
    const target = await realpath(path).catch(() => path);
    await replaceable(target);
    await access(dirname(target), constants.W_OK).catch((error) => {
      throw new WarpfuseError("ERR_FILE", `cannot write in ${(fileError(dirname(target), error) as Error).message}`);
    });
  } catch (error) {
    throw fileError(path, error);
  }
}

/** Replaces the file at `path` with what `write` appends, or on any failure leaves it as it was. */
export function writeAtomically(path: string, write: (file: FileHandle) => Promise<void>): Promise<void> {
  return throughTemporary(path, async (temporary, target) => {
    const old = await replaceable(target);
    const file = await open(temporary, "wx");
    try {
      if (old) await file.chmod(old.mode);
      await write(file);
      await file.sync();
    } finally {
      await file.close();
    }
  });
}

/** Makes a folder of what `fill` writes, or on any failure nothing. It takes the place of an empty folder alone. */
export function writeFolderAtomically(path: string, fill: (folder: string) => Promise<void>): Promise<void> {
  return throughTemporary(path, async (temporary, target) => {
    const old = await stat(target).catch(() => undefined);
    if (old && !(old.isDirectory() && (await readdir(target)).length === 0))
      throw new WarpfuseError("ERR_FILE", "exists, and is not an empty folder");
    await mkdir(temporary, { mode: old?.mode });
    await fill(temporary);
  });
}
