import { expectKeys, unexpected } from "@warpfuse/core/kit";
import type { Chat } from "./Chat.ts";
import { CHAT_KEYS, ChatTemplate, withValues } from "./ChatTemplate.ts";
import { ControlTokens, quote } from "./ControlTokens.ts";
import type { Prompt } from "./NativeEncoder.ts";

/** All that encoding needs, in a form that is quick to send to a thread. */
export interface Recipe {
  /** As tokenizer.json, for the native library. */
  readonly definition: string;
  readonly controlTokens: readonly string[];
  readonly template: unknown;
  /** `bos_token`, `eos_token` and their like. */
  readonly namedTokens: Readonly<Record<string, string>>;
}

function expectText(text: string): string {
  if (typeof text === "string") return text;
  throw unexpected("text", "a string", text);
}

/** Turns each kind of input into the text that is tokenised. */
export class PromptWriter {
  readonly #template: ChatTemplate;
  readonly #controlTokens: ControlTokens;

  constructor({ template, namedTokens, controlTokens }: Recipe) {
    this.#template = new ChatTemplate(template, namedTokens);
    this.#controlTokens = new ControlTokens(controlTokens);
  }

  raw(text: string): Prompt {
    return { text: quote(expectText(text)), addsTokens: true };
  }

  plain(text: string): Prompt {
    return { text: this.#controlTokens.hideInText(expectText(text)), addsTokens: false };
  }

  chat(chat: Chat): Prompt {
    expectKeys("the chat", chat as unknown, CHAT_KEYS);
    return { text: this.#template.render(this.#controlTokens.hide(withValues(chat))), addsTokens: false };
  }
}
