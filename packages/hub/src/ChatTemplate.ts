import { Template } from "@huggingface/jinja";
import { WarpfuseError } from "@warpfuse/core";
import { formatError } from "@warpfuse/core/kit";
import { PYTHON_GLOBALS, printAsPython } from "./printAsPython.ts";

/** A message as chat templates read it. */
export interface ChatMessage {
  readonly role: string;
  readonly content: string;
  readonly reasoning_content?: string;
  /** Each is `{ type, function: { name, arguments } }`, with `arguments` an object. */
  readonly tool_calls?: readonly object[];
}

export interface Chat {
  readonly messages: readonly ChatMessage[];
  readonly tools?: readonly object[];
  /** The template's `enable_thinking`. */
  readonly thinking?: boolean;
}

/** A model's Jinja template, or its list of `{ name, template }`. */
export class ChatTemplate {
  readonly #sources: ReadonlyMap<unknown, unknown>;
  readonly #tokens: Readonly<Record<string, string>>;
  readonly #compiled = new Map<string, Template>();

  constructor(stored: unknown, tokens: Readonly<Record<string, string>>) {
    const list = Array.isArray(stored) ? stored : [{ name: "default", template: stored }];
    this.#sources = new Map(list.map((entry) => [entry?.name, entry?.template]));
    this.#tokens = tokens;
  }

  /** The text of `chat`, up to where the assistant speaks. */
  render({ messages, tools, thinking }: Chat): string {
    const source = (tools && this.#sources.get("tool_use")) ?? this.#sources.get("default");
    if (typeof source !== "string") throw formatError("the model's chat_template holds no default template");
    const unread = [
      tools && "tools",
      messages.some((message) => message.tool_calls) && "tool_calls",
      thinking && "think",
    ].find((word) => word && !source.includes(word));
    if (unread) {
      const what = unread === "think" ? "thinking" : unread;
      throw new WarpfuseError("ERR_ARGUMENT", `the model's chat template has no place for ${what}`);
    }
    const template = this.#compile(source);
    try {
      const switches = thinking === undefined ? {} : { enable_thinking: thinking };
      return template.render({
        ...PYTHON_GLOBALS,
        ...this.#tokens,
        ...switches,
        messages,
        tools: tools ?? null,
        add_generation_prompt: true,
      });
    } catch (cause) {
      const message = `the model's chat template refuses these messages: ${(cause as Error).message}`;
      throw new WarpfuseError("ERR_ARGUMENT", message, { cause });
    }
  }

  #compile(source: string): Template {
    let template = this.#compiled.get(source);
    if (template) return template;
    try {
      // Python's Jinja reads every kind of line end as \n.
      template = new Template(source.replace(/\r\n?/g, "\n"));
    } catch (cause) {
      throw formatError(`the model's chat template cannot be parsed: ${(cause as Error).message}`);
    }
    printAsPython(template.parsed);
    this.#compiled.set(source, template);
    return template;
  }
}
