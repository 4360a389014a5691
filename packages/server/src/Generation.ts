import { setMaxListeners } from "node:events";
import { setImmediate } from "node:timers/promises";
import type { Delta, LanguageModel, Reply, ReplyStream, Usage } from "@warpfuse/llm";
import type { Metrics } from "./Metrics.ts";
import type { Call } from "./protocol/Call.ts";

export interface Listener {
  delta(delta: Delta, index: number): void;
  end(reply: Reply, index: number): void;
}

/** The replies of one HTTP request, which stand or fall together. */
export class Generation {
  /** From the request's arrival. */
  firstTokenSeconds: number | undefined;
  readonly #arrival = performance.now();
  readonly #stopping = new AbortController();
  readonly #metrics: Metrics;
  readonly #streams: ReplyStream[] = [];
  #n = 1;
  #prompts = 0;

  constructor(metrics: Metrics) {
    this.#metrics = metrics;
    setMaxListeners(0, this.#stopping.signal);
  }

  get seconds(): number {
    return (performance.now() - this.#arrival) / 1000;
  }

  /** So far. A prompt counts once, however many choices it has. */
  get usage(): Omit<Usage, "steps"> {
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

  /** Whether the model has checked and taken every prompt. */
  get isAccepted(): boolean {
    return this.#streams.length === this.#prompts * this.#n && this.#streams.every((it) => it.usage);
  }

  stop(): void {
    this.#stopping.abort();
  }

  async run(model: LanguageModel, { requests, n }: Call, listener?: Listener): Promise<Reply[]> {
    [this.#n, this.#prompts] = [n, requests.length];
    const replies: Promise<Reply>[] = [];
    const failure: unknown[] = [];
    for (const request of requests) {
      // Other requests get a turn between the prompts of this one.
      if (replies.length > 0) await setImmediate();
      if (failure.length > 0) break;
      for (const stream of model.streamSeveral({ ...request, signal: this.#stopping.signal }, n)) {
        const reading = this.#read(stream, this.#streams.push(stream) - 1, listener);
        reading.catch((error) => {
          failure.push(error);
          this.stop();
        });
        replies.push(reading);
      }
    }
    return Promise.all(replies).catch(() => Promise.reject(failure[0]));
  }

  async #read(stream: ReplyStream, index: number, listener?: Listener): Promise<Reply> {
    const metrics = this.#metrics;
    let before: number | undefined;
    try {
      for await (const delta of stream) {
        const now = this.seconds;
        if (before === undefined) metrics.firstToken.observe(now);
        else metrics.betweenTokens.observe((now - before) / delta.ids.length);
        this.firstTokenSeconds ??= now;
        before = now;
        listener?.delta(delta, index);
      }
    } finally {
      if (stream.usage) metrics.count(stream.usage);
    }
    const reply = await stream.reply;
    metrics.duration.observe(this.seconds);
    listener?.end(reply, index);
    return reply;
  }
}
