import { setMaxListeners } from "node:events";
import type { Delta, GenerateRequest, LanguageModel, Reply, ReplyStream, Usage } from "@warpfuse/llm";
import type { Exchange } from "./Exchange.ts";
import { nextTurn } from "./nextTurn.ts";
import type { TotalUsage } from "./protocol/Protocol.ts";
import type { TextMetrics } from "./textMetrics.ts";

/** What a reply keeps on the heap until its end, for a token with its text and for a log probability. */
const TOKEN_BYTES = 48;
const LOGPROB_BYTES = 64;

function bytesKeptFor({ ids, logprobs = [] }: Delta): number {
  return logprobs.reduce((sum, { top }) => sum + (1 + top.length) * LOGPROB_BYTES, ids.length * TOKEN_BYTES);
}

export interface Listener {
  delta(delta: Delta, index: number): void;
  end(reply: Reply, index: number): void;
}

/** The replies of one HTTP request, which stand or fall together. */
export class Generation {
  /** From the request's arrival. */
  #firstTokenSeconds: number | undefined;
  readonly #exchange: Exchange;
  readonly #stopping = new AbortController();
  readonly #metrics: TextMetrics;
  readonly #streams: ReplyStream[] = [];
  #n = 1;
  #prompts = 0;

  constructor(exchange: Exchange, metrics: TextMetrics) {
    exchange.work = this;
    this.#exchange = exchange;
    this.#metrics = metrics;
    setMaxListeners(0, this.#stopping.signal);
    exchange.signal.addEventListener("abort", () => this.#stopping.abort(exchange.signal.reason));
  }

  /** So far. A prompt counts once, however many choices it has. */
  get usage(): TotalUsage {
    const sum = (key: keyof Usage, every: number): number =>
      this.#streams.reduce((total, { usage }, i) => total + (i % every === 0 ? (usage?.[key] ?? 0) : 0), 0);
    const [promptTokens, cachedTokens] = [sum("promptTokens", this.#n), sum("cachedTokens", this.#n)];
    return {
      promptTokens,
      cachedTokens,
      completionTokens: sum("completionTokens", 1),
      reasoningTokens: sum("reasoningTokens", 1),
    };
  }

  get figures(): string | undefined {
    const first = this.#firstTokenSeconds;
    if (first === undefined) return undefined;
    const { promptTokens, cachedTokens, completionTokens } = this.usage;
    return `prompt=${promptTokens} cached=${cachedTokens} generated=${completionTokens} first=${first.toFixed(3)}s`;
  }

  /** Whether the model has checked and taken every prompt. */
  get isAccepted(): boolean {
    return this.#streams.length === this.#prompts * this.#n && this.#streams.every((it) => it.usage);
  }

  async run(
    model: LanguageModel,
    requests: readonly GenerateRequest[],
    n: number,
    listener?: Listener,
  ): Promise<Reply[]> {
    [this.#n, this.#prompts] = [n, requests.length];
    const replies: Promise<Reply>[] = [];
    const failure: unknown[] = [];
    for (const request of requests) {
      // Other requests get a turn between the prompts of this one.
      if (replies.length > 0) await nextTurn();
      if (failure.length > 0) break;
      const own = { ...request, signal: this.#stopping.signal, onPromptProgress: this.#scoresCounter(request) };
      for (const stream of model.streamSeveral(own, n)) {
        const reading = this.#read(stream, this.#streams.push(stream) - 1, listener);
        reading.catch((error) => {
          failure.push(error);
          this.#stopping.abort();
        });
        replies.push(reading);
      }
    }
    return Promise.all(replies).catch(() => Promise.reject(failure[0]));
  }

  /** A prompt's log probabilities pile up long before they are handed over, so all count from its first chunk. */
  #scoresCounter({ promptLogprobs }: GenerateRequest): GenerateRequest["onPromptProgress"] {
    if (promptLogprobs === undefined) return undefined;
    let counted = 0;
    return ({ total }) => {
      this.#exchange.account.add((total - counted) * this.#n * (1 + promptLogprobs) * LOGPROB_BYTES);
      counted = total;
    };
  }

  async #read(stream: ReplyStream, index: number, listener?: Listener): Promise<Reply> {
    const metrics = this.#metrics;
    let before: number | undefined;
    try {
      for await (const delta of stream) {
        const now = this.#exchange.seconds;
        if (before === undefined) metrics.firstToken.observe(now);
        else metrics.betweenTokens.observe((now - before) / delta.ids.length);
        this.#firstTokenSeconds ??= now;
        before = now;
        this.#exchange.account.add(bytesKeptFor(delta));
        listener?.delta(delta, index);
      }
    } finally {
      if (stream.usage) metrics.count(stream.usage);
    }
    const reply = await stream.reply;
    metrics.duration.observe(this.#exchange.seconds);
    listener?.end(reply, index);
    return reply;
  }
}
