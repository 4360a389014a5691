import { expectInteger, expectKeys, unexpected } from "@warpfuse/core/kit";

export interface ServeOptions {
  /** The model's id in the protocol. Default: `"default"`. */
  readonly name?: string;
  /** Default: `"127.0.0.1"`. */
  readonly host?: string;
  /** Default: 8000. With 0, any that is free. */
  readonly port?: number;
  /** What clients must send as their bearer token. */
  readonly apiKey?: string;
  /** The web pages that may call it, such as `"https://chat.example"`. Default: none. */
  readonly allowOrigins?: readonly string[];
  /** Default: 8 MiB. */
  readonly maxBodyBytes?: number;
  /** The replies that may wait beyond the model's `maxRequests`. Default: 256. */
  readonly maxWaiting?: number;
  /** Takes a line for each request. Default: none. */
  readonly log?: (line: string) => void;
}

export type Settings = Required<Omit<ServeOptions, "apiKey">> & Pick<ServeOptions, "apiKey">;

const KEYS = ["name", "host", "port", "apiKey", "allowOrigins", "maxBodyBytes", "maxWaiting", "log"];

/** Checks the options and fills in their defaults. */
export function settingsOf(options: ServeOptions): Settings {
  expectKeys("options", options as unknown, KEYS);
  const { name = "default", host = "127.0.0.1", port = 8000, apiKey, allowOrigins = [], log = () => {} } = options;
  const { maxBodyBytes = 8 * 2 ** 20, maxWaiting = 256 } = options;
  for (const [key, it] of Object.entries({ name, host })) {
    if (typeof it !== "string" || it === "") throw unexpected(key, "a string that is not empty", it);
  }
  if (apiKey !== undefined && !(typeof apiKey === "string" && /^[!-~]+$/.test(apiKey))) {
    throw unexpected("apiKey", "visible ASCII without spaces", apiKey === "" ? apiKey : "(not shown)");
  }
  if (!Array.isArray(allowOrigins)) throw unexpected("allowOrigins", "an array", allowOrigins);
  for (const origin of allowOrigins) {
    if (typeof origin === "string" && /^[a-z][\w+.-]*:\/\/[^\s/*A-Z]+$/.test(origin) && URL.canParse(origin)) continue;
    throw unexpected("an allowed origin", 'a scheme and a host in lower case, such as "https://chat.example"', origin);
  }
  if (typeof log !== "function") throw unexpected("log", "a function", log);
  return {
    ...{ name, host, apiKey, allowOrigins, log },
    port: expectInteger("port", port, 0, 65_535),
    maxBodyBytes: expectInteger("maxBodyBytes", maxBodyBytes, 1, 2 ** 28),
    maxWaiting: expectInteger("maxWaiting", maxWaiting, 0),
  };
}
