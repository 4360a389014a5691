import { createHash, randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { type FileHandle, open, readdir, rename, rm, stat, writeFile } from "node:fs/promises";
import { hostname } from "node:os";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isRunning } from "@warpfuse/core/kit";

const HOST = createHash("sha256").update(hostname()).digest("hex").slice(0, 8);
const NO_OWNER = "paused";
/** An owner touches its file this often, so that other hosts can tell a slow download from a dead one. */
const HEARTBEAT_MS = 2000;
const SILENT_MS = 15_000;
const POLL_MS = 200;

const pathFor = (blob: string, owner: string): string => `${blob}.warpfuse-${owner}.incomplete`;

async function partialsOf(blob: string): Promise<string[]> {
  const names = (await readdir(dirname(blob))).filter((it) => it.startsWith(`${basename(blob)}.warpfuse-`));
  return names.sort().map((it) => join(dirname(blob), it));
}

function isAbandoned(path: string, touchedMs: number): boolean {
  const [, host, pid] = /\.warpfuse-(\w+)-(\d+)-\w+\.incomplete$/.exec(path) ?? [];
  return !host || (host === HOST && !isRunning(Number(pid))) || Date.now() - touchedMs > SILENT_MS;
}

/** For a file that another process may have taken meanwhile. */
function unlessGone(error: NodeJS.ErrnoException): undefined {
  if (error.code !== "ENOENT") throw error;
}

/**
 * The first bytes of a blob, which outlast the process. The file's name tells its owner, who alone downloads the rest.
 * Another takes it over by renaming it, which only one can do. Node has no file locks.
 */
export class PartialBlob {
  readonly file: FileHandle;
  readonly #path: string;
  readonly #blob: string;
  readonly #heartbeat: NodeJS.Timeout;

  private constructor(file: FileHandle, path: string, blob: string) {
    this.file = file;
    this.#path = path;
    this.#blob = blob;
    const touch = () => file.utimes(new Date(), new Date()).catch(() => {});
    void touch();
    this.#heartbeat = setInterval(touch, HEARTBEAT_MS).unref();
  }

  /** Waits while another downloads the blob, and tells how far that is. Gives nothing once the blob is whole. */
  static async claim(blob: string, onSize: (bytes: number) => void, signal: AbortSignal): Promise<PartialBlob | null> {
    const own = pathFor(blob, `${HOST}-${process.pid}-${randomBytes(4).toString("hex")}`);
    while (!existsSync(blob)) {
      const [other] = await partialsOf(blob);
      if (other) {
        const stats = await stat(other).catch(unlessGone);
        if (stats && isAbandoned(other, stats.mtimeMs)) await rename(other, own).catch(unlessGone);
        else if (stats) onSize(stats.size);
      } else {
        await writeFile(own, "", { flag: "wx" });
        // Of two that begin together, at least one sees the other.
        if ((await partialsOf(blob)).length > 1 || existsSync(blob)) await rm(own, { force: true });
      }
      const file = await open(own, "r+").catch(unlessGone);
      if (file) return new PartialBlob(file, own, blob);
      await sleep(POLL_MS * (0.5 + Math.random()), undefined, { signal });
    }
    return null;
  }

  /** Makes it the blob, unless another process has taken it over. */
  async finish(): Promise<void> {
    await this.file.sync();
    await this.#close();
    await rename(this.#path, this.#blob).catch(unlessGone);
  }

  /** Leaves it for the next run. */
  async pause(): Promise<void> {
    if ((await stat(this.#path).catch(unlessGone))?.size === 0) return this.discard();
    await this.#close();
    await rename(this.#path, pathFor(this.#blob, NO_OWNER)).catch(unlessGone);
  }

  async discard(): Promise<void> {
    await this.#close();
    await rm(this.#path, { force: true });
  }

  async #close(): Promise<void> {
    clearInterval(this.#heartbeat);
    await this.file.close();
  }
}
