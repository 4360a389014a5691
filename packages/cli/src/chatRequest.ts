import type { GenerateOptions, GenerateRequest, Message } from "@warpfuse/llm";
import type { ModelFlags } from "./modelFlags.ts";
import { promptProgress } from "./promptProgress.ts";

export function optionsOf({ maxTokens, temperature, topK, topP, seed }: ModelFlags): GenerateOptions {
  return { maxTokens, temperature, topK, topP, seed, onPromptProgress: promptProgress() };
}

/** The request for the turn that follows `turns`. */
export function chatRequest(turns: readonly Message[], flags: ModelFlags): GenerateRequest {
  const system: Message[] = flags.system === undefined ? [] : [{ role: "system", content: flags.system }];
  return { messages: [...system, ...turns], thinking: flags.thinking, ...optionsOf(flags) };
}
