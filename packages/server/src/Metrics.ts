import type { LanguageModel, Load, Usage } from "@warpfuse/llm";
import { Counter, exponentialBuckets, Gauge, Histogram, Registry } from "prom-client";
import type { ByteBudget } from "./ByteBudget.ts";

const LOAD: Readonly<Record<keyof Load, readonly [name: string, help: string]>> = {
  running: ["requests_running", "Replies that hold memory on the device"],
  waiting: ["requests_waiting", "Replies that wait for their turn"],
  pages: ["kv_cache_usage_ratio", "The share of the KV cache's pages that running replies hold"],
  slots: ["state_cache_usage_ratio", "The share of the state slots that running replies hold"],
};

/** What /metrics shows. */
export class Metrics {
  readonly registry = new Registry();
  readonly responses = new Counter({
    ...this.#named("responses_total", "HTTP responses"),
    labelNames: ["route", "status"],
  });
  readonly firstToken = this.#seconds("time_to_first_token", "From a request's arrival to a reply's first token", 0.01);
  readonly betweenTokens = this.#seconds("time_between_tokens", "The time between two steps, over their tokens", 0.001);
  readonly duration = this.#seconds("reply_duration", "From a request's arrival to a reply's last token", 0.1);
  readonly #prompt = new Counter(this.#named("prompt_tokens_total", "Prompt tokens, cached or not"));
  readonly #cached = new Counter(this.#named("cached_tokens_total", "Prompt tokens that the prefix cache had"));
  readonly #generated = new Counter(this.#named("generated_tokens_total", "Generated tokens"));
  readonly #proposed = new Counter(this.#named("drafts_proposed_total", "Draft tokens that were verified"));
  readonly #accepted = new Counter(this.#named("drafts_accepted_total", "Draft tokens that were kept"));
  readonly #drafts: number;

  constructor(model: LanguageModel, budget: ByteBudget) {
    this.#drafts = model.drafts;
    for (const [key, [name, help]] of Object.entries(LOAD)) {
      this.#watch(name, help, () => model.load[key as keyof Load]);
    }
    this.#watch("held_bytes", "Memory for connections, bodies, replies and unread answers", () => budget.held);
  }

  /** Of a reply that has ended, or was given up. */
  count({ promptTokens, cachedTokens, completionTokens, steps }: Usage): void {
    if (completionTokens === 0) return;
    this.#prompt.inc(promptTokens);
    this.#cached.inc(cachedTokens);
    this.#generated.inc(completionTokens);
    this.#proposed.inc(steps * this.#drafts);
    this.#accepted.inc(completionTokens - 1 - steps);
  }

  #named(name: string, help: string): { name: string; help: string; registers: Registry[] } {
    return { name: `warpfuse_${name}`, help, registers: [this.registry] };
  }

  #watch(name: string, help: string, read: () => number): void {
    const gauge: Gauge = new Gauge({ ...this.#named(name, help), collect: () => gauge.set(read()) });
  }

  #seconds(name: string, help: string, least: number): Histogram {
    const buckets = exponentialBuckets(least, Math.SQRT2, 26).map((it) => Number(it.toPrecision(2)));
    return new Histogram({ ...this.#named(`${name}_seconds`, help), buckets });
  }
}
