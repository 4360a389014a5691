import { createHash } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { loadAddon } from "../cuda/loadAddon.ts";
import { openLibrary } from "../cuda/openLibrary.ts";
import { isRecord } from "../expectations.ts";
import { readJsonFile } from "../files/json.ts";
import { writeAtomically } from "../files/writeAtomically.ts";
import { cacheFolder } from "../settings.ts";
import { WarpfuseError, warn } from "../WarpfuseError.ts";

export interface Compiled {
  /** The kernel's mangled name. */
  readonly symbol: string;
  readonly cubin: Buffer;
}

/** The exports of native/nvrtc.cpp. */
interface Nvrtc {
  open(path: string): string | undefined;
  /** Gives NVRTC's version. */
  prepare(): string;
  /** The cubin is empty if the source has errors. */
  compile(source: string, name: string, flags: readonly string[]): Promise<Compiled & { log: string }>;
}

const FORMAT = 1;
const NVRTC = { name: "NVRTC", file: "libnvrtc.so.13", variable: "WARPFUSE_NVRTC", condaPackage: "cuda-nvrtc" };

let opened: { nvrtc: Nvrtc; version: string } | undefined;

function openNvrtc(): NonNullable<typeof opened> {
  const nvrtc = loadAddon<Nvrtc>(new URL("../../lib/nvrtc.node", import.meta.url), "@warpfuse/core");
  openLibrary(NVRTC, nvrtc.open);
  return { nvrtc, version: nvrtc.prepare() };
}

function digest(...parts: unknown[]): string {
  return createHash("sha256").update(JSON.stringify(parts)).digest("hex");
}

/** A file that is missing or damaged is simply compiled again. */
async function readCached(path: string): Promise<Compiled | undefined> {
  const entry = await readJsonFile(path).catch(() => undefined);
  if (!isRecord(entry) || entry.format !== FORMAT || entry.digest !== digest(entry.symbol, entry.cubin))
    return undefined;
  return { symbol: String(entry.symbol), cubin: Buffer.from(String(entry.cubin), "base64") };
}

async function writeCached(path: string, { symbol, cubin: bytes }: Compiled): Promise<void> {
  const cubin = bytes.toString("base64");
  await mkdir(dirname(path), { recursive: true });
  await writeAtomically(path, (file) =>
    file.writeFile(JSON.stringify({ format: FORMAT, symbol, cubin, digest: digest(symbol, cubin) })),
  );
}

export async function compile(source: string, name: string, flags: readonly string[]): Promise<Compiled> {
  opened ??= openNvrtc();
  const path = join(cacheFolder(), "kernels", `${digest(opened.version, source, name, flags).slice(0, 32)}.json`);
  const cached = await readCached(path);
  if (cached) return cached;
  const { log, ...compiled } = await opened.nvrtc.compile(source, name, flags);
  if (compiled.cubin.length === 0)
    throw new WarpfuseError("ERR_COMPILE", `${name} does not compile:\n${log.trimEnd()}`);
  await writeCached(path, compiled).catch((error) => warn(`A compiled kernel cannot be cached: ${error.message}`));
  return compiled;
}
