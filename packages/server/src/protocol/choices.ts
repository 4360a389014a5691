// The envelope that chat completions and completions share: a list of choices, whole or in chunks.
import { randomUUID } from "node:crypto";
import type { LanguageModel } from "@warpfuse/llm";
import { LazyArray } from "../jsonPieces.ts";
import type { Call, Route } from "./Call.ts";
import type { EventWriter, Protocol, ServerEvent, TotalUsage } from "./Protocol.ts";

function usageOf({ promptTokens, cachedTokens, completionTokens, reasoningTokens }: TotalUsage): object {
  return {
    prompt_tokens: promptTokens,
    completion_tokens: completionTokens,
    total_tokens: promptTokens + completionTokens,
    prompt_tokens_details: { cached_tokens: cachedTokens },
    completion_tokens_details: { reasoning_tokens: reasoningTokens },
  };
}

function chunkWriter(call: Call, head: object): EventWriter {
  const streams = Array.from({ length: call.requests.length * call.n }, (_, i) => call.choiceStream(i));
  const wanted = call.stream?.usage;
  function chunks(choices: readonly object[], total: () => TotalUsage): ServerEvent[] {
    const usage = wanted === "all" ? usageOf(total()) : wanted === "last" ? null : undefined;
    return choices.map((it) => ({ data: { ...head, choices: [it], usage } }));
  }
  return {
    delta: (delta, index, usage) => chunks(streams[index].delta(delta), usage),
    end: (reply, index, usage) => chunks(streams[index].end(reply), usage),
    finish: (usage) => [
      ...(wanted === "none" ? [] : [{ data: { ...head, choices: [], usage: usageOf(usage) } }]),
      { data: "[DONE]" },
    ],
    fail: (error) => [{ data: error.body }],
  };
}

export function inChoices(route: Route, read: (body: unknown, model: LanguageModel) => Call): Protocol {
  return {
    path: route.path,
    fieldNames: { prompt: route.promptField, renamed: [[/^schema/, "response_format"]] },
    translate(body, { model, name }) {
      const call = read(body.value, model);
      const head = {
        id: `${route.idPrefix}-${randomUUID().replaceAll("-", "")}`,
        object: call.stream ? route.objects.chunk : route.objects.whole,
        created: Math.floor(Date.now() / 1000),
        model: name,
      };
      return {
        ...call,
        events: call.stream && chunkWriter(call, head),
        whole: (replies, usage) => ({ ...head, choices: new LazyArray(replies, call.choice), usage: usageOf(usage) }),
      };
    },
  };
}
