import type { Tokenizer } from "@warpfuse/hub";
import { TAGS } from "./tags.ts";

/** The tokens that add no text to a reply: the special ones, but for the markup's tags and those that spell `kept`. */
export function silentTokens(tokenizer: Tokenizer, kept: readonly string[] = []): Set<number> {
  const silent = new Set(tokenizer.specialTokens);
  for (const text of [...Object.values(TAGS), ...kept]) silent.delete(tokenizer.idOf(text) ?? -1);
  return silent;
}
