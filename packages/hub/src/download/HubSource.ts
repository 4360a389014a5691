import { setMaxListeners } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, symlink, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { WarpfuseError } from "@warpfuse/core";
import { formatError, listed, show, warn, writeAtomically } from "@warpfuse/core/kit";
import type { DownloadOptions, FileSource } from "../FileSource.ts";
import { downloadBlob } from "./downloadBlob.ts";
import { HASH, HubClient, type RemoteFile } from "./HubClient.ts";
import { cacheFolder } from "./hubSettings.ts";
import { ProgressMeter } from "./ProgressMeter.ts";
import { GATED } from "./refusalOf.ts";

/** As huggingface_hub's `snapshot_download`. */
const FILES_AT_ONCE = 8;
/** A snapshot with none of these was only begun. */
const MAIN_FILE = /\.safetensors$|(^|\/)(tokenizer|vocab)\.json$/;

/** Notes what spares a request next time. A cache that is another's, or read-only, works without. */
async function remember(path: string, text: string): Promise<void> {
  await mkdir(dirname(path), { recursive: true })
    .then(() => writeAtomically(path, (file) => writeFile(file, text)))
    .catch(() => {});
}

/** One commit of a Hub model, in the cache that Python's huggingface_hub keeps. */
export class HubSource implements FileSource {
  readonly path: string;
  readonly #client: HubClient;
  readonly #root: string;
  readonly #commit: string;
  readonly #options: DownloadOptions;
  #files?: Map<string, RemoteFile>;
  /** Once the Hub has given no listing: the optional files that were therefore taken not to exist. */
  #skipped?: string[];

  private constructor(client: HubClient, root: string, commit: string, options: DownloadOptions) {
    this.path = join(root, "snapshots", commit);
    this.#client = client;
    this.#root = root;
    this.#commit = commit;
    this.#options = options;
  }

  /** A model stays at the commit that the cache knows, so it is downloaded once. */
  static async open(id: string, options: DownloadOptions): Promise<HubSource> {
    const client = new HubClient(id, options.signal);
    const root = join(cacheFolder(), `models--${id.replace("/", "--")}`);
    const ref = join(root, "refs", "main");
    let commit = existsSync(ref) ? (await readFile(ref, "utf8")).trim() : "";
    if (!HASH.test(commit)) {
      commit = await client.latestCommit();
      await remember(ref, commit);
    }
    return new HubSource(client, root, commit, options);
  }

  async list(): Promise<string[]> {
    const remote = await this.#remoteFilesIfAny();
    return remote ? [...remote.keys()] : this.#cachedNames();
  }

  async fetch(names: readonly string[], need: "required" | "optional"): Promise<void> {
    const absence = (name: string) => join(this.#root, ".no_exist", this.#commit, name);
    const unknown = names.filter((name) => !existsSync(join(this.path, name)) && !existsSync(absence(name)));
    if (unknown.length === 0) return;
    const remote = need === "required" ? await this.#remoteFiles(false) : await this.#remoteFilesIfAny();
    if (!remote) return void this.#skipped?.push(...unknown);
    const missed = this.#skipped?.filter((it) => remote.has(it)) ?? [];
    if (missed.length > 0) {
      throw new WarpfuseError("ERR_FILE", `${listed(missed, "and")} could not be fetched a moment ago; try again`);
    }
    for (const name of unknown) if (!remote.has(name)) await remember(absence(name), "");
    await this.#download(unknown.flatMap((name) => remote.get(name) ?? []));
  }

  async #cachedNames(): Promise<string[]> {
    return existsSync(this.path) ? readdir(this.path, { recursive: true }) : [];
  }

  async #remoteFiles(isHurried: boolean): Promise<Map<string, RemoteFile>> {
    this.#files ??= await this.#client.files(this.#commit, isHurried);
    return this.#files;
  }

  /** A snapshot that another tool downloaded whole has no record of the files that the model lacks, and must open. */
  async #remoteFilesIfAny(): Promise<Map<string, RemoteFile> | undefined> {
    if (this.#files || this.#skipped) return this.#files;
    const mayBeWhole = this.#client.isOffline || (await this.#cachedNames()).some((it) => MAIN_FILE.test(it));
    try {
      return await this.#remoteFiles(mayBeWhole);
    } catch (error) {
      this.#options.signal?.throwIfAborted();
      if (!mayBeWhole || !(error instanceof WarpfuseError)) throw error;
      if (!this.#client.isOffline) warn(`Using the files in ${this.path} as they are: ${error.message}`);
      this.#skipped = [];
      return undefined;
    }
  }

  /** The first failure stops the other files. */
  async #download(files: readonly RemoteFile[]): Promise<void> {
    const failure = new AbortController();
    const signal = AbortSignal.any([failure.signal, this.#options.signal ?? []].flat());
    setMaxListeners(0, signal);
    const meter = new ProgressMeter(files, this.#options.onProgress);
    const queue = files.values();
    const work = async (): Promise<void> => {
      for (const file of queue) await this.#save(file, meter, signal);
    };
    await Promise.all(Array.from({ length: FILES_AT_ONCE }, () => work().catch((error) => failure.abort(error))));
    signal.throwIfAborted();
  }

  async #save(file: RemoteFile, meter: ProgressMeter, signal: AbortSignal): Promise<void> {
    if (/^\*+$/.test(file.hash)) throw new WarpfuseError("ERR_FILE", GATED);
    if (!HASH.test(file.hash)) throw formatError(`the Hub gave ${show(file.hash)} for the hash of ${file.name}`);
    const blob = join(this.#root, "blobs", file.hash);
    const link = join(this.path, file.name);
    for (const path of [blob, link]) await mkdir(dirname(path), { recursive: true });
    const read = (start: number) => this.#client.read(this.#commit, file, start, signal);
    await downloadBlob({ file, blob, signal, read, onSize: (bytes) => meter.update(file, bytes) });
    meter.update(file, file.size);
    await symlink(relative(dirname(link), blob), link).catch((error: NodeJS.ErrnoException) => {
      // Another process may be downloading the same model.
      if (error.code !== "EEXIST") throw error;
    });
  }
}
