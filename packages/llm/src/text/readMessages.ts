import { isRecord, parseWith, stringifyExactJson } from "@warpfuse/core/kit";
import type { ChatMessage, ChatPart, ChatToolCall } from "@warpfuse/hub";
import { z } from "zod";
import type { GivenPicture } from "../pictures/placePictures.ts";

/** What clients and other servers attach to a message, and no template reads. */
const ANNOTATIONS = [
  "annotations",
  "cache_control",
  "extra_content",
  "finish_reason",
  "id",
  "index",
  "is_error",
  "metadata",
  "parsed",
  "phase",
  "prompt_cache_breakpoint",
  "provider_metadata",
  "provider_options",
  "provider_specific_fields",
  "reasoning_signature",
  "status",
  "timestamp",
  "tool_name",
  "type",
];

/** The key that holds each kind of part's text. */
const ANSWER_PARTS: Readonly<Record<string, string>> = {
  text: "text",
  input_text: "text",
  output_text: "text",
  refusal: "refusal",
};
const REASONING_PARTS: Readonly<Record<string, string>> = { thinking: "thinking", reasoning: "text" };
const PARTS = new Map(Object.entries({ ...ANSWER_PARTS, ...REASONING_PARTS }));
const PICTURE = "image_url";

function whyNotPart(type: unknown): string {
  if (/video/.test(String(type))) return "video is not supported; send its frames as pictures";
  return /image/.test(String(type))
    ? 'a picture is { type: "image_url", image_url: { url } }'
    : "only text and pictures are supported, not audio or files";
}

/** Qwen's own tools and API read these beside a picture. */
const sizing = z.null("a picture's size is set by image_url.detail: \"low\", and by the model's limits").optional();
const SIZINGS = { min_pixels: sizing, max_pixels: sizing, resized_width: sizing, resized_height: sizing };

const pictureSource = z.preprocess(
  (it) => (isRecord(it) && !(it instanceof Uint8Array) ? it : { url: it }),
  z.object({
    url: z.union([z.string(), z.instanceof(Uint8Array)], "expected a data: URL, or a file's bytes"),
    detail: z.enum(["auto", "low", "high", "original"]).nullish(),
    ...SIZINGS,
  }),
);

// A part's or a call's other keys can only be annotations.
const part = z
  .looseObject({
    type: z.string().refine((it) => PARTS.has(it) || it === PICTURE, { error: ({ input }) => whyNotPart(input) }),
    image_url: pictureSource.nullish(),
    detail: z.enum(["auto", "high", "original"], "it belongs inside image_url").nullish(),
    ...SIZINGS,
  })
  .superRefine((it, context) => {
    const key = PARTS.get(it.type);
    if (key && typeof it[key] !== "string")
      context.addIssue({ code: "custom", path: [key], input: it[key], message: "expected a string" });
    if (it.type === PICTURE && !it.image_url)
      context.addIssue({ code: "custom", path: [PICTURE], input: it.image_url, message: "expected { url }" });
    const unread = it.type === PICTURE ? "text" : PICTURE;
    if (it[unread])
      context.addIssue({
        code: "custom",
        path: ["type"],
        input: it.type,
        message: `${unread} needs a part of its own`,
      });
  });

const isEmpty = (value: unknown): boolean => value == null || (Array.isArray(value) && value.length === 0);

const functionCall = z
  .looseObject({
    name: z.string(),
    arguments: z.custom((it) => typeof it === "string" || isRecord(it), "expected an object, or its JSON").nullish(),
  })
  .refine(
    ({ name: _, arguments: given, ...others }) => given != null || Object.values(others).every(isEmpty),
    'expected its arguments under "arguments"',
  );

const toolCall = z.preprocess(
  (it) =>
    isRecord(it) && it.type === "custom" && isRecord(it.custom)
      ? { id: it.id, function: { name: it.custom.name, arguments: { input: it.custom.input } } }
      : it,
  z.object({ id: z.string().nullish(), type: z.literal("function").nullish(), function: functionCall }),
);

/** OpenRouter's and LiteLLM's forms of the reasoning. */
const reasoningBlocks = z.array(z.object({ text: z.string().nullish(), thinking: z.string().nullish() }));

function withoutAnnotations(message: unknown): unknown {
  if (!isRecord(message)) return message;
  const isKept = ([key, value]: [string, unknown]): boolean =>
    key === "content" ? value != null : !isEmpty(value) && !ANNOTATIONS.includes(key);
  return Object.fromEntries(Object.entries(message).filter(isKept));
}

const fields = z.strictObject({
  role: z.enum(["system", "developer", "user", "assistant", "tool", "function"]),
  content: z.preprocess(
    (content) => (typeof content === "string" ? [{ type: "text", text: content }] : content),
    z.array(part, "expected a string, or an array of parts").optional(),
  ),
  name: z.string().optional(),
  refusal: z.string().optional(),
  reasoning_content: z.string().optional(),
  reasoning: z.string().optional(),
  reasoning_details: reasoningBlocks.optional(),
  thinking_blocks: reasoningBlocks.optional(),
  tool_calls: z.array(toolCall).optional(),
  function_call: functionCall.optional(),
  tool_call_id: z.string().optional(),
  audio: z.never("only text and pictures are supported").optional(),
});

