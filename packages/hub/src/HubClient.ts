import { HubApiError, listFiles, modelInfo } from "@huggingface/hub";
import { WarpfuseError } from "@warpfuse/core";
import { formatError, show } from "@warpfuse/core/kit";

export interface RemoteFile {
  readonly name: string;
  readonly size: number;
  /** Names the file's blob: its SHA-256 if it is in Git LFS, else its Git id. */
  readonly hash: string;
  readonly isLfs: boolean;
}

/** The Hub gave no answer, or may not be asked. */
export class Unreachable extends WarpfuseError {}

const REFUSALS: Readonly<Record<number, string>> = {
  401: "there is no such folder, and the Hub has no such public model; for a private or gated one, set a valid HF_TOKEN",
  403: "the Hub denies access; accept the model's terms on its page, and set HF_TOKEN to a token that may read it",
  404: "there is no such folder, and no such model on the Hub",
};

/** A hash from the server becomes a file's name. */
function expectHash(hash: unknown): string {
  if (typeof hash === "string" && /^[0-9a-f]{40,64}$/.test(hash)) return hash;
  throw formatError(`the Hub gave ${show(hash)} for a hash`);
}

/** The requests for one model, with errors that say what to do. */
export class HubClient {
  readonly isOffline = /^(1|on|yes|true)$/i.test(process.env.HF_HUB_OFFLINE ?? "");
  readonly #url = (process.env.HF_ENDPOINT || "https://huggingface.co").replace(/\/+$/, "");
  readonly #id: string;
  readonly #signal?: AbortSignal;

  constructor(id: string, signal?: AbortSignal) {
    this.#id = id;
    this.#signal = signal;
  }

  latestCommit(): Promise<string> {
    return this.#ask(async () => {
      const info = await modelInfo({ ...this.#access(), name: this.#id, revision: "main", additionalFields: ["sha"] });
      return expectHash(info.sha);
    });
  }

  files(revision: string): Promise<Map<string, RemoteFile>> {
    return this.#ask(async () => {
      const files = new Map<string, RemoteFile>();
      const entries = listFiles({ ...this.#access(), repo: this.#id, revision, recursive: true });
      for await (const { type, path, size, oid, lfs } of entries) {
        if (type === "file") files.set(path, { name: path, size, hash: expectHash(lfs?.oid ?? oid), isLfs: !!lfs });
      }
      return files;
    });
  }

  /** A plain request: the library's `downloadFile` fails on mirrors that send no ETag, and loses a refusal's status. */
  async *read(revision: string, path: string): AsyncGenerator<Uint8Array> {
    const url = `${this.#url}/${this.#id}/resolve/${revision}/${path.split("/").map(encodeURIComponent).join("/")}`;
    const body = await this.#ask(async () => {
      const { accessToken, fetch } = this.#access();
      const response = await fetch(url, { headers: accessToken ? { authorization: `Bearer ${accessToken}` } : {} });
      if (response.ok) return response.body;
      await response.body?.cancel();
      if (response.status === 404) throw new WarpfuseError("ERR_FILE", `the Hub lists ${path}, but does not serve it`);
      throw new HubApiError(url, response.status);
    });
    try {
      yield* body ?? [];
    } catch (cause) {
      throw new WarpfuseError("ERR_FILE", `the download of ${path} was interrupted; try again`, { cause });
    }
  }

  #access(): { hubUrl: string; accessToken?: string; fetch: typeof fetch } {
    const accessToken = process.env.HF_TOKEN?.trim() || undefined;
    // Checked here, because fetch's own complaint about a header would print the token.
    if (accessToken && !/^hf_[!-~]+$/.test(accessToken)) {
      throw new WarpfuseError("ERR_ARGUMENT", "HF_TOKEN is not a Hugging Face token, which starts with hf_");
    }
    return { hubUrl: this.#url, accessToken, fetch: (url, init) => fetch(url, { ...init, signal: this.#signal }) };
  }

  async #ask<T>(request: () => Promise<T>): Promise<T> {
    if (this.isOffline) {
      throw new Unreachable("ERR_FILE", "it is not a folder, nor whole in the cache, and HF_HUB_OFFLINE is set");
    }
    try {
      return await request();
    } catch (cause) {
      this.#signal?.throwIfAborted();
      if (cause instanceof WarpfuseError) throw cause;
      if (cause instanceof HubApiError) {
        const reason = REFUSALS[cause.statusCode] ?? "the Hub failed; try again later";
        throw new WarpfuseError("ERR_FILE", `${reason} (HTTP ${cause.statusCode})`, { cause });
      }
      const { message } = ((cause as Error).cause ?? cause) as Error;
      throw new Unreachable("ERR_FILE", `the Hub at ${this.#url} cannot be reached (${message})`, { cause });
    }
  }
}
