// Who may call the server.
import { createHash } from "node:crypto";
import { BlockList, isIP } from "node:net";
import type { MiddlewareHandler } from "hono";
import { ApiError } from "./ApiError.ts";
import type { Env } from "./bookkeeping.ts";

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

export function isLoopback(address: string): boolean {
  return isIP(address) > 0 && LOOPBACK.check(address, isIP(address) === 6 ? "ipv6" : "ipv4");
}

/** A browser names the page behind a request. It would send a form's POST without asking the server first. */
export function allowedOrigins(origins: readonly string[]): MiddlewareHandler {
  return (c, next) => {
    const origin = c.req.header("origin");
    if (origin === undefined || origins.includes(origin)) return next();
    throw new ApiError(403, "web pages may not call this server, unless it allows their origin (--allow-origin)");
  };
}

/** A page can point its own name at this machine, and then read from it with no origin. It cannot change the name. */
export function knownHosts(host: string, origins: readonly string[]): MiddlewareHandler {
  const names = ["localhost", host.toLowerCase(), ...origins.map((it) => new URL(it).hostname)];
  return (c, next) => {
    const { hostname } = new URL(c.req.url);
    if (names.includes(hostname) || isIP(hostname.replace(/^\[|\]$/g, ""))) return next();
    throw new ApiError(
      403,
      "this host name is not the server's own: give the server a key, or allow the name's origin",
    );
  };
}

/** Takes the key as a bearer token, as OpenAI's clients send it, or in `x-api-key`, as Anthropic's do. */
export function knownKeys(apiKeys: readonly string[]): MiddlewareHandler<Env> {
  // Looking up a digest takes a time that says nothing about the keys.
  const digest = (text = ""): string => createHash("sha256").update(text).digest("base64");
  const known = new Set(apiKeys.map((it) => digest(it)));
  return (c, next) => {
    const given = [c.req.header("authorization")?.match(/^Bearer +(.*)/i)?.[1], c.req.header("x-api-key")];
    const client = given.map((it) => digest(it)).find((it) => known.has(it));
    if (client === undefined) {
      c.header("WWW-Authenticate", "Bearer");
      throw new ApiError(401, "the API key is missing or wrong", { code: "invalid_api_key" });
    }
    c.set("client", client);
    return next();
  };
}
