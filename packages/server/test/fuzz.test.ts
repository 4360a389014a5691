import { loadModel } from "@warpfuse/llm";
import { afterAll, expect, test, vi } from "vitest";
import { misspellings, someMutations } from "../../core/test/mutations.ts";
import { BatchingEngine } from "../../llm/dist/engine/BatchingEngine.js";
import { open, QWEN_CHAT } from "./servers.ts";

const model = await loadModel(QWEN_CHAT, { device: "cpu", maxContext: 512 });
afterAll(() => model.dispose());

// A request goes through every check, and then its reply is the end of the turn.
const run = vi.spyOn(BatchingEngine.prototype, "run").mockImplementation(async (job, take) => {
  while (take({ tokens: [2], cachedTokens: 0 }) === undefined) job.signal.throwIfAborted();
});

const SHARED = {
  ...{ model: "toy/chat", max_tokens: 1, temperature: 1, top_p: 1, top_k: 5, min_p: 0, seed: 1, n: 1, stop: ["a"] },
  ...{ presence_penalty: 0, frequency_penalty: 0, repetition_penalty: 1, ignore_eos: false, logit_bias: {}, user: "u" },
};
const CHAT = {
  ...SHARED,
  messages: [
    { role: "user", content: [{ type: "text", text: "Hi" }], name: "a" },
    {
      ...{ role: "assistant", content: null, reasoning_content: "Hm" },
      tool_calls: [{ id: "1", type: "function", function: { name: "f", arguments: { a: [1] } } }],
    },
    { role: "tool", content: "2", tool_call_id: "1" },
  ],
  tools: [{ type: "function", function: { name: "f", description: "d", parameters: { properties: { a: {} } } } }],
  ...{ tool_choice: "auto", logprobs: true, top_logprobs: 1, chat_template_kwargs: { enable_thinking: true } },
  ...{ response_format: { type: "text" }, modalities: ["text"], metadata: { a: "b" } },
};
const STREAMED = { stream: true, stream_options: { include_usage: true, include_obfuscation: false } };

const RESPONSE = {
  instructions: "Be brief.",
  input: [
    { role: "user", content: [{ type: "input_text", text: "Hi" }] },
    { type: "reasoning", id: "rs_1", summary: [{ type: "summary_text", text: "Hm" }], encrypted_content: "a" },
    { type: "function_call", call_id: "1", name: "f", arguments: "{}" },
    { type: "function_call_output", call_id: "1", output: "2" },
  ],
  tools: [{ type: "function", name: "f", description: "d", parameters: { properties: { a: {} } }, strict: false }],
  tool_choice: { type: "allowed_tools", mode: "auto", tools: [{ type: "function", name: "f" }] },
  text: { format: { type: "text" } },
  reasoning: { effort: "low", summary: "auto" },
  include: ["reasoning.encrypted_content"],
  stream: true,
};
const MESSAGE = {
  system: [{ type: "text", text: "Be brief." }],
  messages: [
    { role: "user", content: "Hi" },
    {
      role: "assistant",
      content: [
        { type: "thinking", thinking: "Hm", signature: "a" },
        { type: "tool_use", id: "1", name: "f", input: { a: [1] } },
      ],
    },
    { role: "user", content: [{ type: "tool_result", tool_use_id: "1", content: "2", is_error: false }] },
  ],
  tools: [{ name: "f", description: "d", input_schema: { properties: { a: {} } }, input_examples: [{ a: 1 }] }],
  tool_choice: { type: "auto", disable_parallel_tool_use: true },
  thinking: { type: "enabled", budget_tokens: 1 },
  metadata: { user_id: "u" },
  stop_sequences: ["a"],
  max_tokens: 1,
};

test.each([
  ["/v1/responses", RESPONSE],
  ["/v1/messages", MESSAGE],
  ["/v1/chat/completions", CHAT],
  ["/v1/chat/completions", { messages: CHAT.messages, stop: "a", tool_choice: "none", ...STREAMED }],
  ["/v1/completions", { ...SHARED, prompt: ["Hi", [5, 6]], echo: true, best_of: 1, suffix: "", ...STREAMED }],
])("a damaged body for %s is answered, or refused in a few words (%#)", async (path, body) => {
  const { call } = await open(model);
  expect((await call(path, body)).status).toBe(200);
  const [statuses, unclear] = [new Set<number>(), [] as string[]];
  for (const { text, label } of someMutations(body, 400)) {
    const answer = await call(path, text);
    statuses.add(answer.status);
    const isClear = answer.status === 200 ? !answer.text.includes('"error":{') : answer.message.length < 1000;
    if (answer.status >= 500 || !isClear) unclear.push(`${label}: ${answer.text.slice(0, 200)}`);
  }
  expect(unclear).toEqual([]);
  expect([...statuses]).toEqual(expect.arrayContaining([200, 400]));
});

/** The keys under these are the client's own to choose. */
const FREE = /\/(parameters|input_schema|input_examples|arguments|chat_template_kwargs|content\/\d\/input)\//;

test.each([
  ["/v1/responses", RESPONSE],
  ["/v1/messages", MESSAGE],
  ["/v1/chat/completions", CHAT],
])("a misspelt key for %s is refused, or changes nothing that the model gets", async (route, body) => {
  const { call } = await open(model);
  async function jobOf(value) {
    if ((await call(route, value)).status === 400) return undefined;
    const [{ prompt, maxTokens, sampling, cacheScope }] = run.mock.lastCall;
    return JSON.stringify([prompt, maxTokens, { ...sampling, seed: 0 }, cacheScope]);
  }
  const whole = await jobOf(body);
  const ignored = [];
  for (const { value, path } of misspellings(body))
    if (!FREE.test(path) && ((await jobOf(value)) ?? whole) !== whole) ignored.push(path);
  expect([typeof whole, ignored]).toEqual(["string", []]);
});
