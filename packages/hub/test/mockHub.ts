import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { temporaryFolder } from "@warpfuse/testing";
import { onTestFinished, vi } from "vitest";
import { asBytes } from "./folders.ts";

export const COMMIT = "c".repeat(40);

/** Serves one model on loopback, and points this test's environment at it and at an empty cache. */
export async function mockHub(files: Record<string, unknown>) {
  const hash = (kind: string, name: string) => createHash(kind).update(asBytes(files[name])).digest("hex");
  const entry = (path: string) => ({
    type: "file",
    path,
    size: asBytes(files[path]).length,
    oid: hash("sha1", path),
    lfs: path.endsWith(".safetensors") ? { oid: hash("sha256", path) } : undefined,
  });
  const server = createServer(({ url = "", headers }, response) => {
    hub.tokens.push(headers.authorization);
    const [, name] = url.split(`/resolve/${COMMIT}/`);
    if (hub.status !== 200) return response.writeHead(hub.status).end();
    const listed = Object.keys(files).filter((it) => url.includes("recursive=true") || !it.includes("/"));
    if (!name) return response.end(asBytes(url.includes("/tree/") ? listed.map(entry) : { sha: COMMIT }));
    hub.downloads.push(name);
    if (hub.fileStatus !== 200) return response.writeHead(hub.fileStatus).end();
    const bytes = asBytes(files[name]);
    if (hub.fault === "dropped") return response.write(bytes.subarray(0, 20), () => response.destroy());
    if (hub.fault === "stalled") return response.write(bytes.subarray(0, 20));
    response.end(hub.fault === "short" ? bytes.subarray(0, 20) : hub.fault === "changed" ? bytes.toReversed() : bytes);
  });
  const close = () => server.close().closeAllConnections();
  const home = temporaryFolder();
  const hub = {
    home,
    close,
    status: 200,
    fileStatus: 200,
    fault: "",
    downloads: [] as string[],
    tokens: [] as unknown[],
  };
  await once(server.listen(0, "127.0.0.1"), "listening");
  for (const name of ["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HF_HUB_OFFLINE"])
    vi.stubEnv(name, undefined);
  vi.stubEnv("HF_HOME", home);
  vi.stubEnv("HF_ENDPOINT", `http://127.0.0.1:${(server.address() as AddressInfo).port}/`);
  onTestFinished(() => {
    close();
    vi.unstubAllEnvs();
  });
  return hub;
}
