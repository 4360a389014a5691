import type { StreamingDecoder, Tokenizer } from "@warpfuse/hub";
import type { Job, TokenLogprob } from "../engine/Engine.ts";
import { MarkupParser } from "./markup/MarkupParser.ts";
import { TAGS, XML } from "./markup/tags.ts";
import type { PreparedRequest } from "./prepareRequest.ts";
import type { Delta, Reply, Usage } from "./Reply.ts";
import { ReplyParts } from "./ReplyParts.ts";
import { StopStrings } from "./StopStrings.ts";

const holdsTag = (stop: string): boolean => Object.values({ ...TAGS, ...XML }).some((tag) => stop.includes(tag));

/** Makes one request's tokens into its deltas and its reply. */
export class ReplyBuilder {
  cachedTokens = 0;
  readonly #job: Job;
  readonly #decoder: StreamingDecoder;
  /** A stop string that holds a tag is meant for the markup, so it is sought before that is parsed. */
  readonly #markupStops: StopStrings;
  readonly #parser: MarkupParser;
  readonly #parts: ReplyParts;
  readonly #silentTokens: Set<number>;
  readonly #ids: number[] = [];
  /** Where each token's text begins in the output. */
  readonly #offsets: number[] = [];
  readonly #logprobs: TokenLogprob[] = [];
  #reasoningTokens = 0;
  #passes = 0;
  #ending: "stop" | "length" | undefined;

  constructor({ job, stop, markup, isOneCall, continuesText }: PreparedRequest, tokenizer: Tokenizer) {
    this.#job = job;
    // A space at the start counts where the reply goes on from the prompt's text.
    this.#decoder = tokenizer.decoder(continuesText ? job.prompt : []);
    this.#markupStops = new StopStrings(stop.filter(holdsTag));
    const answerStops = stop.filter((it) => !holdsTag(it));
    this.#parts = new ReplyParts(answerStops, isOneCall);
    this.#parser = new MarkupParser(markup, this.#parts);
    this.#silentTokens = new Set(tokenizer.specialTokens);
    for (const text of [...Object.values(TAGS), ...stop]) this.#silentTokens.delete(tokenizer.idOf(text) ?? -1);
  }

  get isFinished(): boolean {
    return this.#ending !== undefined;
  }

  /** Takes a pass's tokens, up to the one that ends the reply. */
  push(tokens: readonly number[], logprobs?: readonly TokenLogprob[]): Delta {
    const before = this.#ids.length;
    this.#passes++;
    for (const token of tokens) if (!this.isFinished) this.#add(token);
    while (this.#offsets[this.#reasoningTokens] < this.#parser.reasoningLength) this.#reasoningTokens++;
    const kept = logprobs?.slice(0, this.#ids.length - before);
    this.#logprobs.push(...(kept ?? []));
    return { ...this.#parts.takeNew(), ids: this.#ids.slice(before), ...(kept && { logprobs: kept }) };
  }

  /** So far. */
  get usage(): Usage {
    return {
      promptTokens: this.#job.prompt.length,
      cachedTokens: this.cachedTokens,
      completionTokens: this.#ids.length,
      reasoningTokens: this.#reasoningTokens,
      steps: Math.max(this.#passes - 1, 0),
    };
  }

  reply(): Reply {
    const parts = this.#parts.whole();
    const stopped = parts.toolCalls.length > 0 ? "tool_calls" : "stop";
    const stopString = this.#parts.stops.found ?? this.#markupStops.found;
    return {
      ids: this.#ids,
      ...parts,
      finishReason: this.#ending === "stop" ? stopped : "length",
      ...(stopString && this.#ending === "stop" && { stopString }),
      usage: this.usage,
      ...(this.#job.logprobs !== undefined && { logprobs: this.#logprobs }),
    };
  }

  #add(token: number): void {
    const parser = this.#parser;
    const stops = this.#markupStops;
    this.#ids.push(token);
    this.#offsets.push(parser.length);
    const endsTurn = this.#job.endTokens.has(token);
    if (!endsTurn && !this.#silentTokens.has(token)) parser.push(stops.push(this.#decoder.push(token)));
    const hasStopped = endsTurn || stops.found !== undefined || this.#parts.hasEnded;
    if (!hasStopped && this.#ids.length < this.#job.maxTokens) return;
    parser.push(stops.push(this.#decoder.flush()) + stops.flush());
    parser.finish(endsTurn ? "turn" : "cut");
    this.#parts.endText();
    this.#ending = hasStopped ? "stop" : "length";
  }
}
