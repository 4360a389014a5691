import { setMaxListeners } from "node:events";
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
  #streams: ReplyStream[] = [];
  #n = 1;

  constructor(metrics: Metrics) {
    this.#metrics = metrics;
    setMaxListeners(0, this.#stopping.signal);
  }

  get seconds(): number {
    return (performance.now() - this.#arrival) / 1000;
  }

  get isStopped(): boolean {
    return this.#stopping.signal.aborted;
  }

  /** So far. A prompt counts once, however many choices it has. */
  get usage(): Omit<Usage, "steps"> {
    const sum = (key: keyof Usage, every: number): number =>
      this.#streams.reduce((total, { usage }, i) => total + (i % every === 0 ? (usage?.[key] ?? 0) : 0), 0);
    const [promptTokens, cachedTokens] = [sum("promptTokens", this.#n), sum("cachedTokens", this.#n)];
    return { promptTokens, cachedTokens, completionTokens: sum("completionTokens", 1) };
  }

  stop(): void {
    this.#stopping.abort();
  }

  async run(model: LanguageModel, { requests, n }: Call, listener?: Listener): Promise<Reply[]> {
    this.#n = n;
    this.#streams = requests.map((it) => model.stream({ ...it, signal: this.#stopping.signal }));
    return Promise.all(this.#streams.map((stream, index) => this.#read(stream, index, listener))).catch((error) => {
      this.stop();
      throw error;
    });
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
