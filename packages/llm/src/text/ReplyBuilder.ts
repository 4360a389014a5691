import type { StreamingDecoder, Tokenizer } from "@warpfuse/hub";
import type { Job, TokenLogprob } from "../engine/Engine.ts";
import { MarkupParser, TAGS } from "./MarkupParser.ts";
import type { PreparedRequest } from "./prepareRequest.ts";
import type { Delta, Reply, Usage } from "./Reply.ts";
import { StopStrings } from "./StopStrings.ts";

/** Enough tokens to spell `<think>` and its line breaks. */
const TAIL_TOKENS = 12;

function endsInReasoning({ job: { prompt }, isChat }: PreparedRequest, tokenizer: Tokenizer): boolean {
  if (tokenizer.decode(prompt.slice(-TAIL_TOKENS)).trimEnd().endsWith(TAGS.think)) return true;
  // A raw prompt may hold the start of the reasoning too.
  const last = (tag: string) => prompt.lastIndexOf(tokenizer.idOf(tag) ?? -1);
  return !isChat && last(TAGS.think) > last(TAGS.endThink);
}

/** Makes one request's tokens into its deltas and its reply. */
export class ReplyBuilder {
  cachedTokens = 0;
  readonly #job: Job;
  readonly #decoder: StreamingDecoder;
  readonly #stops: StopStrings;
  readonly #markup: MarkupParser;
  readonly #silentTokens: Set<number>;
  readonly #ids: number[] = [];
  readonly #logprobs: TokenLogprob[] = [];
  #passes = 0;
  #ending: "stop" | "length" | undefined;

  constructor(request: PreparedRequest, tokenizer: Tokenizer) {
    this.#job = request.job;
    // A raw prompt's reply goes on from it, so a space at its start counts.
    this.#decoder = tokenizer.decoder(request.isChat ? [] : request.job.prompt);
    this.#stops = new StopStrings(request.stop);
    const start = endsInReasoning(request, tokenizer) ? "reasoning" : "start";
    this.#markup = new MarkupParser(request.tools, request.hasMarkup ? start : "verbatim");
    this.#silentTokens = new Set(tokenizer.specialTokens);
    for (const tag of Object.values(TAGS)) this.#silentTokens.delete(tokenizer.idOf(tag) ?? -1);
    for (const stop of request.stop) this.#silentTokens.delete(tokenizer.idOf(stop) ?? -1);
  }

  get isFinished(): boolean {
    return this.#ending !== undefined;
  }

  /** Takes a pass's tokens, up to the one that ends the reply. */
  push(tokens: readonly number[], logprobs?: readonly TokenLogprob[]): Delta {
    const [markup, ids] = [this.#markup, this.#ids];
    const before = { text: markup.text.length, reasoning: markup.reasoning.length, ids: ids.length };
    this.#passes++;
    for (const token of tokens) if (!this.isFinished) this.#add(token);
    const kept = logprobs?.slice(0, ids.length - before.ids);
    this.#logprobs.push(...(kept ?? []));
    return {
      text: markup.text.slice(before.text),
      reasoning: markup.reasoning.slice(before.reasoning),
      ids: ids.slice(before.ids),
      ...(kept && { logprobs: kept }),
    };
  }

  /** So far. */
  get usage(): Usage {
    return {
      promptTokens: this.#job.prompt.length,
      cachedTokens: this.cachedTokens,
      completionTokens: this.#ids.length,
      steps: Math.max(this.#passes - 1, 0),
    };
  }

  reply(): Reply {
    const { text, reasoning, toolCalls } = this.#markup;
    const stopped = toolCalls.length > 0 ? "tool_calls" : "stop";
    return {
      ids: this.#ids,
      text,
      reasoning,
      toolCalls,
      finishReason: this.#ending === "stop" ? stopped : "length",
      usage: this.usage,
      ...(this.#job.logprobs !== undefined && { logprobs: this.#logprobs }),
    };
  }

  #add(token: number): void {
    this.#ids.push(token);
    const endsTurn = this.#job.endTokens.has(token);
    if (!endsTurn && !this.#silentTokens.has(token)) this.#markup.push(this.#stops.push(this.#decoder.push(token)));
    if (!endsTurn && !this.#stops.hasStopped && this.#ids.length < this.#job.maxTokens) return;
    this.#markup.push(this.#stops.push(this.#decoder.flush()) + this.#stops.flush());
    this.#markup.finish();
    this.#ending = endsTurn || this.#stops.hasStopped ? "stop" : "length";
  }
}
