/** Bytes of the files that are being downloaded together. */
export interface DownloadProgress {
  readonly phase: "download";
  readonly done: number;
  readonly total: number;
  /** The names of those that are under way. */
  readonly files: readonly string[];
  /** The mean since they began, without what an earlier run had fetched. */
  readonly bytesPerSecond: number;
}

export interface DownloadOptions {
  readonly onProgress?: (progress: DownloadProgress) => void;
  readonly signal?: AbortSignal;
}

/** Where a model's files come from. */
export interface FileSource {
  /** The folder in which fetched files lie. */
  readonly path: string;
  /** Puts those of `names` that the model has into the folder. An `optional` file may be out of reach. */
  fetch(names: readonly string[], need: "required" | "optional"): Promise<void>;
  /** Every file that the model has, or those in the cache if the Hub does not say. */
  list(): Promise<string[]>;
}
