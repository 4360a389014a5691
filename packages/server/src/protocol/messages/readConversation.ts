// Anthropic's `system` and `messages`, in the model's form.
import { parseWith, stringifyExactJson } from "@warpfuse/core/kit";
import type { Message } from "@warpfuse/llm";
import { z } from "zod";
import { refusal } from "../../ApiError.ts";
import { Conversation } from "../Conversation.ts";
import { unpackReasoning } from "../packedReasoning.ts";
import { byType, jsonObject, ONLY_TEXT, partsOrText } from "../shapes.ts";

// The keys that are left out here, such as `cache_control`, are annotations.
const text = z.object({ type: z.literal("text"), text: z.string() });
const TEXTS = partsOrText(byType([text], ONLY_TEXT), "text");

const block = byType(
  [
    text,
    z.object({ type: z.literal("thinking"), thinking: z.string(), signature: z.string().nullish() }),
    z.object({ type: z.literal("redacted_thinking") }),
    z.object({ type: z.literal("tool_use"), id: z.string(), name: z.string(), input: jsonObject }),
    z.object({
      type: z.literal("tool_result"),
      tool_use_id: z.string(),
      content: TEXTS.nullish(),
      is_error: z.boolean().nullish(),
    }),
  ],
  "the blocks are text, thinking, tool_use and tool_result; not images, documents or a hosted tool's",
);
const MESSAGES = z
  .array(z.object({ role: z.enum(["user", "assistant", "system"]), content: partsOrText(block, "text") }))
  .min(1);

const OWNERS = { thinking: "assistant", redacted_thinking: "assistant", tool_use: "assistant", tool_result: "user" };

/** Blocks are paragraphs. */
const joined = (blocks: readonly { text: string }[]): string => blocks.map((it) => it.text).join("\n\n");

export function readConversation(fields: { system?: unknown; messages?: unknown }): Message[] {
  const conversation = new Conversation();
  const system = joined(parseWith(TEXTS, fields.system ?? [], "request.system"));
  if (system) conversation.text("system", system);
  for (const [i, { role, content }] of parseWith(MESSAGES, fields.messages, "request.messages").entries()) {
    for (const [j, it] of content.entries()) {
      if (it.type !== "text" && OWNERS[it.type] !== role)
        throw refusal(
          `messages[${i}].content[${j}]`,
          `is ${it.type}, which belongs in a message of the ${OWNERS[it.type]}`,
        );
      if (it.type === "thinking") conversation.reasoning(it.thinking || unpackReasoning(it.signature));
      if (it.type === "tool_use") conversation.call(it.id, it.name, stringifyExactJson(it.input));
      // Templates have no place for the flag.
      if (it.type === "tool_result")
        conversation.result(
          it.tool_use_id,
          joined(it.content ?? []).replace(/^(?!error)/i, it.is_error ? "Error: " : ""),
        );
    }
    const texts = content.filter((it) => it.type === "text");
    if (texts.length > 0 || content.length === 0) conversation.text(role, joined(texts));
  }
  return conversation.messages;
}
