import type { DownloadOptions } from "../FileSource.ts";
import type { RemoteFile } from "./HubClient.ts";

/** Sums up the progress of the files that are downloaded together. */
export class ProgressMeter {
  readonly #onProgress: DownloadOptions["onProgress"];
  readonly #total: number;
  readonly #sizes = new Map<RemoteFile, number>();
  readonly #startedAt = performance.now();
  #done = 0;
  /** Leaves out what earlier runs had fetched. */
  #received = 0;

  constructor(files: readonly RemoteFile[], onProgress: DownloadOptions["onProgress"]) {
    this.#onProgress = onProgress;
    this.#total = files.reduce((sum, file) => sum + file.size, 0);
  }

  /** `size` bytes of `file` are on the disk. */
  update(file: RemoteFile, size: number): void {
    const before = this.#sizes.get(file);
    this.#sizes.set(file, size);
    if (size === (before ?? 0)) return;
    this.#done += size - (before ?? 0);
    this.#received += Math.max(size - (before ?? size), 0);
    this.#onProgress?.({
      phase: "download",
      done: this.#done,
      total: this.#total,
      files: [...this.#sizes].filter(([it, bytes]) => it === file || bytes < it.size).map(([it]) => it.name),
      bytesPerSecond: (1000 * this.#received) / (performance.now() - this.#startedAt),
    });
  }
}
