import type { StreamingDecoder, Tokenizer } from "@warpfuse/hub";
import type { Job, Progress, TokenLogprob } from "../engine/Engine.ts";
import { MarkupParser } from "./markup/MarkupParser.ts";
import { silentTokens } from "./markup/silentTokens.ts";
import { TAGS, XML } from "./markup/tags.ts";
import type { PreparedRequest } from "./prepareRequest.ts";
import type { Delta, PromptLogprob, Reply, Usage } from "./Reply.ts";
import { ReplyParts } from "./ReplyParts.ts";
import { StopStrings } from "./StopStrings.ts";

const holdsTag = (stop: string): boolean => Object.values({ ...TAGS, ...XML }).some((tag) => stop.includes(tag));

/** Makes one request's tokens into its deltas and its reply. */
export class ReplyBuilder {
  readonly #request: PreparedRequest;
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
  #promptLogprobs: PromptLogprob[] | undefined;
  #cachedTokens = 0;
  #passes = 0;
  #drafts = 0;
  #ending: "stop" | "length" | undefined;

  constructor(request: PreparedRequest, tokenizer: Tokenizer) {
    const { job, stop, markup, isOneCall, continuesText } = request;
    this.#request = request;
    this.#job = job;
    // A space at the start counts where the reply goes on from the prompt's text.
    this.#decoder = tokenizer.decoder(continuesText ? job.prompt : []);
    this.#markupStops = new StopStrings(stop.filter(holdsTag));
    const answerStops = stop.filter((it) => !holdsTag(it));
    this.#parts = new ReplyParts(answerStops, isOneCall);
    this.#parser = new MarkupParser(markup, this.#parts);
    this.#silentTokens = silentTokens(tokenizer, stop);
  }

  get isFinished(): boolean {
    return this.#ending !== undefined;
  }

  /** Takes a pass's tokens, up to the one that ends the reply. */
  push({ tokens, logprobs, promptLogprobs, cachedTokens, drafts = 0 }: Progress): Delta {
    const before = this.#ids.length;
    this.#passes++;
    this.#drafts += drafts;
    this.#cachedTokens = cachedTokens;
    const scored = promptLogprobs && [{ id: this.#job.prompt[0], logprob: null, top: [] }, ...promptLogprobs];
    this.#promptLogprobs ??= scored;
    if (this.#job.maxTokens === 0) this.#ending = "length";
    for (const token of tokens) if (!this.isFinished) this.#add(token);
    while (this.#offsets[this.#reasoningTokens] < this.#parser.reasoningLength) this.#reasoningTokens++;
    const kept = logprobs?.slice(0, this.#ids.length - before);
    this.#logprobs.push(...(kept ?? []));
    return {
      ...this.#parts.takeNew(),
      ids: this.#ids.slice(before),
      ...(kept && { logprobs: kept }),
      ...(scored && { promptLogprobs: scored }),
    };
  }

  /** So far. */
  get usage(): Usage {
    return {
      promptTokens: this.#job.prompt.length,
      cachedTokens: this.#cachedTokens,
      completionTokens: this.#ids.length,
      reasoningTokens: this.#reasoningTokens,
      steps: Math.max(this.#passes - 1, 0),
      drafts: this.#drafts,
    };
  }

  async reply(): Promise<Reply> {
    const parts = this.#parts.whole();
    const { schema } = this.#request;
    const stopped = parts.toolCalls.length > 0 ? "tool_calls" : "stop";
    const finishReason = this.#ending === "stop" ? stopped : "length";
    const stopString = this.#parts.stops.found ?? this.#markupStops.found;
    return {
      ids: this.#ids,
      ...parts,
      ...(schema && finishReason === "stop" && { value: await schema.parse(parts.text) }),
      finishReason,
      ...(stopString && this.#ending === "stop" && { stopString }),
      usage: this.usage,
      ...(this.#job.logprobs !== undefined && { logprobs: this.#logprobs }),
      ...(this.#promptLogprobs && { promptLogprobs: this.#promptLogprobs }),
    };
  }

  #add(token: number): void {
    const parser = this.#parser;
    const stops = this.#markupStops;
    this.#ids.push(token);
    this.#offsets.push(parser.length);
    for (const it of [stops, this.#parts.stops]) it.isOn = this.#ids.length > (this.#job.minTokens ?? 0);
    const endsTurn = this.#job.endTokens.has(token);
    if (!endsTurn && !this.#silentTokens.has(token)) parser.push(stops.push(this.#decoder.push(token)));
    const hasStopped = endsTurn || stops.found !== undefined || this.#parts.hasEnded;
    if (!hasStopped && this.#ids.length < this.#job.maxTokens) return;
    parser.push(stops.push(this.#decoder.flush()) + stops.flush());
    parser.finish(endsTurn ? "turn" : "cut");
    this.#parts.endText();
    this.#ending = hasStopped && !this.#isCutShort(token) ? "stop" : "length";
  }

  /** Whether a stop string or a stop token came before the end of a constrained answer. */
  #isCutShort(last: number): boolean {
    const { mustBeWhole, turnEndTokens } = this.#request;
    if (!mustBeWhole || this.#parts.hasCall) return false;
    return !turnEndTokens.has(last) || this.#parts.stops.found !== undefined;
  }
}
