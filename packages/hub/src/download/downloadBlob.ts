import { createHash, type Hash } from "node:crypto";
import type { FileHandle } from "node:fs/promises";
import { WarpfuseError } from "@warpfuse/core";
import type { RemoteFile } from "./HubClient.ts";
import { PartialBlob } from "./PartialBlob.ts";

/** What an earlier run left may be the damaged part, so there is a second try from the first byte. */
const MOST_DAMAGED = 2;
const READ_BYTES = 2 ** 20;

export interface BlobDownload {
  readonly file: RemoteFile;
  readonly blob: string;
  readonly signal: AbortSignal;
  read(start: number): AsyncIterable<Buffer>;
  /** Told how many of the file's bytes are on the disk. */
  onSize(bytes: number): void;
}

/** A Git id is the SHA-1 of a header and the content. A mirror that is no Git repository may hash the content alone. */
function digestsFor({ hash, size }: RemoteFile): Hash[] {
  if (hash.length === 64) return [createHash("sha256")];
  return [createHash("sha1").update(`blob ${size}\0`), createHash("sha1")];
}

/** Adds what `target` lacks, and tells whether it then is the file that the Hub lists. */
async function complete(target: FileHandle, { file, signal, read, onSize }: BlobDownload): Promise<boolean> {
  const digests = digestsFor(file);
  let size = 0;
  onSize(Math.min((await target.stat()).size, file.size));
  for await (const chunk of target.createReadStream({ start: 0, autoClose: false, highWaterMark: READ_BYTES })) {
    signal.throwIfAborted();
    for (const digest of digests) digest.update(chunk);
    size += chunk.length;
  }
  for await (const chunk of read(size)) {
    if (size + chunk.length > file.size) return false;
    // By position: an owner that was taken for dead, and wakes, then writes the same bytes to the same places.
    for (let at = 0; at < chunk.length; ) at += (await target.write(chunk, at, undefined, size + at)).bytesWritten;
    for (const digest of digests) digest.update(chunk);
    size += chunk.length;
    onSize(size);
  }
  return size === file.size && digests.some((it) => it.digest("hex") === file.hash);
}

/** Puts a file among the cache's blobs, and only once its length and hash are right. */
export async function downloadBlob(download: BlobDownload): Promise<void> {
  const { file, blob, signal, onSize } = download;
  for (let damaged = 0; damaged < MOST_DAMAGED; ) {
    const partial = await PartialBlob.claim(blob, onSize, signal);
    if (!partial) return;
    const isRight = await complete(partial.file, download).catch(async (error) => {
      await partial.pause();
      throw error;
    });
    await (isRight ? partial.finish() : partial.discard());
    if (!isRight) damaged++;
  }
  throw new WarpfuseError("ERR_FILE", `the download of ${file.name} does not match its hash on the Hub; try again`);
}
