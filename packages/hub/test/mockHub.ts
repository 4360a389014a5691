import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type RequestListener, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { temporaryFolder } from "@warpfuse/testing";
import { onTestFinished, vi } from "vitest";
import { asBytes } from "./folders.ts";

export const COMMIT = "c".repeat(40);

/** A server on loopback, until the test ends. */
export async function listen(handler: RequestListener) {
  const server = createServer(handler);
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => server.close().closeAllConnections();
  onTestFinished(close);
  return { server, close, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}

interface Exchange {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  /** The file that is asked for, if any. */
  readonly name: string | undefined;
}

/** Serves one model as org/model, and points this test's environment at it and at an empty cache. */
export async function mockHub(files: Record<string, unknown>) {
  function entry(path: string) {
    const bytes = asBytes(files[path]);
    const oid = createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
    const lfs = { oid: hub.isMasked ? "*".repeat(64) : createHash("sha256").update(bytes).digest("hex") };
    return { type: "file", path, size: bytes.length, oid, lfs: path.endsWith(".safetensors") ? lfs : undefined };
  }
  function answer({ request: { url = "", headers }, response, name }: Exchange) {
    const listed = Object.keys(files).filter((it) => url.includes("recursive=true") || !it.includes("/"));
    if (!name) return response.end(asBytes(url.includes("/tree/") ? listed.map(entry) : { sha: COMMIT }));
    const bytes = asBytes(files[name]);
    const start = Number(headers.range?.match(/\d+/)?.[0] ?? 0);
    if (start) response.writeHead(206, { "content-range": `bytes ${start}-${bytes.length - 1}/${bytes.length}` });
    return response.end(bytes.subarray(start));
  }
  const handler: RequestListener = (request, response) => {
    const name = request.url?.split(`/resolve/${COMMIT}/`)[1];
    hub.tokens.push(request.headers.authorization);
    if (name) hub.downloads.push([name, request.headers.range ?? []].flat().join(" "));
    (hub.mishaps.shift() ?? hub.always)({ request, response, name });
  };
  const { url, close } = await listen(handler);
  const home = temporaryFolder();
  const hub = {
    url,
    close,
    handler,
    entry,
    answer,
    home,
    root: join(home, "hub/models--org--model"),
    isMasked: false,
    /** Each answers one request, in turn. Then `always` does. */
    mishaps: [] as ((exchange: Exchange) => unknown)[],
    always: answer as (exchange: Exchange) => unknown,
    downloads: [] as string[],
    tokens: [] as unknown[],
  };
  for (const name of Object.keys(process.env)) {
    if (/^(HF_|HUGGING|TRANSFORMERS_|XDG_CACHE_HOME)|_proxy$/i.test(name)) vi.stubEnv(name, undefined);
  }
  vi.stubEnv("HF_HOME", home);
  vi.stubEnv("HF_ENDPOINT", `${url}/`);
  onTestFinished(() => void vi.unstubAllEnvs());
  return hub;
}

export const refuse =
  (status: number, headers: Record<string, string> = { "retry-after": "0" }) =>
  ({ response }: Exchange) =>
    response.writeHead(status, headers).end();
