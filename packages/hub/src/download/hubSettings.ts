// The variables and files of Python's huggingface_hub.
import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { WarpfuseError } from "@warpfuse/core";

const USUAL_TIMEOUT_SECONDS = 10;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** The first of these variables that is set and not empty. */
export const variable = (...names: string[]): string | undefined =>
  names.map((it) => process.env[it]?.trim()).find(Boolean);

const isOn = (...names: string[]): boolean => /^(1|on|yes|true)$/i.test(variable(...names) ?? "");

/** No shell expands `~` and `$HOME` in a .env file, a Dockerfile or a unit file. */
function pathIn(...names: string[]): string | undefined {
  return variable(...names)
    ?.replace(/^~(?=$|\/)/, homedir)
    .replace(/\$(?:(\w+)|\{(\w+)\})/g, (whole, bare, braced) => process.env[bare ?? braced] ?? whole);
}

const home = (): string =>
  pathIn("HF_HOME") ?? join(pathIn("XDG_CACHE_HOME") ?? join(homedir(), ".cache"), "huggingface");

export const cacheFolder = (): string =>
  resolve(pathIn("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE") ?? join(home(), "hub"));

export const isOffline = (): boolean => isOn("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE");

export function endpoint(): string {
  const url = variable("HF_ENDPOINT") ?? "https://huggingface.co";
  if (/^https?:\/\//i.test(url) && URL.canParse(url)) return url.replace(/\/+$/, "");
  throw new WarpfuseError("ERR_ARGUMENT", "HF_ENDPOINT must be a URL that starts with https:// or http://");
}

export function timeoutMs(name: "HF_HUB_ETAG_TIMEOUT" | "HF_HUB_DOWNLOAD_TIMEOUT"): number {
  const seconds = Number(variable(name) ?? USUAL_TIMEOUT_SECONDS);
  if (seconds > 0) return Math.min(Math.ceil(1000 * seconds), LONGEST_TIMER_MS);
  throw new WarpfuseError("ERR_ARGUMENT", `${name} must be a positive number of seconds`);
}

/** `HF_TOKEN`, or else what `hf auth login` stored. */
export async function accessToken(): Promise<string | undefined> {
  if (isOn("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return undefined;
  const given = variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
  const path = pathIn("HF_TOKEN_PATH") ?? join(home(), "token");
  // In a shared HF_HOME the file is its owner's alone.
  const token = given ?? (await readFile(path, "utf8").catch(() => "")).trim();
  if (/^[!-~]*$/.test(token)) return token || undefined;
  throw new WarpfuseError("ERR_ARGUMENT", `${given ? "HF_TOKEN" : path} holds characters that no token has`);
}
