import type { ChatMessage, ChatPart } from "../Chat.ts";

type Content = ChatMessage["content"];

/** One content after another. Texts alone stay a string. */
export function concatContent(...contents: readonly Content[]): Content {
  if (contents.every((it) => typeof it === "string")) return contents.join("");
  return contents.flatMap((it): readonly ChatPart[] => (typeof it === "string" ? [{ type: "text", text: it }] : it));
}
