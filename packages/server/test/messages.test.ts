import { expect, test } from "vitest";
import { real } from "./heldModel.ts";
import { CALL, namesOf, PARAMETERS, scriptedServer } from "./scriptedServer.ts";
import { user } from "./servers.ts";

const PATH = "/v1/messages";
const HI = { messages: user("Hi"), max_tokens: 500 };
const TOOLS = { tools: [{ name: "f", input_schema: PARAMETERS }] };
const THINKING = { thinking: { type: "enabled", budget_tokens: 100 } };
const RESULT = { type: "tool_result", tool_use_id: "a" };
const PICTURE = { type: "image", source: { type: "base64", data: "" } };
const CALLING = `Hm.\n</think>\n\nWait.\n${CALL}<|im_end|>`;

test.each([1, 7, 1000])("events spell the whole message, at %i tokens a pass", async (perPass) => {
  const { ask, jobs } = await scriptedServer(CALLING, { perPass });
  const { json, text } = await ask(PATH, { ...HI, ...TOOLS, ...THINKING });
  expect(json).toMatchObject({
    content: [{ thinking: "Hm." }, { text: "Wait." }, { type: "tool_use", name: "f" }],
    stop_reason: "tool_use",
    usage: { input_tokens: jobs[0].prompt.length - 2, cache_read_input_tokens: 2 },
  });
  expect(text).toContain('"input":{"n":12345678901234567891}');
  const { events } = await ask(PATH, { ...HI, ...TOOLS, ...THINKING, stream: true });
  const block = ["content_block_start", "content_block_delta", "content_block_stop"];
  expect(namesOf(events)).toEqual(["message_start", ...block, ...block, ...block, "message_delta", "message_stop"]);
  const spelt = ["thinking", "text", "partial_json"].map((key, i) =>
    events.map(({ index, delta }) => (index === i && delta?.[key]) || "").join(""),
  );
  expect(spelt).toEqual(["Hm.", "Wait.", '{"n":12345678901234567891}']);
  expect(json).toMatchObject({ ...events.at(-2).delta, usage: events.at(-2).usage });
});

test("a call that breaks off is never offered as one to run", async () => {
  const { ask } = await scriptedServer(
    '<tool_call>\n{"name": "f", "arguments": {"n": 1, oops}}\n</tool_call><|im_end|>',
  );
  expect((await ask(PATH, { ...HI, ...TOOLS })).json).toMatchObject({
    content: [{ type: "text" }],
    stop_reason: "end_turn",
  });
  const malformed = (await ask(PATH, { ...HI, ...TOOLS, stream: true })).events;
  expect(namesOf(malformed)).not.toContain("content_block_stop");
  expect(malformed.at(-1)).toMatchObject({ event: "error", error: { message: expect.stringContaining("malformed") } });
  const max_tokens = real.tokenizer.encode('<tool_call>\n{"name": "f", "arguments": {"n": 1').length;
  const cut = (await ask(PATH, { ...HI, ...TOOLS, stream: true, max_tokens })).events;
  expect(cut.slice(-3)).toMatchObject([{ type: "content_block_stop" }, { delta: { stop_reason: "max_tokens" } }, {}]);
});

