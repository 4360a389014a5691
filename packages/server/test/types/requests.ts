// Compiled by types.test.ts, and never run.
import type { LanguageModel, Message, Tool } from "@warpfuse/llm";
import type OpenAI from "openai";
import { z } from "zod";

declare const model: LanguageModel;
declare const theirs: OpenAI.ChatCompletionMessageParam[];
declare const answered: OpenAI.ChatCompletionMessage;
declare const tool: OpenAI.ChatCompletionFunctionTool;

const messages: Message[] = [...theirs, answered];
const tools: Tool[] = [tool];
const reply = await model.generate({ messages, tools, schema: z.object({ age: z.int() }) });
messages.push(reply.message, { role: "assistant", tool_calls: [{ function: reply.toolCalls[0] }] });
theirs.push(reply.message);

reply.value?.age satisfies number | undefined;
// @ts-expect-error The value has the schema's type.
reply.value?.age satisfies string | undefined;
const plain = await model.stream({ prompt: "", schema: { type: "object" } }).reply;
// @ts-expect-error That of a JSON Schema is unknown.
plain.value.age;

// @ts-expect-error No prompt.
model.generate({ maxTokens: 1 });
// @ts-expect-error Two prompts.
model.generate({ messages, prompt: "" });
// @ts-expect-error Two prompts.
model.generate({ ids: [1], prompt: "" });
// @ts-expect-error Tools need messages.
model.generate({ prompt: "", tools });
