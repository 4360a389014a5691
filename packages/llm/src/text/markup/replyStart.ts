import type { Chat, Tokenizer } from "@warpfuse/hub";
import type { MarkupOptions } from "./MarkupParser.ts";
import { TAGS } from "./tags.ts";

/** Enough tokens to spell `<think>` and its line breaks. */
const TAIL_TOKENS = 12;

/** Where in the markup a prompt leaves off. */
export function replyStart(
  prompt: readonly number[],
  chat: Chat | undefined,
  tokenizer: Tokenizer,
): MarkupOptions["start"] {
  const tail = tokenizer.decode(prompt.slice(-TAIL_TOKENS)).trimEnd();
  if (tail.endsWith(TAGS.think)) return "reasoning";
  if (tail.endsWith(TAGS.endThink)) return "answer";
  if (chat) return chat.ending === "insideLast" && chat.messages.at(-1)?.content ? "answer" : "reply";
  // A raw prompt may hold the start of the reasoning too.
  const last = (tag: string): number => prompt.lastIndexOf(tokenizer.idOf(tag) ?? -1);
  return last(TAGS.think) > last(TAGS.endThink) ? "reasoning" : "reply";
}
