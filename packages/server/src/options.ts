import { resolve } from "node:path";
import { expectInteger, expectKeys, isRecord, oneOf, unexpected } from "@warpfuse/core/kit";

export interface ServeOptions {
  /** The model's id in the protocol. Default: `"default"`. */
  readonly name?: string;
  /** Default: `"127.0.0.1"`. */
  readonly host?: string;
  /** Default: 8000. With 0, any that is free. */
  readonly port?: number;
  /** The key that clients must send, or several. Nothing that one key's requests leave behind serves another's. */
  readonly apiKey?: string | readonly string[];
  /** The web pages that may call it, such as `"https://chat.example"`. Default: none. */
  readonly allowOrigins?: readonly string[];
  /** The hosts from which it fetches the pictures that messages link to, such as `"cdn.example"` or `"store:9000"`. Default: none. */
  readonly allowPictureHosts?: readonly string[];
  /** Default: 8 MiB, and 32 MiB for an image model. */
  readonly maxBodyBytes?: number;
  /** The memory for all clients' bodies, replies and unread answers. Default: 256 MiB, or four bodies if more. */
  readonly maxHeldBytes?: number;
  /** The memory for responses that later requests may refer to, divided among the keys. Default: 256 MiB. */
  readonly maxStoredBytes?: number;
  /** The replies that may wait beyond the model's `maxRequests`. Default: 256. */
  readonly maxWaiting?: number;
  /** For an image model: the LoRA files that clients may ask for, each by its key here. Default: none. */
  readonly loras?: Readonly<Record<string, string>>;
  /** For an image model: the most pixels of a picture that it makes. Default: those of 2048 x 2048. */
  readonly maxPixels?: number;
  /** For an image model: the most steps that a client may ask for beyond the model's own. Default: 100. */
  readonly maxSteps?: number;
  /** For an image model: whether a picture's file says how it was made. Default: true. */
  readonly metadata?: boolean;
  /** Takes a line for each request. Default: none. */
  readonly log?: (line: string) => void;
}

export type Settings = Required<Omit<ServeOptions, "apiKey">> & { readonly apiKeys: readonly string[] };

export const IMAGE_OPTIONS = ["loras", "maxPixels", "maxSteps", "metadata"] as const;

const KEYS = [
  "name",
  "host",
  "port",
  "apiKey",
  "allowOrigins",
  "allowPictureHosts",
  "maxBodyBytes",
  "maxHeldBytes",
  "maxStoredBytes",
  "maxWaiting",
  "log",
  ...IMAGE_OPTIONS,
];
const MEBIBYTE = 2 ** 20;

function hostsOf(hosts: unknown = []): string[] {
  if (!Array.isArray(hosts)) throw unexpected("allowPictureHosts", "an array", hosts);
  return hosts.map((it) => {
    const isHost = typeof it === "string" && /^[^\s/\\*@?#]+$/.test(it) && URL.canParse(`http://${it}`);
    if (!isHost) throw unexpected("an allowed picture host", 'a host alone, such as "cdn.example" or "store:9000"', it);
    // URLs leave out the usual ports.
    return new URL(`http://${it.replace(/:443$/, "")}`).host;
  });
}

function keysOf(apiKey: unknown): string[] {
  if (apiKey === undefined) return [];
  const keys = [apiKey].flat();
  if (keys.length === 0) throw unexpected("apiKey", "at least one key", apiKey);
  for (const key of keys) {
    if (typeof key === "string" && /^[!-~]+$/.test(key)) continue;
    throw unexpected("apiKey", "visible ASCII without spaces", key === "" ? key : "(not shown)");
  }
  return [...new Set(keys as string[])];
}

function lorasOf(loras: unknown = {}): Settings["loras"] {
  if (!isRecord(loras) || loras instanceof Map) throw unexpected("loras", "an object of names and paths", loras);
  const entries = Object.entries(loras).map(([name, path]) => {
    if (!/^[\w.-]{1,64}$/.test(name))
      throw unexpected("a LoRA's name", 'up to 64 letters, digits, "_", "." and "-"', name);
    if (typeof path !== "string" || path === "") throw unexpected(`loras.${name}`, "a path", path);
    return [name, resolve(path)];
  });
  return Object.fromEntries(entries);
}

/** Room for several photos, where the budget has it. */
function bodyBytesForPictures({ maxHeldBytes = Infinity }: ServeOptions): number {
  return Math.min(32 * MEBIBYTE, Math.floor(maxHeldBytes / 2));
}

/** A log that fails loses its line, and no request. */
function forgiving(log: Settings["log"]): Settings["log"] {
  return (line) => void (async () => log(line))().catch(() => {});
}

/** Checks the options and fills in their defaults. */
export function settingsOf(options: ServeOptions, isForPictures = false): Settings {
  expectKeys("options", options as unknown, KEYS);
  const { name = "default", host = "127.0.0.1", port = 8000, apiKey, allowOrigins = [], log = () => {} } = options;
  const { maxBodyBytes = isForPictures ? bodyBytesForPictures(options) : 8 * MEBIBYTE } = options;
  const { maxStoredBytes = 256 * MEBIBYTE, maxWaiting = 256, maxPixels = 2048 ** 2, maxSteps = 100 } = options;
  expectInteger("maxBodyBytes", maxBodyBytes, 1, 256 * MEBIBYTE);
  const { maxHeldBytes = Math.max(256 * MEBIBYTE, 4 * maxBodyBytes) } = options;
  for (const [key, it] of Object.entries({ name, host })) {
    if (typeof it !== "string" || it === "") throw unexpected(key, "a string that is not empty", it);
  }
  if (!Array.isArray(allowOrigins)) throw unexpected("allowOrigins", "an array", allowOrigins);
  for (const origin of allowOrigins) {
    if (typeof origin === "string" && /^[a-z][\w+.-]*:\/\/[^\s/*A-Z]+$/.test(origin) && URL.canParse(origin)) continue;
    throw unexpected("an allowed origin", 'a scheme and a host in lower case, such as "https://chat.example"', origin);
  }
  if (typeof log !== "function") throw unexpected("log", "a function", log);
  return {
    name,
    host,
    apiKeys: keysOf(apiKey),
    allowOrigins,
    allowPictureHosts: hostsOf(options.allowPictureHosts),
    log: forgiving(log),
    port: expectInteger("port", port, 0, 65_535),
    maxBodyBytes,
    maxHeldBytes: expectInteger("maxHeldBytes", maxHeldBytes, Math.max(MEBIBYTE, 2 * maxBodyBytes)),
    maxStoredBytes: expectInteger("maxStoredBytes", maxStoredBytes, 0),
    maxWaiting: expectInteger("maxWaiting", maxWaiting, 0),
    loras: lorasOf(options.loras),
    maxPixels: expectInteger("maxPixels", maxPixels, 1),
    maxSteps: expectInteger("maxSteps", maxSteps, 1),
    metadata: oneOf(true, false)(options.metadata, "metadata"),
  };
}
