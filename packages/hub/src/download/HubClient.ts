import { addAbortListener } from "node:events";
import { WarpfuseError } from "@warpfuse/core";
import { formatError, parseWith } from "@warpfuse/core/kit";
import type { Dispatcher } from "undici";
import { z } from "zod";
import { accessToken, endpoint, isOffline, timeoutMs } from "./hubSettings.ts";
import { openDispatcher } from "./openDispatcher.ts";
import { Retries, TransientError } from "./Retries.ts";
import { refusalOf } from "./refusalOf.ts";

export interface RemoteFile {
  readonly name: string;
  readonly size: number;
  /** Its SHA-256 if it is in Git LFS, else its Git id. A gated model shows asterisks to those who may not read it. */
  readonly hash: string;
}

/** A hash from the server becomes a file's name. */
export const HASH = /^([0-9a-f]{40}|[0-9a-f]{64})$/;

const REVISION = z.object({ sha: z.string().regex(HASH) });
const TREE = z.array(
  z.object({
    type: z.string(),
    path: z.string(),
    size: z.int().min(0).default(0),
    oid: z.string().default(""),
    lfs: z.object({ oid: z.string() }).nullish(),
  }),
);

/** How long a question may take whose answer we can do without. */
const HURRIED_MS = 5000;
/** Before the Hub has ever answered, any other failure tells of a wrong address or certificate, or of no network. */
const FLAKY = /TIMEOUT|ETIMEDOUT|ECONNRESET|EPIPE|UND_ERR_SOCKET/;

interface HubRequest {
  readonly url: URL;
  readonly timeout: number;
  readonly signal: AbortSignal | undefined;
  readonly range?: string;
  readonly file?: string;
}

/** undici heeds a signal only once it has a connection. */
function untilAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const listener = signal && addAbortListener(signal, () => reject(signal.reason));
    work.then(resolve, reject).finally(() => listener?.[Symbol.dispose]());
  });
}

/** The requests for one model, with retries, and with errors that say what to do. */
export class HubClient {
  readonly isOffline = isOffline();
  readonly #id: string;
  readonly #signal: AbortSignal | undefined;
  #dispatcher?: Promise<Dispatcher>;
  #hasAnswered = false;

  constructor(id: string, signal?: AbortSignal) {
    this.#id = id;
    this.#signal = signal;
  }

  async latestCommit(): Promise<string> {
    const { json } = await this.#askForJson(new URL(`${endpoint()}/api/models/${this.#id}/revision/main`), false);
    return parseWith(REVISION, json, "the Hub's answer", "ERR_FORMAT").sha;
  }

  /** In a hurry, there is one short try. */
  async files(commit: string, isHurried: boolean): Promise<Map<string, RemoteFile>> {
    const files = new Map<string, RemoteFile>();
    let url: URL | undefined = new URL(`${endpoint()}/api/models/${this.#id}/tree/${commit}?recursive=true`);
    while (url) {
      const { json, link } = await this.#askForJson(url, isHurried);
      for (const { type, path, size, oid, lfs } of parseWith(TREE, json, "the Hub's listing", "ERR_FORMAT")) {
        if (type === "file") files.set(path, { name: path, size, hash: lfs?.oid ?? oid });
      }
      const next: string | undefined = /<([^>]+)>;\s*rel="next"/.exec(link)?.[1];
      url = next === undefined ? undefined : new URL(next, url);
    }
    return files;
  }

  /** The bytes of `file` from `start` on. After an interruption it asks for the rest. */
  async *read(commit: string, file: RemoteFile, start: number, signal: AbortSignal): AsyncGenerator<Buffer> {
    const path = file.name.split("/").map(encodeURIComponent).join("/");
    const url = new URL(`${endpoint()}/${this.#id}/resolve/${commit}/${path}`);
    const request = { url, signal, file: file.name, timeout: timeoutMs("HF_HUB_DOWNLOAD_TIMEOUT") };
    const retries = new Retries(signal);
    let position = start;
    while (position < file.size) {
      try {
        const { headers, body } = await this.#send({ ...request, range: position ? `bytes=${position}-` : undefined });
        // A server may ignore the range, and send from the first byte.
        let at = Number(/^bytes (\d+)-/.exec(String(headers["content-range"]))?.[1] ?? 0);
        for await (const chunk of body) {
          if (at > position) throw new Error("the server sent another range");
          const fresh: Buffer = chunk.subarray(position - at);
          at += chunk.length;
          if (fresh.length === 0) continue;
          position += fresh.length;
          retries.reset();
          yield fresh;
        }
        if (position < file.size) throw new Error("it was cut short");
      } catch (cause) {
        const message = `the download of ${file.name} was interrupted (${(cause as Error).message}); try again to resume`;
        await retries.after(cause instanceof WarpfuseError ? cause : new TransientError(message, { cause }));
      }
    }
  }

  async #askForJson(url: URL, isHurried: boolean): Promise<{ json: unknown; link: string }> {
    const timeout = Math.min(timeoutMs("HF_HUB_ETAG_TIMEOUT"), isHurried ? HURRIED_MS : Infinity);
    const retries = new Retries(this.#signal);
    for (;;) {
      try {
        const { headers, body } = await this.#send({ url, timeout, signal: this.#signal });
        const json = await body.json().catch((cause) => {
          if (!(cause instanceof SyntaxError)) throw this.#unreachable(url, cause);
          throw formatError(`${url.origin} does not answer as the Hub does; check HF_ENDPOINT and the proxy`);
        });
        return { json, link: String(headers.link) };
      } catch (error) {
        if (isHurried) throw error;
        await retries.after(error);
      }
    }
  }

  async #send({ url, timeout, signal, range, file }: HubRequest): Promise<Dispatcher.ResponseData> {
    if (this.isOffline) {
      throw new WarpfuseError("ERR_FILE", "it is not a folder, nor whole in the cache, and HF_HUB_OFFLINE is set");
    }
    this.#dispatcher ??= openDispatcher(endpoint(), timeoutMs("HF_HUB_DOWNLOAD_TIMEOUT"));
    const dispatcher = await this.#dispatcher;
    // The link to a listing's next page may name another host.
    const token = url.origin === new URL(endpoint()).origin ? await accessToken() : undefined;
    const sending = dispatcher.request({
      method: "GET",
      origin: url.origin,
      path: url.pathname + url.search,
      headers: { authorization: token && `Bearer ${token}`, range, "user-agent": "warpfuse" },
      headersTimeout: timeout,
      bodyTimeout: timeout,
      signal,
    });
    const response = await untilAborted(sending, signal).catch((cause) => {
      throw this.#unreachable(url, cause);
    });
    this.#hasAnswered = true;
    if (response.statusCode < 300) return response;
    // Ending the body unread raises an error of its own.
    response.body.on("error", () => {}).destroy();
    throw refusalOf(response, file);
  }

  #unreachable(url: URL, cause: NodeJS.ErrnoException): WarpfuseError {
    const message = `the Hub at ${url.origin} cannot be reached (${cause?.message || cause?.code})`;
    if (this.#hasAnswered || FLAKY.test(String(cause?.code))) return new TransientError(message, { cause });
    return new WarpfuseError("ERR_FILE", message, { cause });
  }
}
