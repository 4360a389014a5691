import type { Tool } from "./GenerateRequest.ts";
import { parseToolCall } from "./parseToolCall.ts";
import type { ToolCall } from "./Reply.ts";
import { startOfPartial } from "./StopStrings.ts";

export const TAGS = { think: "<think>", endThink: "</think>", call: "<tool_call>", endCall: "</tool_call>" };

/** How Llama 3's calls begin, white space aside. They have no tag, and are the whole answer. */
const BARE_CALL_STARTS = ['{"name"', '{"type"'];

/** How many of the opening tags inside a bad call are tried. Each try reads the rest of it. */
const MOST_RETRIES = 8;

type State = "verbatim" | "start" | "reasoning" | "answer" | "call" | "bareCall";

function beforeLineBreaks(text: string, index: number): number {
  let start = index;
  while (text[start - 1] === "\n") start--;
  return start;
}

/** Sorts a model's output into reasoning, answer and tool calls, however it is cut into pieces. */
export class MarkupParser {
  text = "";
  reasoning = "";
  readonly toolCalls: ToolCall[] = [];
  readonly #tools: readonly Tool[];
  #state: State;
  /** Output that is not sorted yet, because it could be markup or the line breaks before it. */
  #held = "";
  /** How much of it is known to begin no end of a call, so that a long call is searched once. */
  #searched = 0;
  #followsMarkup: boolean;

  constructor(tools: readonly Tool[], state: "start" | "reasoning" | "verbatim") {
    this.#tools = tools;
    this.#state = state;
    this.#followsMarkup = state === "reasoning";
  }

  push(piece: string): void {
    this.#held += piece;
    for (let before: State | undefined; before !== this.#state; ) {
      before = this.#state;
      if (this.#followsMarkup) this.#held = this.#held.replace(/^\n+/, "");
      if (this.#held === "") return;
      this.#followsMarkup = false;
      if (before === "verbatim") this.text += this.#take(this.#held.length);
      else if (before === "start") this.#readStart();
      else if (before === "reasoning") this.#readReasoning();
      else if (before === "answer") this.#readAnswer();
      else if (before === "call") this.#readCall();
    }
  }

  /** What never became markup, such as a call that was cut off, is text. */
  finish(): void {
    if (this.#state === "bareCall") {
      const call = parseToolCall(this.#held, this.#tools);
      if (call && this.#tools.some((tool) => tool.function.name === call.name)) {
        this.toolCalls.push(call);
        return;
      }
      this.#state = "answer";
      this.push("");
    }
    this[this.#state === "reasoning" ? "reasoning" : "text"] += this.#take(this.#held.length);
  }

  #readStart(): void {
    const start = this.#held.trimStart();
    const compact = start.replace(/\s/g, "");
    const callStarts = this.#tools.length > 0 ? BARE_CALL_STARTS : [];
    if (start.startsWith(TAGS.think)) this.#pass(this.#held.indexOf(TAGS.think) + TAGS.think.length, "reasoning");
    else if (callStarts.some((it) => compact.startsWith(it))) this.#state = "bareCall";
    else if (!TAGS.think.startsWith(start) && !callStarts.some((it) => it.startsWith(compact))) this.#state = "answer";
  }

  #readReasoning(): void {
    this.reasoning += this.#takeBefore(TAGS.endThink);
    const index = this.#held.indexOf(TAGS.endThink);
    if (index >= 0) this.#pass(index + TAGS.endThink.length, "answer");
  }

  #readAnswer(): void {
    this.text += this.#takeBefore(TAGS.call);
    if (this.#held.includes(TAGS.call)) this.#state = "call";
  }

  #readCall(): void {
    const close = this.#held.indexOf(TAGS.endCall, this.#searched);
    this.#searched = close < 0 ? this.#held.length - TAGS.endCall.length : close;
    if (close < 0) return;
    const open = this.#held.indexOf(TAGS.call) + TAGS.call.length;
    const body = this.#held.slice(open, close);
    const call = parseToolCall(body, this.#tools);
    if (call) {
      this.toolCalls.push(call);
      this.#pass(close + TAGS.endCall.length, "answer");
    } else {
      // A good call may begin inside the bad one.
      this.text += this.#take(open + body.split(TAGS.call).slice(0, -MOST_RETRIES).join(TAGS.call).length);
      this.#state = "answer";
    }
  }

  /** Takes the text that can be no part of `tag` or of the line breaks before it. */
  #takeBefore(tag: string): string {
    const index = this.#held.indexOf(tag);
    return this.#take(beforeLineBreaks(this.#held, index >= 0 ? index : startOfPartial(this.#held, tag)));
  }

  #take(length: number): string {
    const taken = this.#held.slice(0, length);
    this.#held = this.#held.slice(length);
    this.#searched = Math.max(this.#searched - length, 0);
    return taken;
  }

  /** Drops markup. */
  #pass(length: number, next: State): void {
    this.#take(length);
    this.#state = next;
    this.#followsMarkup = true;
  }
}
