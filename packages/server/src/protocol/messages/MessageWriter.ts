import { randomUUID } from "node:crypto";
import type { Delta, Reply } from "@warpfuse/llm";
import { ApiError } from "../../ApiError.ts";
import { RawJson } from "../../jsonPieces.ts";
import { type Block, Blocks, type Step } from "../Blocks.ts";
import type { EventWriter, ServerEvent, TotalUsage } from "../Protocol.ts";
import { packReasoning } from "../packedReasoning.ts";
import { anthropicError } from "./anthropicError.ts";

export interface MessageForm {
  readonly model: string;
  readonly maxTokens: number;
  /** Whether reasoning travels in a block's signature alone. */
  readonly omitsThinking: boolean;
}

const event = (type: string, fields: object = {}): ServerEvent => ({ name: type, data: { type, ...fields } });

/** Anthropic counts cached tokens apart from the other input. */
function usageOf({ promptTokens, cachedTokens, completionTokens, reasoningTokens }: TotalUsage): object {
  return {
    input_tokens: promptTokens - cachedTokens,
    cache_read_input_tokens: cachedTokens,
    cache_creation_input_tokens: 0,
    output_tokens: completionTokens,
    output_tokens_details: { thinking_tokens: reasoningTokens },
    server_tool_use: null,
  };
}

function emptyBlock(block: Block): object {
  if (block.kind === "call")
    return { type: "tool_use", id: block.id, name: block.name, input: {}, caller: { type: "direct" } };
  return block.kind === "text"
    ? { type: "text", text: "", citations: null }
    : { type: "thinking", thinking: "", signature: "" };
}

/** Writes one reply as a message, whole or in events. */
export class MessageWriter implements EventWriter {
  readonly #form: MessageForm;
  readonly #blocks = new Blocks();
  #hasStarted = false;
  /** A call whose arguments broke off. Nothing is sent after it, until the reply's end tells why. */
  #broken: Block | undefined;

  constructor(form: MessageForm) {
    this.#form = form;
  }

  whole(reply: Reply, usage: TotalUsage): object {
    const content = Blocks.of(reply).map((it) => ({ ...emptyBlock(it), ...this.#contentOf(it) }));
    return { ...this.#head(usage), content, ...this.#endingOf(reply) };
  }

  delta(delta: Delta, _: number, usage: () => TotalUsage): ServerEvent[] {
    const opening = this.#hasStarted ? [] : [event("message_start", { message: this.#head(usage()) })];
    this.#hasStarted = true;
    return [...opening, ...this.#blocks.push(delta).flatMap((it) => this.#eventsOf(it))];
  }

  end(reply: Reply, _: number, usage: () => TotalUsage): ServerEvent[] {
    const closing = this.#blocks.end(reply).flatMap((it) => this.#eventsOf(it));
    // Anthropic's clients complete partial JSON, and would run the tool on what there is. `max_tokens` tells them not to.
    if (this.#broken && reply.finishReason !== "length")
      throw new ApiError(502, "the model wrote a malformed tool call");
    if (this.#broken) closing.push(event("content_block_stop", { index: this.#broken.index }));
    const ending = event("message_delta", { delta: this.#endingOf(reply), usage: usageOf(usage()) });
    return [...closing, ending, event("message_stop")];
  }

  fail(error: ApiError): ServerEvent[] {
    return [{ name: "error", data: anthropicError(error) }];
  }

  #head(usage: TotalUsage): object {
    return {
      id: `msg_${randomUUID().replaceAll("-", "")}`,
      type: "message",
      role: "assistant",
      model: this.#form.model,
      content: [],
      stop_reason: null,
      stop_sequence: null,
      stop_details: null,
      container: null,
      diagnostics: null,
      usage: { ...usageOf(usage), cache_creation: null, inference_geo: null, service_tier: null, speed: null },
    };
  }

  #endingOf({ finishReason, stopString, usage }: Reply): object {
    const reasons = {
      stop: stopString === undefined ? "end_turn" : "stop_sequence",
      tool_calls: "tool_use",
      length: usage.completionTokens < this.#form.maxTokens ? "model_context_window_exceeded" : "max_tokens",
    };
    return {
      stop_reason: reasons[finishReason],
      stop_sequence: stopString ?? null,
      stop_details: null,
      container: null,
    };
  }

  #signatureOf({ text }: Block): string {
    return packReasoning(this.#form.omitsThinking ? text : "");
  }

  #contentOf(block: Block): object {
    if (block.kind === "call") return { input: new RawJson(block.text) };
    if (block.kind === "text") return { text: block.text };
    return { thinking: this.#form.omitsThinking ? "" : block.text, signature: this.#signatureOf(block) };
  }

  #eventsOf(step: Step): ServerEvent[] {
    const { block } = step;
    const { index, kind } = block;
    const add = (delta: object): ServerEvent => event("content_block_delta", { index, delta });
    if (step.action === "close" && kind === "call" && !block.isWhole) this.#broken ??= block;
    if (this.#broken) return [];
    if (step.action === "open") return [event("content_block_start", { index, content_block: emptyBlock(block) })];
    if (step.action !== "add") {
      const signing =
        kind === "reasoning" ? [add({ type: "signature_delta", signature: this.#signatureOf(block) })] : [];
      return [...signing, event("content_block_stop", { index })];
    }
    if (kind === "call") return [add({ type: "input_json_delta", partial_json: step.piece })];
    if (kind === "text") return [add({ type: "text_delta", text: step.piece })];
    return this.#form.omitsThinking ? [] : [add({ type: "thinking_delta", thinking: step.piece })];
  }
}
