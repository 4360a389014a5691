// /v1/chat/completions
import { randomUUID } from "node:crypto";
import type { Delta, LanguageModel, Message, Reply, Tool } from "@warpfuse/llm";
import { z } from "zod";
import { refusal } from "../ApiError.ts";
import type { Call, Route } from "./Call.ts";
import { finite, readFields, SHARED, sharedPart, unsupported } from "./fields.ts";

export const CHAT: Route = {
  path: "/v1/chat/completions",
  idPrefix: "chatcmpl",
  objects: { whole: "chat.completion", chunk: "chat.completion.chunk" },
  promptField: "messages",
};

const FIELDS = {
  ...SHARED,
  // The model checks these two.
  messages: z.custom<Message[]>(),
  tools: z.array(z.custom<Tool>()),
  tool_choice: unsupported('a call cannot be forced yet; give "auto" or "none"', "auto", "none"),
  parallel_tool_calls: z.boolean(),
  max_completion_tokens: SHARED.max_tokens,
  logprobs: z.boolean(),
  top_logprobs: z.int().min(0).max(20),
  chat_template_kwargs: z.strictObject({ enable_thinking: z.boolean().nullish() }),
  reasoning_effort: unsupported('only "none" can be obeyed; see chat_template_kwargs.enable_thinking', "none"),
  response_format: unsupported("the answer cannot be held to JSON or a schema yet", { type: "text" }),
  modalities: unsupported("only text is written", ["text"]),
  functions: unsupported("give tools instead", []),
  function_call: unsupported("give tool_choice instead", "none", "auto"),
  store: unsupported("replies are not stored", false),
  service_tier: unsupported("there is one tier", "auto", "default"),
  // These label a request, and change no reply.
  metadata: z.record(z.string(), z.string()),
  safety_identifier: z.string(),
  prompt_cache_key: z.string(),
};

/** The token that ends the turn is no part of the message, so it has no entry. */
function logprobsOf({ logprobs }: Pick<Delta, "logprobs">, { tokenizer }: LanguageModel): object | null {
  function entry({ id, logprob }: { id: number; logprob: number }): object {
    const bytes = Buffer.from(tokenizer.bytesOf(id));
    return { token: bytes.toString(), logprob: finite(logprob), bytes: [...bytes] };
  }
  const written = logprobs?.filter(({ id }) => !tokenizer.specialTokens.has(id));
  return written
    ? { content: written.map((it) => ({ ...entry(it), top_logprobs: it.top.map(entry) })), refusal: null }
    : null;
}

export function readChatCall(body: unknown, model: LanguageModel): Call {
  const fields = readFields(FIELDS, body);
  const { messages, max_tokens, max_completion_tokens: maxTokens = max_tokens, top_logprobs } = fields;
  const { enable_thinking } = fields.chat_template_kwargs ?? {};
  if (messages === undefined) throw refusal("messages", "is missing");
  if (max_tokens !== undefined && max_tokens !== maxTokens)
    throw refusal("max_tokens", "differs from max_completion_tokens");
  if (top_logprobs && !fields.logprobs) throw refusal("top_logprobs", "needs logprobs: true");
  if (fields.reasoning_effort && enable_thinking)
    throw refusal("reasoning_effort", 'is "none", but enable_thinking is true');
  const mayCall = fields.tool_choice !== "none";
  const request = {
    ...{ messages, maxTokens, tools: mayCall ? fields.tools : undefined },
    thinking: fields.reasoning_effort ? false : (enable_thinking ?? undefined),
    logprobs: fields.logprobs ? (top_logprobs ?? 0) : undefined,
    // A model that has called tools before may do so again without being shown any.
    ...(!mayCall && { stop: [fields.stop ?? [], "<tool_call>"].flat() }),
  };

  const callsOf = ({ toolCalls }: Reply): object[] =>
    toolCalls.slice(0, fields.parallel_tool_calls === false ? 1 : undefined).map(({ name, arguments: given }) => ({
      ...{ id: `call_${randomUUID().replaceAll("-", "")}`, type: "function" },
      function: { name, arguments: JSON.stringify(given) },
    }));
  return {
    ...sharedPart(fields, [request]),
    choice(reply, index) {
      const calls = callsOf(reply);
      const message = {
        ...{ role: "assistant", content: reply.text || (calls.length > 0 ? null : ""), refusal: null },
        ...{ reasoning_content: reply.reasoning || null, ...(calls.length > 0 && { tool_calls: calls }) },
      };
      return { index, message, logprobs: logprobsOf(reply, model), finish_reason: reply.finishReason };
    },
    choiceStream(index) {
      const chunk = (delta: object, more = {}): object => ({
        index,
        delta,
        logprobs: null,
        finish_reason: null,
        ...more,
      });
      const opening = [chunk({ role: "assistant", content: "" })];
      return {
        delta({ text, reasoning, logprobs }) {
          const parts = { ...(reasoning && { reasoning_content: reasoning }), ...(text && { content: text }) };
          return [...opening.splice(0), chunk(parts, { logprobs: logprobsOf({ logprobs }, model) })];
        },
        end: (reply) => [
          ...callsOf(reply).map((call, i) => chunk({ tool_calls: [{ index: i, ...call }] })),
          chunk({}, { finish_reason: reply.finishReason }),
        ],
      };
    },
  };
}
