import { createHash } from "node:crypto";
import type { Translation } from "./protocol/Protocol.ts";

/**
 * A cached prompt is answered sooner, and `cached_tokens` says so, which confirms a guess at what another has sent.
 * So each key has its own scope, and within it so has each set of labels.
 */
export function cacheScopeOf(client: string, labels: Translation["labels"]): string {
  const given = Object.entries(labels).filter(([, value]) => value !== undefined);
  const identity = JSON.stringify([client, given.sort(([a], [b]) => a.localeCompare(b))]);
  return createHash("sha256").update(identity).digest("base64");
}
