import { randomUUID } from "node:crypto";
import { parseExactJson } from "@warpfuse/core/kit";
import type { MarkupListener } from "./markup/MarkupParser.ts";
import type { Delta, Reply, ToolCallDelta } from "./Reply.ts";
import { StopStrings } from "./StopStrings.ts";

type Parts = Pick<Delta, "text" | "reasoning" | "toolCalls">;

interface Call {
  readonly id: string;
  readonly name: string;
  json: string;
  isWhole: boolean;
}

/** Gathers what the parser finds, up to a stop string in the answer or the last call that is allowed. */
export class ReplyParts implements MarkupListener {
  readonly stops: StopStrings;
  readonly #isOneCall: boolean;
  readonly #calls: Call[] = [];
  #text = "";
  #reasoning = "";
  #new = { text: "", reasoning: "", toolCalls: [] as ToolCallDelta[] };

  constructor(stops: readonly string[], isOneCall: boolean) {
    this.stops = new StopStrings(stops);
    this.#isOneCall = isOneCall;
  }

  /** Whether there is a call, and the last is whole. */
  get hasCall(): boolean {
    return this.#calls.at(-1)?.isWhole === true;
  }

  get hasEnded(): boolean {
    return this.stops.found !== undefined || (this.#isOneCall && this.hasCall);
  }

  reasoning(text: string): void {
    this.#new.reasoning += text;
  }

  text(text: string): void {
    if (!this.hasEnded) this.#new.text += this.stops.push(text);
  }

  /** Lets through the text that could have begun a stop string. */
  endText(): void {
    this.#new.text += this.stops.flush();
  }

  beginCall(name: string): void {
    if (this.hasEnded) return;
    this.endText();
    const id = `call_${randomUUID().replaceAll("-", "")}`;
    this.#new.toolCalls.push({ index: this.#calls.length, id, name, arguments: "" });
    this.#calls.push({ id, name, json: "", isWhole: false });
  }

  writeCall(json: string): void {
    if (this.hasEnded || json === "") return;
    const index = this.#calls.length - 1;
    const deltas = this.#new.toolCalls;
    const last = deltas.pop() ?? { index, arguments: "" };
    deltas.push({ ...last, arguments: last.arguments + json });
    this.#calls[index].json += json;
  }

  endCall(): void {
    if (!this.hasEnded) this.#calls[this.#calls.length - 1].isWhole = true;
  }

  /** What has come since the last time. */
  takeNew(): Parts {
    const parts = this.#new;
    this.#new = { text: "", reasoning: "", toolCalls: [] };
    this.#text += parts.text;
    this.#reasoning += parts.reasoning;
    return parts;
  }

  /** All that has been taken. */
  whole(): Pick<Reply, "text" | "reasoning" | "toolCalls" | "message"> {
    const text = this.#text;
    const reasoning = this.#reasoning;
    const calls = this.#calls.filter((it) => it.isWhole);
    return {
      text,
      reasoning,
      toolCalls: calls.map(({ id, name, json }) => ({
        id,
        name,
        arguments: parseExactJson(json) as Record<string, unknown>,
      })),
      message: {
        role: "assistant",
        content: text || (calls.length > 0 ? null : ""),
        ...(reasoning && { reasoning_content: reasoning }),
        ...(calls.length > 0 && {
          tool_calls: calls.map(({ id, name, json }) => ({
            id,
            type: "function",
            function: { name, arguments: json },
          })),
        }),
      },
    };
  }
}
