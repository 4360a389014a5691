// /v1/chat/completions
import { show } from "@warpfuse/core/kit";
import type { ChatOptions, Delta, GenerateRequest, LanguageModel, Message, Tool, ToolCallDelta } from "@warpfuse/llm";
import { z } from "zod";
import { refusal } from "../ApiError.ts";
import { LazyArray } from "../jsonPieces.ts";
import type { Call, Route } from "./Call.ts";
import { finite, readFields, SHARED, sharedPart, unsupported } from "./fields.ts";
import { responseFormat, schemaOf } from "./responseFormat.ts";

export const CHAT: Route = {
  path: "/v1/chat/completions",
  idPrefix: "chatcmpl",
  objects: { whole: "chat.completion", chunk: "chat.completion.chunk" },
  promptField: "messages",
};

const namedTool = z.strictObject({ type: z.literal("function"), function: z.object({ name: z.string() }) });

const allowedTools = z.strictObject({
  type: z.literal("allowed_tools"),
  allowed_tools: z.strictObject({ mode: z.enum(["auto", "required"]), tools: z.array(namedTool) }),
});

const FIELDS = {
  ...SHARED,
  // The model checks these two.
  messages: z.custom<Message[]>(),
  tools: z.array(z.custom<Tool>()),
  tool_choice: z.union(
    [z.enum(["auto", "none", "required"]), namedTool, allowedTools],
    'expected "auto", "none", "required", a function by its name, or allowed_tools',
  ),
  parallel_tool_calls: z.boolean(),
  max_completion_tokens: SHARED.max_tokens,
  logprobs: z.boolean(),
  top_logprobs: z.int().min(0).max(20),
  chat_template_kwargs: z.looseObject({ enable_thinking: z.boolean().nullish() }),
  continue_final_message: z.boolean(),
  add_generation_prompt: z.boolean(),
  reasoning_effort: z.enum(["none", "minimal", "low", "medium", "high", "xhigh", "max"]),
  response_format: responseFormat,
  modalities: unsupported("only text is written", ["text"]),
  echo: unsupported("only /v1/completions repeats its prompt", false),
  functions: unsupported("give tools instead", []),
  function_call: unsupported("give tool_choice instead", "none", "auto"),
  // These are hints and labels, and change no reply.
  verbosity: z.enum(["low", "medium", "high"]),
  prediction: z.looseObject({}),
  prompt_cache_retention: z.string(),
  prompt_cache_options: z.looseObject({}),
  service_tier: z.string(),
  store: z.boolean(),
  metadata: z.looseObject({}),
};

/** The token that ends the turn is no part of the message, so it has no entry. */
function logprobsOf({ logprobs }: Pick<Delta, "logprobs">, { tokenizer }: LanguageModel): object | null {
  function entry({ id, logprob }: { id: number; logprob: number }): object {
    const bytes = Buffer.from(tokenizer.bytesOf(id));
    return { token: bytes.toString(), logprob: finite(logprob), bytes: [...bytes] };
  }
  const written = logprobs?.filter(({ id }) => !tokenizer.specialTokens.has(id));
  return written
    ? { content: new LazyArray(written, (it) => ({ ...entry(it), top_logprobs: it.top.map(entry) })), refusal: null }
    : null;
}

function toolsOf(tools?: Tool[], choice?: z.output<typeof FIELDS.tool_choice>): ChatOptions {
  if (typeof choice !== "object" || choice.type === "function") return { tools, toolChoice: choice };
  const allowed = choice.allowed_tools.tools.map(({ function: { name } }) => {
    const tool = tools?.find((it) => it?.function?.name === name);
    if (!tool) throw refusal("tool_choice", `allows ${show(name)}, which is not among the tools`);
    return tool;
  });
  return { tools: [...new Set(allowed)], toolChoice: choice.allowed_tools.mode };
}

function callChunk({ index, id, name, arguments: json }: ToolCallDelta): object {
  return { index, ...(id && { id, type: "function" }), function: { name, arguments: json } };
}

export function readChatCall(body: unknown, model: LanguageModel): Call {
  const fields = readFields(FIELDS, body);
  const { messages, max_tokens, max_completion_tokens: maxTokens = max_tokens, top_logprobs } = fields;
  if (messages === undefined) throw refusal("messages", "is missing");
  if (max_tokens !== undefined && max_tokens !== maxTokens)
    throw refusal("max_tokens", "differs from max_completion_tokens");
  if (top_logprobs && !fields.logprobs) throw refusal("top_logprobs", "needs logprobs: true");
  const request: GenerateRequest = {
    messages,
    maxTokens,
    ...toolsOf(fields.tools, fields.tool_choice),
    schema: schemaOf(fields.response_format),
    parallelToolCalls: fields.parallel_tool_calls,
    reasoningEffort: fields.reasoning_effort,
    templateVariables: fields.chat_template_kwargs,
    continueFinalMessage: fields.continue_final_message,
    addGenerationPrompt: fields.add_generation_prompt,
    logprobs: fields.logprobs ? (top_logprobs ?? 0) : undefined,
  };

  return {
    ...sharedPart(fields, [request]),
    choice(reply, index) {
      const message = { refusal: null, reasoning_content: null, ...reply.message };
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
        delta({ text, reasoning, toolCalls, logprobs }) {
          const parts = { ...(reasoning && { reasoning_content: reasoning }), ...(text && { content: text }) };
          // Several clients read only a chunk's first call.
          const calls = toolCalls.map((it) => ({ tool_calls: [callChunk(it)] }));
          const [first, ...others] = text || reasoning || calls.length === 0 ? [parts, ...calls] : calls;
          const entries = { logprobs: logprobsOf({ logprobs }, model) };
          return [...opening.splice(0), chunk(first, entries), ...others.map((it) => chunk(it))];
        },
        end: (reply) => [chunk({}, { finish_reason: reply.finishReason })],
      };
    },
  };
}
