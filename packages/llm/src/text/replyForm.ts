import type { CallFormat, Constraint } from "@warpfuse/grammar";
import type { Tool } from "./Message.ts";
import type { MarkupOptions } from "./markup/MarkupParser.ts";
import { type AnswerSchema, readSchema } from "./readSchema.ts";
import { refusal } from "./refusal.ts";
import type { RequestFields } from "./requestFields.ts";

/** What a reply may be, as its sampling is held to it and as it is parsed. The two must agree. */
export interface ReplyForm {
  readonly constraint: Constraint | undefined;
  readonly markup: MarkupOptions;
  readonly schema: AnswerSchema | undefined;
  /** Whether an answer that a stop string or a stop token ends has been cut off, as JSON or a forced call has. */
  readonly mustBeWhole: boolean;
  readonly isOneCall: boolean;
}

const REASONING = { reply: "optional", reasoning: "open", answer: "none" } as const;

interface Setting {
  readonly tools: readonly Tool[];
  readonly start: MarkupOptions["start"];
  /** Whether `<think>` is one of the model's tokens. Otherwise a constraint must not offer it. */
  readonly canReason: boolean;
  readonly callFormat: CallFormat | undefined;
}

export function replyForm(fields: RequestFields, { tools, start, canReason, callFormat }: Setting): ReplyForm {
  const { toolChoice = "auto", markup: hasMarkup = true, parallelToolCalls = true } = fields;
  const schema = fields.schema && readSchema(fields.schema);
  const named = typeof toolChoice === "object" ? { name: toolChoice.function.name } : undefined;
  const isForced = named !== undefined || toolChoice === "required";
  const mustBeWhole = isForced || schema !== undefined;
  if (mustBeWhole && fields.continueFinalMessage) {
    throw refusal("request.continueFinalMessage cannot go with a schema or a forced call, which hold a whole answer");
  }
  // As at OpenAI, a tool that is chosen by name is called once.
  const isOneCall = !parallelToolCalls || named !== undefined;
  const isConstrained = mustBeWhole || tools.some((it) => it.function.strict);
  // Without markup nothing would part reasoning from the answer.
  const isAllJson = schema !== undefined && !hasMarkup;
  const constraint: Constraint = {
    schema: schema?.json,
    tools: tools.map(({ function: { name, parameters, strict } }) => ({
      name,
      parameters: parameters ?? undefined,
      strict: strict ?? false,
    })),
    toolChoice: named ?? (isForced ? "required" : "auto"),
    parallelCalls: !isOneCall,
    callFormat,
    reasoning: isAllJson || (start === "reply" && !canReason) ? "none" : REASONING[start],
  };
  const markup = {
    start: hasMarkup ? start : "answer",
    tools: new Map(hasMarkup ? tools.map((it) => [it.function.name, it.function.parameters]) : []),
    hasBareCalls: callFormat === "bare",
    isConstrained,
    hasJsonAnswer: schema !== undefined,
  };
  return { constraint: isConstrained ? constraint : undefined, markup, schema, mustBeWhole, isOneCall };
}
