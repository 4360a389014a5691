import type { Stats } from "node:fs";
import { constants, type FileHandle, open } from "node:fs/promises";
import { WarpfuseError } from "../WarpfuseError.ts";

/** The error for a file whose contents are wrong. */
export function formatError(message: string): WarpfuseError {
  return new WarpfuseError("ERR_FORMAT", message);
}

/** A failure while working on `path`, as a WarpfuseError that names it. */
export function fileError(path: string, error: unknown): unknown {
  if (error instanceof WarpfuseError) {
    return error.message.startsWith(`${path}: `) ? error : new WarpfuseError(error.code, `${path}: ${error.message}`);
  }
  const { code, message } = error as NodeJS.ErrnoException;
  if (code === undefined) return error;
  const reason = message.replace(/^\w+: /, "").replace(/, \w+( '.*)?$/s, "");
  return new WarpfuseError("ERR_FILE", `${path}: ${reason}`, { cause: error });
}

/** A regular file, open for reads at any position. */
export class InputFile {
  readonly path: string;
  readonly size: number;
  /** Differs once the file has been replaced or written to. */
  readonly version: string;
  readonly #handle: FileHandle;

  private constructor(path: string, handle: FileHandle, { ino, size, mtimeMs }: Stats) {
    this.path = path;
    this.#handle = handle;
    this.size = size;
    this.version = [ino, size, mtimeMs].join();
  }

  /** Gives the open file to `use`, and closes it after. Errors come out with the path in front. */
  static async with<T>(path: string, use: (file: InputFile) => Promise<T>): Promise<T> {
    let handle: FileHandle | undefined;
    try {
      // Without O_NONBLOCK, opening a named pipe would wait for a writer.
      handle = await open(path, constants.O_RDONLY | constants.O_NONBLOCK);
      const stats = await handle.stat();
      if (!stats.isFile()) throw new WarpfuseError("ERR_FILE", stats.isDirectory() ? "is a folder" : "is not a file");
      return await use(new InputFile(path, handle, stats));
    } catch (error) {
      throw fileError(path, error);
    } finally {
      await handle?.close();
    }
  }

  #expectBytes(end: number): void {
    if (end > this.size) throw formatError(`the file is truncated: it has ${this.size} bytes, but needs ${end}`);
  }

  async readInto(bytes: Uint8Array, position: number): Promise<void> {
    this.#expectBytes(position + bytes.length);
    for (let done = 0; done < bytes.length; ) {
      const { bytesRead } = await this.#handle.read(bytes, done, bytes.length - done, position + done);
      if (bytesRead === 0) throw formatError("the file was truncated while it was being read");
      done += bytesRead;
    }
  }

  async read(position: number, length: number): Promise<Buffer> {
    this.#expectBytes(position + length);
    const bytes = Buffer.alloc(length);
    await this.readInto(bytes, position);
    return bytes;
  }
}
