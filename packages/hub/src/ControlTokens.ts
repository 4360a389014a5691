import { isRecord } from "@warpfuse/core/kit";
import type { Chat, ChatMessage } from "./ChatTemplate.ts";

// Unicode sets these code points aside for a program's own use. Where a text has them anyway, they are quoted.
const BREAK = "\uFDD0";
const QUOTE = "\uFDD1";
const QUOTED_BREAK = "\uFDD2";

const literal = (text: string) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
const anyOf = (texts: Iterable<string>) => [...texts].map(literal).join("|") || "(?!)";

/**
 * Keeps the added tokens that a message spells out as text. Each gets a break after its first character, which hides
 * it from the template and from the search for added tokens. The breaks go before the text is cut into words, so
 * what is left tokenises as if the token had never been added.
 */
export class ControlTokens {
  readonly #starts: RegExp;
  readonly #unfinished: RegExp;
  readonly #normalize: (text: string) => string;

  constructor(addedTokens: readonly string[], normalize: (text: string) => string) {
    // Some vocabularies add single characters and runs of spaces, which control nothing.
    const tokens = addedTokens.filter((token) => [...token.trim()].length > 1);
    const prefixes = tokens
      .filter((token) => /^[^\p{L}\p{N}\s]/u.test(token))
      .flatMap((token) => [...token].slice(1).map((_, index) => [...token].slice(0, index + 1).join("")));
    this.#starts = new RegExp(`(?=${anyOf(tokens)}).`, "gsu");
    this.#unfinished = new RegExp(`(?=(?:${anyOf(new Set(prefixes))})\\s*$).`, "gsu");
    this.#normalize = normalize;
  }

  hide(chat: Chat): Chat {
    const messages = chat.messages.map((message) => this.#hideInMessage(message));
    return { ...chat, messages, tools: this.#hideInJson(chat.tools) };
  }

  /** `word` in parts, none of which holds a whole added token. */
  cut(word: string): string[] {
    const ends = [...word.matchAll(this.#starts)].map((it) => it.index + it[0].length);
    return [0, ...ends].map((start, i) => word.slice(start, ends[i]));
  }

  /** Undoes `hide` in a rendered text. */
  static restore(text: string): string {
    return text.replace(/\uFDD0|\uFDD1[\uFDD1\uFDD2]/g, (found) => {
      if (found === BREAK) return "";
      return found[1] === QUOTE ? QUOTE : BREAK;
    });
  }

  #hideInMessage(message: ChatMessage): ChatMessage {
    const hidden = this.#hideInJson(message);
    if (message.role !== "assistant" || message.reasoning_content !== undefined) return hidden;
    // A turn that is sent back as the model wrote it keeps the tags at which templates cut off its reasoning.
    const [, opening = "", reasoning, answer] = /^(\s*<think>)?(.*?)<\/think>(.*)$/s.exec(message.content) ?? [];
    if (reasoning === undefined) return hidden;
    return { ...hidden, content: `${opening}${this.hideInText(reasoning)}</think>${this.hideInText(answer)}` };
  }

  #hideInJson<T>(value: T): T {
    if (typeof value === "string") return this.hideInText(value) as T;
    if (Array.isArray(value)) return value.map((item) => this.#hideInJson(item)) as T;
    if (!isRecord(value)) return value;
    const entries = Object.entries(value).filter(([, item]) => item !== undefined);
    return Object.fromEntries(this.#hideInJson(entries)) as T;
  }

  hideInText(text: string): string {
    const hidden = text
      .replace(/[\uFDD0\uFDD1]/g, (found) => QUOTE + (found === BREAK ? QUOTED_BREAK : QUOTE))
      .replace(this.#starts, `$&${BREAK}`)
      // What the template writes next could complete a token.
      .replace(this.#unfinished, `$&${BREAK}`);
    if (this.#normalize(hidden).search(this.#starts) < 0) return hidden;
    // Normalising forms a token, at a place that we cannot map back. So every character gets a break.
    return hidden.replace(/(?<=[^\s\uFDD1])(?=[^\s\p{M}])/gu, BREAK);
  }
}
