import { isRecord, parseWith, show, stringifyExactJson } from "@warpfuse/core/kit";
import type { Chat } from "@warpfuse/hub";
import { z } from "zod";
import type { GivenPicture } from "../pictures/placePictures.ts";
import type { Tool } from "./Message.ts";
import { readMessages } from "./readMessages.ts";
import { refusal } from "./refusal.ts";

const RESERVED = ["messages", "tools", "add_generation_prompt", "continue_final_message"];

const templateVariables = z
  .looseObject({ enable_thinking: z.boolean().nullish() })
  .refine((it) => !RESERVED.some((key) => key in it), `${RESERVED.join(", ")} are the request's own to set`)
  .transform((given) => Object.fromEntries(Object.entries(given).filter(([, it]) => it != null)));

/** The options of `loadModel` that hold for every chat. */
export const TEMPLATE_OPTIONS = z.object({ chatTemplate: z.string().min(1), templateVariables }).partial();

export interface TemplateOptions {
  readonly chatTemplate?: string | undefined;
  readonly templateVariables?: Readonly<Record<string, unknown>> | undefined;
}

const tool = z.strictObject({
  type: z.literal("function", 'expected "function": there are no custom or hosted tools'),
  function: z.strictObject({
    name: z.string().min(1),
    description: z.string().nullish(),
    parameters: z.custom(isRecord, "expected a JSON Schema object").nullish(),
    strict: z.boolean().nullish(),
    cache_control: z.unknown().optional(),
  }),
  cache_control: z.unknown().optional(),
});

/** The keys of a request that go into the chat template. */
export const CHAT_FIELDS = {
  messages: z.unknown(),
  tools: z.unknown(),
  toolChoice: z.union(
    [
      z.enum(["auto", "none", "required"]),
      z.strictObject({ type: z.literal("function"), function: z.strictObject({ name: z.string() }) }),
    ],
    'expected "auto", "none", "required" or { type: "function", function: { name } }',
  ),
  parallelToolCalls: z.boolean(),
  thinking: z.boolean(),
  reasoningEffort: z.enum(["none", "minimal", "low", "medium", "high", "xhigh", "max"]),
  templateVariables,
  continueFinalMessage: z.boolean(),
  addGenerationPrompt: z.boolean(),
};

type ChatFields = Partial<z.output<z.ZodObject<typeof CHAT_FIELDS>>>;

/** The tools that may be called. They are the caller's own objects, because templates print keys in the order given. */
export function readTools({ tools = [], toolChoice }: ChatFields): readonly Tool[] {
  const names = parseWith(z.array(tool), tools, "request.tools").map((it) => it.function.name);
  if (toolChoice === "required" && names.length === 0) {
    throw refusal('request.toolChoice is "required", but there are no tools');
  }
  if (typeof toolChoice === "object" && !names.includes(toolChoice.function.name)) {
    throw refusal(`request.toolChoice names ${show(toolChoice.function.name)}, which is not among the tools`);
  }
  return toolChoice === "none" ? [] : (tools as Tool[]);
}

function toolJson(given: Tool): string {
  const unannotated = { cache_control: undefined };
  return stringifyExactJson({ ...given, function: { ...given.function, ...unannotated }, ...unannotated });
}

function endingOf({ continueFinalMessage, addGenerationPrompt }: ChatFields): Chat["ending"] {
  if (continueFinalMessage && addGenerationPrompt) {
    throw refusal("request.continueFinalMessage cannot go with addGenerationPrompt: true, which begins a new turn");
  }
  if (continueFinalMessage) return "insideLast";
  return addGenerationPrompt === false ? "afterLast" : "newTurn";
}

export function readChat(
  fields: ChatFields,
  tools: readonly Tool[],
  defaults: TemplateOptions,
): { chat: Chat; pictures: GivenPicture[] } {
  const { reasoningEffort, templateVariables: own } = fields;
  const thinking = fields.thinking ?? (own?.enable_thinking as boolean | undefined);
  if (reasoningEffort === "none" && thinking) {
    throw refusal(`request.reasoningEffort is ${show(reasoningEffort)}, but thinking is turned on`);
  }
  const { messages, pictures } = readMessages(fields.messages);
  if (fields.continueFinalMessage && messages.at(-1)?.tool_calls) {
    throw refusal("request.continueFinalMessage needs a last message without tool calls");
  }
  const hinted = reasoningEffort && { enable_thinking: reasoningEffort !== "none", reasoning_effort: undefined };
  const chat = {
    messages,
    tools: tools.length > 0 ? tools.map(toolJson) : undefined,
    thinking,
    reasoningEffort: reasoningEffort === "none" ? undefined : reasoningEffort,
    variables: { ...defaults.templateVariables, ...hinted, ...own },
    ending: endingOf(fields),
    template: defaults.chatTemplate,
  };
  return { chat, pictures };
}
