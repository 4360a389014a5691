// Anthropic's /v1/messages and /v1/messages/count_tokens
import { parseWith } from "@warpfuse/core/kit";
import type { ChatOptions, GenerateRequest, Tool } from "@warpfuse/llm";
import { z } from "zod";
import { ApiError, refusal } from "../../ApiError.ts";
import type { Body } from "../../readBody.ts";
import { LABELS, readFields, SHARED, sharedPart, unsupported } from "../fields.ts";
import type { Protocol, Translation } from "../Protocol.ts";
import { allowedCallers, byType, jsonObject, jsonSchema } from "../shapes.ts";
import { NO_THREADS } from "./anthropicError.ts";
import { MessageWriter } from "./MessageWriter.ts";
import { readConversation } from "./readConversation.ts";

const tool = z.strictObject({
  type: z.literal("custom", "only the client's own tools are supported, not hosted or built-in ones").nullish(),
  name: z.string().min(1),
  description: z.string().nullish(),
  input_schema: jsonSchema,
  input_examples: z.array(jsonObject).nullish(),
  strict: z.boolean().nullish(),
  allowed_callers: allowedCallers,
  // Hints: every tool is shown to the model, and its calls stream as they are written.
  cache_control: z.unknown().optional(),
  defer_loading: z.boolean().nullish(),
  eager_input_streaming: z.boolean().nullish(),
});

const format = byType(
  [z.strictObject({ type: z.literal("json_schema"), schema: jsonSchema })],
  'expected "json_schema"',
);

/** The one edit that changes nothing. */
const keepsThinking = z.custom(
  (it) => jsonObject.safeParse(it).data?.keep === "all",
  "the conversation is never edited or compacted",
);

const FIELDS = {
  ...z.object(SHARED).pick({ model: true, stream: true, max_tokens: true, temperature: true, top_p: true, top_k: true })
    .shape,
  cache_salt: LABELS.cache_salt,
  metadata: z.strictObject({ user_id: z.string().nullish() }),
  messages: z.unknown(),
  system: z.unknown(),
  stop_sequences: z.array(z.string()),
  tools: z.unknown(),
  tool_choice: z
    .strictObject({
      type: z.enum(["auto", "any", "tool", "none"]),
      name: z.string().optional(),
      disable_parallel_tool_use: z.boolean().nullish(),
    })
    .refine((it) => (it.type === "tool") === (it.name !== undefined), 'a name goes with the type "tool", and no other'),
  thinking: z.strictObject({
    type: z.enum(["enabled", "adaptive", "disabled"]),
    // A hint, as at Anthropic. `max_tokens` is the limit.
    budget_tokens: z.int().nullish(),
    display: z.enum(["summarized", "omitted"]).nullish(),
  }),
  output_config: z.strictObject({
    effort: z.enum(["low", "medium", "high", "xhigh", "max"]).nullish(),
    format: format.nullish(),
  }),
  output_format: format,
  chat_template_kwargs: z.looseObject({}),
  context_management: z.strictObject({ edits: z.array(keepsThinking).nullish() }),
  thread: z.unknown(),
  container: unsupported("no code is run"),
  mcp_servers: unsupported("no tool is run by the server", []),
  // These are hints, and change no reply.
  cache_control: z.unknown(),
  service_tier: z.string(),
  speed: z.string(),
  inference_geo: z.string(),
};

type Fields = Partial<z.output<z.ZodObject<typeof FIELDS>>>;

function toolOf({ name, description, input_schema, input_examples, strict }: z.output<typeof tool>): Tool {
  const lines = [description, ...(input_examples ?? []).map((it) => `Example: ${JSON.stringify(it)}`)];
  const described = lines.filter(Boolean).join("\n") || undefined;
  return {
    type: "function",
    function: { name, description: described, parameters: input_schema, strict: strict || undefined },
  };
}

function toolChoiceOf({ tool_choice: choice }: Fields): ChatOptions["toolChoice"] {
  if (choice?.name !== undefined) return { type: "function", function: { name: choice.name } };
  return choice?.type === "any" ? "required" : choice?.type === "none" ? "none" : "auto";
}

/** As at Anthropic, there is no thinking unless it is asked for. "adaptive" leaves it to the chat template. */
function thinkingOf({ thinking, chat_template_kwargs }: Fields): boolean | undefined {
  if (thinking) return thinking.type === "adaptive" ? undefined : thinking.type === "enabled";
  return chat_template_kwargs?.enable_thinking === undefined ? false : undefined;
}

function requestsOf(fields: Fields): Pick<Translation, "requests" | "n" | "model" | "labels"> {
  if (fields.thread)
    throw new ApiError(400, "thread is not supported: send the whole conversation", { code: NO_THREADS });
  if (fields.output_format && fields.output_config?.format)
    throw refusal("output_format", "cannot go with output_config.format");
  const messages = readConversation(fields);
  const last = messages[messages.length - 1];
  const request: GenerateRequest = {
    messages,
    continueFinalMessage: last?.role === "assistant" && !last.tool_calls?.length,
    tools: parseWith(z.array(tool), fields.tools ?? [], "request.tools").map(toolOf),
    toolChoice: toolChoiceOf(fields),
    parallelToolCalls: !fields.tool_choice?.disable_parallel_tool_use,
    thinking: thinkingOf(fields),
    reasoningEffort: fields.output_config?.effort ?? undefined,
    templateVariables: fields.chat_template_kwargs,
    schema: (fields.output_config?.format ?? fields.output_format)?.schema,
    maxTokens: fields.max_tokens,
  };
  return sharedPart({ ...fields, stop: fields.stop_sequences, user: fields.metadata?.user_id ?? undefined }, [request]);
}

export const MESSAGES: Protocol = {
  path: "/v1/messages",
  fieldNames: {
    prompt: "messages",
    renamed: [
      [/^schema/, "output_config.format.schema"],
      [/^(tools\[\d+\])\.function\.parameters/, "$1.input_schema"],
      [/^stop\b/, "stop_sequences"],
    ],
  },
  translate(body, { name }) {
    const fields = readFields(FIELDS, body.value);
    const { max_tokens: maxTokens, thinking } = fields;
    if (maxTokens === undefined) throw refusal("max_tokens", "is missing");
    const writer = new MessageWriter({ model: name, maxTokens, omitsThinking: thinking?.display === "omitted" });
    return {
      ...requestsOf(fields),
      events: fields.stream ? writer : undefined,
      whole: ([reply], usage) => writer.whole(reply, usage),
    };
  },
};

export const COUNT_TOKENS_PATH = "/v1/messages/count_tokens";

/** The request that a body for `/v1/messages` would make. */
export function readCountBody(body: Body): Pick<Translation, "requests" | "model"> {
  return requestsOf(readFields(FIELDS, body.value));
}
