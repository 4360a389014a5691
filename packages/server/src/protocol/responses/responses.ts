// /v1/responses
import { parseWith, show } from "@warpfuse/core/kit";
import type { GenerateRequest, JsonSchema } from "@warpfuse/llm";
import { z } from "zod";
import { ApiError } from "../../ApiError.ts";
import { LABELS, readFields, SHARED, sharedPart, unsupported } from "../fields.ts";
import type { Protocol } from "../Protocol.ts";
import { byType, jsonSchema } from "../shapes.ts";
import { newResponseId } from "./ids.ts";
import type { ResponseStore } from "./ResponseStore.ts";
import { ResponseWriter } from "./ResponseWriter.ts";
import { readInput } from "./readInput.ts";
import { readTools } from "./readTools.ts";

const NO_LOGPROBS = "log probabilities come from /v1/chat/completions";
const summary = z.enum(["auto", "concise", "detailed", "none"]).nullish();

const FIELDS = {
  ...z.object(SHARED).pick({
    model: true,
    stream: true,
    stream_options: true,
    temperature: true,
    top_p: true,
    top_k: true,
    min_p: true,
    presence_penalty: true,
    frequency_penalty: true,
    repetition_penalty: true,
    seed: true,
    stop: true,
  }).shape,
  ...LABELS,
  input: z.unknown(),
  instructions: z.string(),
  previous_response_id: z.string(),
  store: z.boolean(),
  max_output_tokens: z.int().min(1),
  tools: z.array(z.custom<object>()),
  tool_choice: z.unknown(),
  parallel_tool_calls: z.boolean(),
  text: z.strictObject({ format: z.unknown().optional(), verbosity: z.enum(["low", "medium", "high"]).nullish() }),
  reasoning: z.strictObject({
    effort: z.enum(["none", "minimal", "low", "medium", "high", "xhigh", "max"]).nullish(),
    summary,
    generate_summary: summary,
    context: unsupported("the chat template decides which turns keep their reasoning", "auto", null).optional(),
  }),
  chat_template_kwargs: z.looseObject({}),
  // The other values are about hosted tools, of which there are none.
  include: z.array(z.string().refine((it) => it !== "message.output_text.logprobs", NO_LOGPROBS)),
  top_logprobs: unsupported(NO_LOGPROBS, 0),
  background: unsupported("a response is written while its client waits", false),
  conversation: unsupported("give previous_response_id, or the items themselves"),
  prompt: unsupported("no prompts are stored; give instructions"),
  context_management: unsupported("a conversation is never compacted", []),
  // These are hints and labels, and change no reply. A prompt that is too long is refused, whatever `truncation` says.
  truncation: z.enum(["auto", "disabled"]),
  max_tool_calls: z.int(),
  metadata: z.record(z.string(), z.string()),
  client_metadata: z.looseObject({}),
  prompt_cache_retention: z.string(),
  prompt_cache_options: z.looseObject({}),
  service_tier: z.string(),
};

type Fields = Partial<z.output<z.ZodObject<typeof FIELDS>>>;

const FORMAT = byType(
  [
    z.strictObject({ type: z.literal("text") }),
    z.strictObject({ type: z.literal("json_object") }),
    z.strictObject({
      type: z.literal("json_schema"),
      schema: jsonSchema,
      name: z.string().nullish(),
      description: z.string().nullish(),
      strict: z.boolean().nullish(),
    }),
  ],
  'expected "text", "json_object" or "json_schema"',
);

function schemaOf(given: unknown): JsonSchema | undefined {
  const format = parseWith(FORMAT, given ?? { type: "text" }, "request.text.format");
  if (format.type === "json_schema") return format.schema;
  return format.type === "json_object" ? { type: "object" } : undefined;
}

/** A response before it has any output. */
function headOf(fields: Fields, model: string): { id: string } & Record<string, unknown> {
  return {
    id: newResponseId(),
    object: "response",
    created_at: Math.floor(Date.now() / 1000),
    status: "in_progress",
    model,
    error: null,
    incomplete_details: null,
    access_programs: null,
    instructions: fields.instructions ?? null,
    previous_response_id: fields.previous_response_id ?? null,
    store: fields.store ?? true,
    max_output_tokens: fields.max_output_tokens ?? null,
    temperature: fields.temperature ?? null,
    top_p: fields.top_p ?? null,
    tools: (fields.tools ?? []).map((it) => ({ parameters: null, strict: false, ...it })),
    tool_choice: fields.tool_choice ?? "auto",
    parallel_tool_calls: fields.parallel_tool_calls ?? true,
    text: { ...fields.text, format: fields.text?.format ?? { type: "text" } },
    reasoning: { effort: fields.reasoning?.effort ?? null, summary: fields.reasoning?.summary ?? null },
    truncation: "disabled",
    metadata: fields.metadata ?? {},
  };
}

export const RESPONSES: Protocol = {
  path: "/v1/responses",
  fieldNames: {
    prompt: "input",
    renamed: [
      [/^messages.*/, "input"],
      [/^schema/, "text.format.schema"],
      [/^(tools\[\d+\])\.function/, "$1"],
      [/^reasoning_effort/, "reasoning.effort"],
    ],
  },
  translate(body, setting) {
    const fields = readFields(FIELDS, body.value);
    const { messages, items } = readInput(fields, setting);
    const request: GenerateRequest = {
      messages,
      ...readTools(fields.tools, fields.tool_choice),
      parallelToolCalls: fields.parallel_tool_calls,
      schema: schemaOf(fields.text?.format),
      maxTokens: fields.max_output_tokens,
      reasoningEffort: fields.reasoning?.effort ?? undefined,
      templateVariables: fields.chat_template_kwargs,
    };
    const head = headOf(fields, setting.name);
    const input = { items, previous: fields.previous_response_id };
    const writer = new ResponseWriter({
      head,
      hasSummary: (fields.reasoning?.summary ?? fields.reasoning?.generate_summary ?? "none") !== "none",
      hasPackedReasoning: fields.include?.includes("reasoning.encrypted_content") ?? false,
      onEnd(parts) {
        if (head.store) setting.store.keep(head.id, { ...parts, input });
      },
    });
    return {
      ...sharedPart(fields, [request]),
      events: fields.stream ? writer : undefined,
      whole: ([reply], usage) => writer.whole(reply, usage),
    };
  },
};

const notFound = (id: string): ApiError =>
  new ApiError(404, `no response ${show(id)} is kept for this key`, { code: "response_not_found" });

export function retrieveResponse(store: ResponseStore, id: string): object {
  const head = store.read(id, "head");
  const output = store.read(id, "output");
  if (!head || !output) throw notFound(id);
  return { ...head, output };
}

export function deleteResponse(store: ResponseStore, id: string): object {
  if (!store.delete(id)) throw notFound(id);
  return { id, object: "response.deleted", deleted: true };
}
