import { isRecord } from "@warpfuse/core/kit";
import type { Chat, ChatMessage } from "./Chat.ts";
import { Float } from "./template/pythonValues.ts";

// Unicode sets these code points aside for a program's own use. Where a text has the first anyway, it is quoted.
const ESCAPE = "\uFDD0";
const BREAK = `${ESCAPE}\uFDD1`;
const QUOTE = "\uFDD2";

/** A step of a normaliser, which takes out what `hideInText` and `quote` put in. */
export const RESTORE = { type: "Replace", pattern: { Regex: `${BREAK}|(?<=${ESCAPE})${QUOTE}` }, content: "" };

/** Lets `text` pass through `RESTORE` unchanged. */
export const quote = (text: string): string => text.replaceAll(ESCAPE, ESCAPE + QUOTE);

/** Some vocabularies add single characters and runs of spaces, which control nothing. */
export const isControl = (addedToken: string): boolean => [...addedToken.trim()].length > 1;

const literal = (text: string) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
const anyOf = (texts: Iterable<string>) => [...texts].map(literal).join("|") || "(?!)";

/** A pattern for the first character of any of `tokens`. */
export const startOfAny = (tokens: readonly string[]): string => `(?=${anyOf(tokens)}).`;

/**
 * Keeps the added tokens that a message spells out as text. Each gets a break after its first character, which hides
 * it from the template and from the search for added tokens. The normaliser's first step takes the breaks out, so
 * what is left tokenises as if the token had never been added.
 */
export class ControlTokens {
  readonly #starts: RegExp;
  readonly #unfinished: RegExp;

  constructor(tokens: readonly string[]) {
    const prefixes = tokens
      .filter((token) => /^[^\p{L}\p{N}\s]/u.test(token))
      .flatMap((token) => [...token].slice(1).map((_, index) => [...token].slice(0, index + 1).join("")));
    this.#starts = new RegExp(startOfAny(tokens), "gsu");
    this.#unfinished = new RegExp(`(?=(?:${anyOf(new Set(prefixes))})\\s*$).`, "gsu");
  }

  hide(chat: Chat): Chat {
    const messages = chat.messages.map((message) => this.#hideInMessage(message));
    return { ...chat, messages, tools: this.#hideInJson(chat.tools), variables: this.#hideInJson(chat.variables) };
  }

  #hideInMessage(message: ChatMessage): ChatMessage {
    const hidden = this.#hideInJson(message);
    if (message.role !== "assistant" || message.reasoning_content !== undefined || typeof message.content !== "string")
      return hidden;
    // A turn that is sent back as the model wrote it keeps the tags at which templates cut off its reasoning.
    const [, opening = "", reasoning, answer] = /^(\s*<think>)?(.*?)<\/think>(.*)$/s.exec(message.content) ?? [];
    if (reasoning === undefined) return hidden;
    return { ...hidden, content: `${opening}${this.hideInText(reasoning)}</think>${this.hideInText(answer)}` };
  }

  #hideInJson<T>(value: T): T {
    if (typeof value === "string") return this.hideInText(value) as T;
    if (Array.isArray(value)) return value.map((item) => this.#hideInJson(item)) as T;
    if (value instanceof Map) return new Map(this.#hideInJson([...value])) as T;
    if (!isRecord(value) || value instanceof Float) return value;
    const entries = Object.entries(value).filter(([, item]) => item !== undefined);
    return Object.fromEntries(this.#hideInJson(entries)) as T;
  }

  hideInText(text: string): string {
    const hidden = quote(text).replace(this.#starts, `$&${BREAK}`);
    // What the template writes next could complete a token.
    return hidden.replace(this.#unfinished, `$&${BREAK}`);
  }
}
