// Both protocols have an opaque field in which a client carries reasoning to the next turn. Ours is encoded, not secret.
const PREFIX = "warpfuse:";

export const packReasoning = (text: string): string => PREFIX + Buffer.from(text).toString("base64");

/** Empty for what another server has sealed. */
export function unpackReasoning(packed: string | null | undefined): string {
  return packed?.startsWith(PREFIX) ? Buffer.from(packed.slice(PREFIX.length), "base64").toString() : "";
}
