import type { LanguageModel, Usage } from "@warpfuse/llm";
import type { Histogram } from "prom-client";
import type { Metrics } from "./Metrics.ts";

export interface TextMetrics {
  readonly firstToken: Histogram;
  readonly betweenTokens: Histogram;
  readonly duration: Histogram;
  /** Of a reply that has ended, or was given up. */
  count(usage: Usage): void;
}

/** Adds what /metrics shows of a language model. */
export function textMetrics(metrics: Metrics, model: LanguageModel): TextMetrics {
  const held = (what: string): string => `The share of the ${what} that running replies hold`;
  metrics.watchQueue(() => model.load);
  metrics.watch("kv_cache_usage_ratio", held("KV cache's pages"), () => model.load.pages);
  metrics.watch("state_cache_usage_ratio", held("state slots"), () => model.load.slots);
  const prompt = metrics.counter("prompt_tokens_total", "Prompt tokens, cached or not");
  const cached = metrics.counter("cached_tokens_total", "Prompt tokens that the prefix cache had");
  const generated = metrics.counter("generated_tokens_total", "Generated tokens");
  const proposed = metrics.counter("drafts_proposed_total", "Draft tokens that were verified");
  const accepted = metrics.counter("drafts_accepted_total", "Draft tokens that were kept");
  return {
    firstToken: metrics.seconds("time_to_first_token", "From a request's arrival to a reply's first token", 0.01),
    betweenTokens: metrics.seconds("time_between_tokens", "The time between two steps, over their tokens", 0.001),
    duration: metrics.seconds("reply_duration", "From a request's arrival to a reply's last token", 0.1),
    count({ promptTokens, cachedTokens, completionTokens, steps, drafts }) {
      if (completionTokens === 0) return;
      prompt.inc(promptTokens);
      cached.inc(cachedTokens);
      generated.inc(completionTokens);
      proposed.inc(drafts);
      accepted.inc(completionTokens - 1 - steps);
    },
  };
}
