import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { type FileHandle, mkdir, readdir, readFile, symlink, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { getHFHubCachePath, getRepoFolderName } from "@huggingface/hub";
import { WarpfuseError } from "@warpfuse/core";
import { listed, warn, writeAtomically } from "@warpfuse/core/kit";
import type { DownloadOptions, FileSource } from "./FileSource.ts";
import { HubClient, type RemoteFile, Unreachable } from "./HubClient.ts";

async function writeText(path: string, text: string): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  await writeAtomically(path, (file) => writeFile(file, text));
}

/**
 * One commit of a Hub model, in the cache that Python's huggingface_hub keeps. The library's own
 * `downloadFileToCacheDir` reports no progress, checks no length and prints to stdout.
 */
export class HubSource implements FileSource {
  readonly path: string;
  readonly #client: HubClient;
  readonly #root: string;
  readonly #commit: string;
  readonly #options: DownloadOptions;
  #files?: Map<string, RemoteFile>;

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
    const root = join(getHFHubCachePath(), getRepoFolderName({ name: id, type: "model" }));
    const ref = join(root, "refs", "main");
    if (existsSync(ref)) return new HubSource(client, root, (await readFile(ref, "utf8")).trim(), options);
    const commit = await client.latestCommit();
    await writeText(ref, commit);
    return new HubSource(client, root, commit, options);
  }

  async list(): Promise<string[]> {
    if (this.#client.isOffline) return readdir(this.path);
    return [...(await this.#remoteFiles()).keys()];
  }

  async fetch(names: readonly string[], need: "required" | "optional"): Promise<void> {
    const absence = (name: string) => join(this.#root, ".no_exist", this.#commit, name);
    const unknown = names.filter((name) => !existsSync(join(this.path, name)) && !existsSync(absence(name)));
    if (unknown.length === 0) return;
    let remote: Map<string, RemoteFile>;
    try {
      remote = await this.#remoteFiles();
    } catch (error) {
      if (need === "required" || !(error instanceof Unreachable)) throw error;
      // A snapshot that another tool downloaded whole has no record of the files that the model lacks.
      if (!this.#client.isOffline) warn(`${error.message}; going on without ${listed(unknown, "and")}`);
      return;
    }
    for (const name of unknown) if (!remote.has(name)) await writeText(absence(name), "");
    await this.#download(unknown.flatMap((name) => remote.get(name) ?? []));
  }

  async #remoteFiles(): Promise<Map<string, RemoteFile>> {
    this.#files ??= await this.#client.files(this.#commit);
    return this.#files;
  }

  async #download(files: readonly RemoteFile[]): Promise<void> {
    const blobOf = (file: RemoteFile) => join(this.#root, "blobs", file.hash);
    const total = files.reduce((sum, file) => sum + (existsSync(blobOf(file)) ? 0 : file.size), 0);
    let done = 0;
    for (const file of files) {
      const [blob, link] = [blobOf(file), join(this.path, file.name)];
      for (const path of [blob, link]) await mkdir(dirname(path), { recursive: true });
      if (!existsSync(blob)) {
        await this.#save(file, blob, (bytes) => {
          done += bytes;
          this.#options.onProgress?.({ phase: "download", done, total });
        });
      }
      await symlink(relative(dirname(link), blob), link).catch((error: NodeJS.ErrnoException) => {
        // Another process may be downloading the same model.
        if (error.code !== "EEXIST") throw error;
      });
    }
  }

  async #save(file: RemoteFile, blob: string, onBytes: (bytes: number) => void): Promise<void> {
    const receive = async (handle: FileHandle) => {
      const digest = createHash("sha256");
      let size = 0;
      for await (const chunk of this.#client.read(this.#commit, file.name)) {
        await handle.appendFile(chunk);
        digest.update(chunk);
        size += chunk.length;
        onBytes(chunk.length);
      }
      if (size === file.size && (!file.isLfs || digest.digest("hex") === file.hash)) return;
      throw new WarpfuseError("ERR_FILE", `the download of ${file.name} is damaged or cut short; try again`);
    };
    try {
      await writeAtomically(blob, receive);
    } catch (error) {
      this.#options.signal?.throwIfAborted();
      // The blob's name is a hash, which tells a reader nothing.
      if (error instanceof WarpfuseError) error.message = error.message.replace(`${blob}: `, "");
      throw error;
    }
  }
}
