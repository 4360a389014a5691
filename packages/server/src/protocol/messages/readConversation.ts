// Anthropic's `system` and `messages`, in the model's form.
import { parseWith, stringifyExactJson } from "@warpfuse/core/kit";
import type { Message } from "@warpfuse/llm";
import { z } from "zod";
import { refusal } from "../../ApiError.ts";
import { Conversation, type Piece } from "../Conversation.ts";
import { unsupported } from "../fields.ts";
import { unpackReasoning } from "../packedReasoning.ts";
import { byType, jsonObject, partsOrText, TEXT_AND_PICTURES } from "../shapes.ts";

// The keys that are left out here, such as `cache_control`, are annotations.
const text = z.object({ type: z.literal("text"), text: z.string() });
const source = byType(
  [z.object({ type: z.literal("base64"), data: z.string() }), z.object({ type: z.literal("url"), url: z.string() })],
  'expected "base64" or "url": the server keeps no files',
);
const transformations = unsupported("a large picture is always scaled down", {}, { oversized_image: "downsize" });
const image = z.object({ type: z.literal("image"), source, transformations: transformations.nullish() });
const SYSTEM = partsOrText(byType([text], "a system prompt holds only text"), "text");
const RESULT = partsOrText(byType([text, image], TEXT_AND_PICTURES), "text");

const block = byType(
  [
    text,
    image,
    z.object({ type: z.literal("thinking"), thinking: z.string(), signature: z.string().nullish() }),
    z.object({ type: z.literal("redacted_thinking") }),
    z.object({ type: z.literal("tool_use"), id: z.string(), name: z.string(), input: jsonObject }),
    // It needs no content, so a misspelt key would pass for an empty result.
    z.strictObject({
      type: z.literal("tool_result"),
      tool_use_id: z.string(),
      content: RESULT.nullish(),
      is_error: z.boolean().nullish(),
      status: z.enum(["completed", "failed"], 'expected "completed" or "failed": no call stays open').nullish(),
      toolset_name: z.string().nullish(),
      cache_control: z.unknown().optional(),
    }),
  ],
  "the blocks are text, image, thinking, tool_use and tool_result; not documents, video or a hosted tool's",
);
const message = z
  .strictObject({
    role: z.enum(["user", "assistant", "system"]),
    content: partsOrText(block, "text"),
    clear_at: z.enum(["never", "next_user_message"]).nullish(),
    output_config: unsupported("give it for the whole request", {}).nullish(),
    cache_control: z.unknown().optional(),
  })
  .refine((it) => !it.clear_at || it.role === "system", "only a system message may have clear_at");
const MESSAGES = z.array(message).min(1);

const OWNERS = {
  thinking: "assistant",
  redacted_thinking: "assistant",
  tool_use: "assistant",
  tool_result: "user",
  image: "user",
};

/** Neighbouring texts are paragraphs. A picture's format is told by its bytes. */
function piecesOf(blocks: z.output<typeof RESULT>): Piece[] {
  return blocks.map((it, i) => {
    if (it.type === "text") return blocks[i - 1]?.type === "text" ? `\n\n${it.text}` : it.text;
    return { url: it.source.type === "url" ? it.source.url : `data:image;base64,${it.source.data}` };
  });
}

/** Templates have no place for a result's flag. */
function marked(pieces: readonly Piece[], isError: boolean): readonly Piece[] {
  const [first] = pieces;
  return isError && !(typeof first === "string" && /^error/i.test(first)) ? ["Error: ", ...pieces] : pieces;
}

export function readConversation(fields: { system?: unknown; messages?: unknown }): Message[] {
  const conversation = new Conversation();
  const system = piecesOf(parseWith(SYSTEM, fields.system ?? [], "request.system"));
  if (system.join("")) conversation.say("system", system);
  const messages = parseWith(MESSAGES, fields.messages, "request.messages");
  const lastOfUser = messages.findLastIndex((it) => it.role === "user");
  for (const [i, { role, content, clear_at }] of messages.entries()) {
    if (clear_at === "next_user_message" && i < lastOfUser) continue;
    for (const [j, it] of content.entries()) {
      if (it.type !== "text" && OWNERS[it.type] !== role)
        throw refusal(
          `messages[${i}].content[${j}]`,
          `is ${it.type}, which belongs in a message of the ${OWNERS[it.type]}`,
        );
      if (it.type === "thinking") conversation.reasoning(it.thinking || unpackReasoning(it.signature));
      if (it.type === "tool_use") conversation.call(it.id, it.name, stringifyExactJson(it.input));
      if (it.type === "tool_result")
        conversation.result(it.tool_use_id, marked(piecesOf(it.content ?? []), it.is_error || it.status === "failed"));
    }
    const said = content.filter((it) => it.type === "text" || it.type === "image");
    if (said.length > 0 || content.length === 0) conversation.say(role, piecesOf(said));
  }
  return conversation.messages;
}
