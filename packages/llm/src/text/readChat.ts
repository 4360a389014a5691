import { isRecord, parseWith } from "@warpfuse/core/kit";
import type { Chat } from "@warpfuse/hub";
import { z } from "zod";
import type { Tool } from "./GenerateRequest.ts";
import { tryJson } from "./tryJson.ts";

const jsonObject = z.custom<Record<string, unknown>>(isRecord, "expected an object, or its JSON");

const textPart = z.strictObject({
  type: z.string().refine((type) => type === "text", "only text is supported, not images, audio, video or files"),
  text: z.string(),
});

const toolCall = z.strictObject({
  id: z.string().nullish(),
  index: z.int().nullish(),
  type: z.literal("function").nullish(),
  function: z.strictObject({
    name: z.string().min(1),
    parsed_arguments: z.unknown().optional(),
    arguments: z.preprocess((it) => (typeof it === "string" ? (tryJson(it || "{}") ?? it) : (it ?? {})), jsonObject),
  }),
});

const message = z
  .strictObject({
    role: z.enum(["system", "developer", "user", "assistant", "tool"]),
    content: z.preprocess(
      (content) => (typeof content === "string" ? [{ type: "text", text: content }] : content),
      z.array(textPart, "expected a string, or an array of text parts").nullish(),
    ),
    name: z.string().nullish(),
    reasoning_content: z.string().nullish(),
    tool_calls: z.array(toolCall).nullish(),
    tool_call_id: z.string().nullish(),
    // OpenAI's clients send these back, empty, with an assistant's turn.
    refusal: z.null().optional(),
    parsed: z.null().optional(),
    audio: z.null().optional(),
    function_call: z.null().optional(),
    annotations: z.tuple([]).nullish(),
  })
  .refine((it) => it.role === "assistant" || it.content, "only an assistant's message may lack content")
  .refine(
    (it) => it.role === "assistant" || !(it.tool_calls?.length || it.reasoning_content),
    "only an assistant's message may have tool_calls or reasoning_content",
  );

const tool = z.strictObject({
  type: z.literal("function"),
  function: z.strictObject({
    name: z.string().min(1),
    description: z.string().nullish(),
    parameters: z.custom(isRecord, "expected a JSON Schema object").nullish(),
    strict: z.literal(false, "calls are not constrained to the schema, so strict cannot be promised").nullish(),
  }),
});

/** Checks OpenAI's forms, and gives them the shape that chat templates expect. */
export function readChat(messages: unknown, tools: unknown, thinking?: boolean): Chat & { tools?: readonly Tool[] } {
  const hasTools = parseWith(z.array(tool), tools ?? [], "request.tools").length > 0;
  return {
    messages: parseWith(z.array(message).min(1), messages, "request.messages").map((it) => ({
      role: it.role === "developer" ? "system" : it.role,
      content: (it.content ?? []).map((part) => part.text).join(""),
      name: it.name ?? undefined,
      reasoning_content: it.reasoning_content ?? undefined,
      tool_call_id: it.tool_call_id ?? undefined,
      tool_calls: it.tool_calls?.length
        ? it.tool_calls.map(({ id, function: { parsed_arguments, ...called } }) => ({
            id: id ?? undefined,
            type: "function",
            function: called,
          }))
        : undefined,
    })),
    // The caller's own objects, because templates print a tool's keys in the order given.
    tools: hasTools ? (tools as Tool[]) : undefined,
    thinking,
  };
}
