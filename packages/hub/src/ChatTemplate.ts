import { randomUUID } from "node:crypto";
import { WarpfuseError } from "@warpfuse/core";
import { formatError } from "@warpfuse/core/kit";
import type { Chat, ChatMessage, ChatToolCall } from "./Chat.ts";
import { concatContent } from "./template/concatContent.ts";
import { messageFitter } from "./template/fitMessages.ts";
import { compileTemplate, type Render } from "./template/PythonInterpreter.ts";
import { loads, strip } from "./template/pythonValues.ts";

export const CHAT_KEYS = ["messages", "tools", "thinking", "reasoningEffort", "variables", "ending", "template"];

const parsed = (value: object | string): object => (typeof value === "string" ? (loads(value) as object) : value);

/** `chat` with its JSON texts parsed, as Python would. */
export function withValues(chat: Chat): Chat {
  const callWithValues = (call: ChatToolCall): ChatToolCall => ({
    ...call,
    function: { ...call.function, arguments: parsed(call.function.arguments) },
  });
  const messages = chat.messages.map((it) => ({ ...it, tool_calls: it.tool_calls?.map(callWithValues) }));
  return { ...chat, messages, tools: chat.tools?.map(parsed) };
}

interface Compiled {
  readonly render: Render;
  /** By whether there are tools, with which a template may refuse more. */
  readonly fitters: Map<boolean, ReturnType<typeof messageFitter>>;
}

const PROBE_TOOL = { type: "function", function: { name: "f", description: "f", parameters: { properties: {} } } };

const refusal = (problem: string, cause?: unknown): WarpfuseError =>
  new WarpfuseError("ERR_ARGUMENT", `the model's chat template ${problem}`, { cause });

function expectPlaces(source: string, { messages, tools, thinking }: Chat): void {
  if (tools && !source.includes("tools")) throw refusal("has no place for tools");
  if (messages.some((it) => it.tool_calls) && !source.includes("tool_calls"))
    throw refusal("has no place for tool_calls");
  if (thinking && !source.includes("think")) throw refusal("has no place for thinking");
}

/** Renders up to the end of the last message's content, without what closes its turn. */
function renderIntoLast(messages: readonly ChatMessage[], render: (all: readonly ChatMessage[]) => string): string {
  const mark = randomUUID();
  const last = messages[messages.length - 1];
  const [text, rest] = render(messages.with(-1, { ...last, content: concatContent(last.content, `${mark} `) })).split(
    mark,
  );
  if (rest === undefined) throw refusal("does not print the last message, so that cannot be continued");
  // A template that trims its messages has shown the model none that ends in white space.
  const isBlank = typeof last.content === "string" && last.content.trim() === "";
  return rest.startsWith(" ") || isBlank ? text : strip(text, "rstrip");
}

/** A model's Jinja template, or its list of `{ name, template }`. */
export class ChatTemplate {
  readonly #sources: ReadonlyMap<unknown, unknown>;
  readonly #tokens: Readonly<Record<string, string>>;
  readonly #compiled = new Map<string, Compiled>();

  constructor(stored: unknown, tokens: Readonly<Record<string, string>>) {
    const list = Array.isArray(stored) ? stored : [{ name: "default", template: stored }];
    this.#sources = new Map(stored ? list.map((entry) => [entry?.name, entry?.template]) : []);
    this.#tokens = tokens;
  }

  /** The text of a chat from `withValues`. */
  render(chat: Chat): string {
    const { tools, thinking, reasoningEffort, variables, ending = "newTurn" } = chat;
    const source = this.#sourceFor(chat);
    expectPlaces(source, chat);
    const compiled = this.#compile(source);
    const fitted = this.#fitter(compiled, tools !== undefined)(chat.messages);
    const render = (messages: readonly ChatMessage[], effort = reasoningEffort): string => {
      try {
        return compiled.render({
          ...this.#tokens,
          ...(effort && { reasoning_effort: effort }),
          ...variables,
          ...(thinking !== undefined && { enable_thinking: thinking }),
          messages,
          tools: tools ?? null,
          add_generation_prompt: ending === "newTurn",
        });
      } catch (cause) {
        if (effort) return render(messages, "");
        throw refusal(`refuses these messages: ${(cause as Error).message}`, cause);
      }
    };
    return ending === "insideLast" ? renderIntoLast(fitted, render) : render(fitted);
  }

  #sourceFor({ template, tools }: Chat): string {
    const source = template ?? (tools && this.#sources.get("tool_use")) ?? this.#sources.get("default");
    if (typeof source === "string") return source;
    if (this.#sources.size > 0) throw formatError("the model's chat_template holds no default template");
    throw new WarpfuseError("ERR_ARGUMENT", "the model has no chat template; give a raw prompt");
  }

  #compile(source: string): Compiled {
    try {
      const compiled = this.#compiled.get(source) ?? { render: compileTemplate(source), fitters: new Map() };
      this.#compiled.set(source, compiled);
      return compiled;
    } catch (cause) {
      throw formatError(`the model's chat template cannot be parsed: ${(cause as Error).message}`);
    }
  }

  #fitter({ render, fitters }: Compiled, hasTools: boolean): ReturnType<typeof messageFitter> {
    const others = { ...this.#tokens, tools: hasTools ? [PROBE_TOOL] : null, add_generation_prompt: true };
    const fitter = fitters.get(hasTools) ?? messageFitter((messages) => render({ ...others, messages }));
    fitters.set(hasTools, fitter);
    return fitter;
  }
}