test("a history makes the prompt of the same chat, with its digits, its order of keys and hidden thinking", async () => {
  const { ask, prompts } = await scriptedServer(CALLING);
  const omitted = { thinking: { type: "adaptive", display: "omitted" } };
  const [thought] = (await ask(PATH, { ...HI, ...TOOLS, ...omitted })).json.content;
  expect(thought.thinking).toBe("");
  const input = '{"n":12345678901234567891,"2":[1.0,{"b":"\\"","1":null}]}';
  const cache_control = { type: "ephemeral" };
  const turn = [
    thought,
    { type: "text", text: "Wait.", citations: null },
    { type: "tool_use", id: "a", name: "f", input: 0 },
  ];
  const result = { type: "tool_result", tool_use_id: "a", content: [{ type: "text", text: "No." }], is_error: true };
  const body = {
    ...HI,
    ...THINKING,
    system: ["One.", "Two."].map((text) => ({ type: "text", text, cache_control })),
    messages: [...user("Hi"), { role: "assistant", content: turn }, ...user([{ ...result, cache_control }])],
  };
  await ask(PATH, JSON.stringify(body).replace('"input":0', `"input":${input}`));
  const tool_calls = [{ function: { name: "f", arguments: input } }];
  await ask("/v1/chat/completions", {
    messages: [
      { role: "system", content: "One.\n\nTwo." },
      ...user("Hi"),
      { role: "assistant", content: "Wait.", reasoning_content: "Hm.", tool_calls },
      { role: "tool", content: "Error: No." },
    ],
  });
  expect(prompts[1]).toBe(prompts[2]);
  expect(prompts[1]).toMatch(/Hm\..*12345678901234567891.*\[1\.0, /s);
});

test("a result that failed is an error, and a system message may last until the user's next", async () => {
  const { ask, prompts } = await scriptedServer("<|im_end|>");
  const brief = (content) => ({ role: "system", content, clear_at: "next_user_message" });
  const result = { ...RESULT, content: "No.", status: "failed" };
  await ask(PATH, { ...HI, messages: [...user("Hi"), brief("Old."), ...user([result]), brief("New.")] });
  expect(prompts[0].match(/Old|Error: No|New/g)).toEqual(["Error: No", "New"]);
});

test("a history with millions of escapes is refused for its length", async () => {
  const { ask } = await scriptedServer("<|im_end|>");
  const turn = { role: "assistant", content: [{ type: "tool_use", id: "a", name: "f", input: { a: "\\" } }] };
  for (const text of ["\n", "\\", '"']) {
    const { message } = await ask(PATH, { ...HI, messages: [...user(text.repeat(4e6)), turn] });
    expect(message).toMatch(/^prompt is too long/);
  }
});

test("a last message of the assistant is continued, up to a stop sequence", async () => {
  const { ask, prompts } = await scriptedServer(" blue, red<|im_end|>");
  const messages = [...user("Hi"), { role: "assistant", content: "It is" }];
  const { json } = await ask(PATH, { ...HI, messages, stop_sequences: [","] });
  expect(prompts[0]).toMatch(/It is$/);
  expect(json).toMatchObject({ content: [{ text: " blue" }], stop_reason: "stop_sequence", stop_sequence: "," });
});

test("an empty answer has a block, a full context its own reason, and each user a cache scope", async () => {
  const { ask, jobs } = await scriptedServer("<|im_end|>");
  for (const user_id of ["a", "a", "b"])
    expect((await ask(PATH, { ...HI, metadata: { user_id } })).json.content).toMatchObject([{ text: "" }]);
  expect(jobs.map((it) => it.cacheScope === jobs[0].cacheScope)).toEqual([true, true, false]);
  const endless = await scriptedServer(" star".repeat(5000), { perPass: 1000 });
  expect((await endless.ask(PATH, { ...HI, max_tokens: 9000 })).json.stop_reason).toBe("model_context_window_exceeded");
});

test("tokens are counted as the model would read them, also past the context", async () => {
  const { ask, jobs } = await scriptedServer("<|im_end|>");
  const count = async (body) => (await ask(`${PATH}/count_tokens`, body)).json.input_tokens;
  const body = { messages: user("Hi"), system: "Be brief.", ...TOOLS };
  await ask(PATH, { ...HI, ...body });
  expect(await count(body)).toBe(jobs[0].prompt.length);
  const messages = user(" star".repeat(5000));
  expect(await count({ messages })).toBe(real.tokenizer.encodeChat({ messages, thinking: false }).length);
  const endless = await ask(`${PATH}/count_tokens`, { messages: user(" star".repeat(300_000)) });
  expect([endless.message, jobs.length]).toEqual([expect.stringContaining("past the context of 4096"), 1]);
});

test("failures have Anthropic's form, and its header carries the key", async () => {
  const { ask } = await scriptedServer("Yes", { apiKey: "sesame" });
  const key = { "x-api-key": "sesame" };
  const answers = [
    await ask(PATH, HI, { "x-api-key": "other" }),
    await ask(`${PATH}/count_tokens`, "{", key),
    await ask("/v1/complete", HI, { ...key, "anthropic-version": "2023-06-01" }),
    await ask(PATH, HI, key),
  ];
  expect(answers.map(({ status, json }) => [status, json.type, json.error.type])).toEqual([
    [401, "error", "authentication_error"],
    [400, "error", "invalid_request_error"],
    [404, "error", "not_found_error"],
    [500, "error", "api_error"],
  ]);
  const { events } = await ask(PATH, { ...HI, stream: true }, key);
  expect(events.at(-1)).toMatchObject({ event: "error", type: "error", error: { type: "api_error" } });
});

test.each([
  [{ max_tokens: undefined }, "max_tokens is missing"],
  [{ messages: undefined }, "messages is missing"],
  [{ tools: [{ type: "web_search_20250305", name: "web_search" }] }, 'tools[0].type is "web_search_20250305"'],
  [{ ...TOOLS, tool_choice: { type: "tool" } }, "tool_choice is"],
  [{ messages: user([{ type: "document", source: {} }]) }, 'messages[0].content[0].type is "document"'],
  [{ messages: user([{ type: "tool_use", id: "a", name: "f", input: {} }]) }, "messages[0].content[0] is tool_use"],
  [{ messages: [{ role: "assistant", content: "", tool_calls: [{}] }] }, '"tool_calls" is unknown in messages[0]'],
  [{ messages: [{ role: "system", content: "a", output_config: { effort: "low" } }] }, "for the whole request"],
  [{ messages: user([{ ...RESULT, output: "2" }]) }, '"output" is unknown in messages[0].content[0]'],
  [{ messages: user([{ ...RESULT, status: "running" }]) }, "no call stays open"],
  [{ messages: user([{ ...PICTURE, transformations: { oversized_image: "error" } }]) }, "always scaled down"],
  [{ messages: user("star ".repeat(5000)) }, "prompt is too long"],
  [{ stop_sequences: [""] }, "stop_sequences[0] is"],
  [{ context_management: { edits: [{ type: "compact_20260112" }] } }, "never edited"],
  [{ n: 2 }, '"n" is not a field'],
])("body %# is a 400 that says why", async (change, words) => {
  const { ask } = await scriptedServer("<|im_end|>");
  expect(await ask(PATH, { ...HI, ...change })).toMatchObject({ status: 400, message: expect.stringContaining(words) });
});
