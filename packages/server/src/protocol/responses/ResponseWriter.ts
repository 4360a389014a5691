import type { Delta, Reply } from "@warpfuse/llm";
import type { ApiError } from "../../ApiError.ts";
import { type Block, Blocks, type Step } from "../Blocks.ts";
import type { EventWriter, ServerEvent, TotalUsage } from "../Protocol.ts";
import { packReasoning } from "../packedReasoning.ts";
import { itemIdOf } from "./ids.ts";
import type { StoredParts } from "./ResponseStore.ts";

export interface ResponseForm {
  /** What the response repeats of its request. */
  readonly head: { readonly id: string };
  /** Whether reasoning is given as its own summary too, which is all that some clients show. */
  readonly hasSummary: boolean;
  readonly hasPackedReasoning: boolean;
  /** Called before the client hears of the end. */
  onEnd(parts: Pick<StoredParts, "head" | "output">): void;
}

/** The names under which an item's one part is streamed. */
const PARTS = {
  text: { type: "output_text", part: "content_part", text: "output_text", index: "content_index" },
  reasoning: { type: "reasoning_text", part: "content_part", text: "reasoning_text", index: "content_index" },
  summary: {
    type: "summary_text",
    part: "reasoning_summary_part",
    text: "reasoning_summary_text",
    index: "summary_index",
  },
};

function partOf(kind: keyof typeof PARTS, text: string): object {
  return { type: PARTS[kind].type, text, ...(kind === "text" && { annotations: [], logprobs: [] }) };
}

function usageOf({ promptTokens, cachedTokens, completionTokens, reasoningTokens }: TotalUsage): object {
  return {
    input_tokens: promptTokens,
    input_tokens_details: { cached_tokens: cachedTokens, cache_write_tokens: 0 },
    output_tokens: completionTokens,
    output_tokens_details: { reasoning_tokens: reasoningTokens },
    total_tokens: promptTokens + completionTokens,
  };
}

function endingOf({ finishReason }: Reply, usage: TotalUsage): { status: string } & Record<string, unknown> {
  const ending =
    finishReason === "length"
      ? { status: "incomplete", incomplete_details: { reason: "max_output_tokens" } }
      : { status: "completed", completed_at: Math.floor(Date.now() / 1000) };
  return { ...ending, usage: usageOf(usage) };
}

/** Writes one reply as a response, whole or in events. */
export class ResponseWriter implements EventWriter {
  readonly #form: ResponseForm;
  readonly #blocks = new Blocks();
  #sent = 0;

  constructor(form: ResponseForm) {
    this.#form = form;
  }

  whole(reply: Reply, usage: TotalUsage): object {
    return this.#conclude(Blocks.of(reply), endingOf(reply, usage));
  }

  delta(delta: Delta): ServerEvent[] {
    const response = { ...this.#form.head, output: [] };
    const opening = this.#sent > 0 ? [] : ["created", "in_progress"].map((it) => this.#event(it, { response }));
    return [...opening, ...this.#blocks.push(delta).flatMap((it) => this.#eventsOf(it))];
  }

  end(reply: Reply, _: number, usage: () => TotalUsage): ServerEvent[] {
    const closing = this.#blocks.end(reply).flatMap((it) => this.#eventsOf(it));
    const ending = endingOf(reply, usage());
    return [...closing, this.#event(ending.status, { response: this.#conclude(this.#blocks.all, ending) })];
  }

  /** What was written is kept, because a client that broke off still refers to its items. */
  fail({ status, message }: ApiError): ServerEvent[] {
    const error = { code: status === 429 ? "rate_limit_exceeded" : "server_error", message };
    const response = this.#conclude(this.#blocks.all, { status: "failed", error });
    // OpenAI's client throws on an event with an `error`, and others wait for the failed response.
    const data = { type: "error", ...error, param: null, error: { type: error.code, ...error } };
    return [this.#event("failed", { response }), { name: "error", data: { ...data, sequence_number: this.#sent++ } }];
  }

  #conclude(blocks: readonly Block[], ending: object): object {
    const head = { ...this.#form.head, ...ending };
    const output = blocks.map((it) => this.#itemOf(it, it.isWhole ? "completed" : "incomplete"));
    this.#form.onEnd({ head, output });
    return { ...head, output };
  }

  #event(name: string, fields: object): ServerEvent {
    const type = `response.${name}`;
    return { name: type, data: { type, sequence_number: this.#sent++, ...fields } };
  }

  #itemOf(block: Block, status: string): { id: string } & Record<string, unknown> {
    const { head, hasSummary, hasPackedReasoning } = this.#form;
    const isNew = status === "in_progress";
    const item = { id: itemIdOf(head.id, block), status };
    const parts = (kind: keyof typeof PARTS): object[] => (isNew ? [] : [partOf(kind, block.text)]);
    if (block.kind === "call")
      return {
        ...item,
        type: "function_call",
        call_id: block.id,
        name: block.name,
        arguments: isNew ? "" : block.text,
      };
    if (block.kind === "text") return { ...item, type: "message", role: "assistant", content: parts("text") };
    return {
      ...item,
      type: "reasoning",
      content: parts("reasoning"),
      summary: hasSummary ? parts("summary") : [],
      encrypted_content: hasPackedReasoning && !isNew ? packReasoning(block.text) : undefined,
    };
  }

  #eventsOf(step: Step): ServerEvent[] {
    const { action, block } = step;
    const announce = (name: string, status: string): ServerEvent =>
      this.#event(`output_item.${name}`, { output_index: block.index, item: this.#itemOf(block, status) });
    return [
      ...(action === "open" ? [announce("added", "in_progress")] : []),
      ...this.#eventsInside(step),
      ...(action === "close" ? [announce("done", block.isWhole ? "completed" : "incomplete")] : []),
    ];
  }

  #eventsInside(step: Step): ServerEvent[] {
    const { block } = step;
    const place = { item_id: itemIdOf(this.#form.head.id, block), output_index: block.index };
    if (block.kind === "call") {
      if (step.action === "open") return [];
      if (step.action === "add") return [this.#event("function_call_arguments.delta", { ...place, delta: step.piece })];
      return [this.#event("function_call_arguments.done", { ...place, name: block.name, arguments: block.text })];
    }
    const kind = block.kind === "reasoning" && this.#form.hasSummary ? "summary" : block.kind;
    const names = PARTS[kind];
    const inPart = { ...place, [names.index]: 0 };
    const inText = { ...inPart, logprobs: kind === "text" ? [] : undefined };
    if (step.action === "open") return [this.#event(`${names.part}.added`, { ...inPart, part: partOf(kind, "") })];
    if (step.action === "add") return [this.#event(`${names.text}.delta`, { ...inText, delta: step.piece })];
    return [
      this.#event(`${names.text}.done`, { ...inText, text: block.text }),
      this.#event(`${names.part}.done`, { ...inPart, part: partOf(kind, block.text) }),
    ];
  }
}