type Fields = z.output<typeof fields>;

function textOf({ content = [] }: Pick<Fields, "content">, kinds: Readonly<Record<string, string>>): string {
  return content.map((it) => (it.type in kinds ? it[kinds[it.type]] : "")).join("");
}

function picturesOf({ content = [] }: Fields): GivenPicture[] {
  return content.flatMap(({ type, image_url: it }) =>
    type === PICTURE && it ? { url: it.url, isLowDetail: it.detail === "low" } : [],
  );
}

/** A string, unless it holds pictures. The texts between those are joined, so that no control token hides in a seam. */
function contentOf(message: Fields): ChatMessage["content"] {
  const texts = [""];
  for (const it of message.content ?? []) {
    if (it.type === PICTURE) texts.push("");
    else texts[texts.length - 1] += textOf({ content: [it] }, ANSWER_PARTS);
  }
  texts[texts.length - 1] += message.refusal ?? "";
  if (texts.length === 1) return texts[0];
  const parts = texts.flatMap((text): ChatPart[] => [{ type: "image" }, { type: "text", text }]);
  return parts.slice(1).filter((it) => it.type === "image" || it.text !== "");
}

function reasoningOf(message: Fields): string | undefined {
  const blocks = message.reasoning_details ?? message.thinking_blocks ?? [];
  const inBlocks = blocks.map((it) => it.text ?? it.thinking ?? "").join("");
  const named = message.reasoning_content || message.reasoning;
  return named || inBlocks || textOf(message, REASONING_PARTS) || (message.reasoning_content ?? message.reasoning);
}

const message = z.preprocess(
  withoutAnnotations,
  fields
    .refine(
      (it) => it.content || ["assistant", "tool", "function"].includes(it.role),
      "only an assistant's or a tool's message may lack content",
    )
    .refine(
      (it) => it.role === "assistant" || !(it.tool_calls || it.function_call || reasoningOf(it)),
      "only an assistant's message may have tool_calls or reasoning_content",
    ),
);

/** The JSON of an object, which templates need. OpenAI's protocol allows any string, such as a call that was cut off. */
function argumentsJson(given: unknown): string {
  if (typeof given !== "string") return stringifyExactJson(given ?? {});
  try {
    const value: unknown = JSON.parse(given.trim() || "null");
    if (value === null || typeof value === "string") return argumentsJson(value);
    if (isRecord(value)) return given.trim();
  } catch {
    // The model is shown the text as it is, below.
  }
  return JSON.stringify({ arguments: given });
}

function callsOf({ tool_calls = [], function_call }: Fields): ChatToolCall[] | undefined {
  const calls = [...tool_calls, ...(function_call ? [{ id: undefined, function: function_call }] : [])];
  if (calls.length === 0) return undefined;
  return calls.map(({ id, function: called }) => ({
    id: id ?? undefined,
    type: "function",
    function: { name: called.name, arguments: argumentsJson(called.arguments) },
  }));
}

const ROLES: Readonly<Record<string, string>> = { developer: "system", function: "tool" };

/** Most templates print no ids, so the model pairs results with calls by their order. Clients send them as they finish. */
function withResultsInOrder<T extends ChatMessage>(messages: readonly T[]): T[] {
  const ordered = [...messages];
  for (const [turn, { tool_calls: calls }] of messages.entries()) {
    if (!calls) continue;
    const ranks = new Map(calls.map((it, i) => [it.id, i]));
    const places: number[] = [];
    for (let i = turn + 1; i < messages.length && messages[i].role !== "assistant"; i++) {
      if (messages[i].role === "tool" && ranks.has(messages[i].tool_call_id)) places.push(i);
    }
    const rankOf = (result: ChatMessage): number => ranks.get(result.tool_call_id) as number;
    const results = places.map((i) => messages[i]).sort((a, b) => rankOf(a) - rankOf(b));
    // Ids that repeat say nothing of the order.
    if (ranks.size === calls.length) for (const [n, i] of places.entries()) ordered[i] = results[n];
  }
  return ordered;
}

/** Checks messages in OpenAI's form, and gives them the shape that chat templates expect. */
export function readMessages(messages: unknown): { messages: ChatMessage[]; pictures: GivenPicture[] } {
  const read = parseWith(z.array(message).min(1), messages, "request.messages").map((it) => ({
    role: ROLES[it.role] ?? it.role,
    content: contentOf(it),
    pictures: picturesOf(it),
    name: it.name,
    reasoning_content: reasoningOf(it),
    tool_call_id: it.tool_call_id,
    tool_calls: callsOf(it),
  }));
  const ordered = withResultsInOrder(read);
  return { messages: ordered.map(({ pictures: _, ...it }) => it), pictures: ordered.flatMap((it) => it.pictures) };
}
