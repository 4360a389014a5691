import { describe, expect, test } from "vitest";
import { CALL, namesOf, PARAMETERS, scriptedServer } from "./scriptedServer.ts";
import { user } from "./servers.ts";

const PATH = "/v1/responses";
const TOOL = { type: "function", name: "f", parameters: PARAMETERS };
const PLAIN = "Hm.\n</think>\n\nYes.<|im_end|>";
const CALLING = `Hm.\n</think>\n\nWait.\n${CALL}\n${CALL}<|im_end|>`;
const withoutIds = (items) => items.map(({ id, call_id, ...rest }) => rest);

test.each([1, 7, 1000])("events spell the whole response, at %i tokens a pass", async (perPass) => {
  const { ask } = await scriptedServer(CALLING, { perPass });
  const { json } = await ask(PATH, { input: "Hi", tools: [TOOL] });
  const call = { type: "function_call", status: "completed", name: "f", arguments: '{"n":12345678901234567891}' };
  expect(json.output).toMatchObject([{ content: [{ text: "Hm." }] }, { content: [{ text: "Wait." }] }, call, call]);
  const { events } = await ask(PATH, { input: "Hi", tools: [TOOL], stream: true });
  const { output, usage } = events.at(-1).response;
  expect([withoutIds(output), usage]).toEqual([withoutIds(json.output), json.usage]);
  expect(events.map((it) => [it.type, it.sequence_number])).toEqual(events.map((it, i) => [it.event, i]));
  expect(events.filter((it) => it.type === "response.output_item.done").map((it) => it.item)).toEqual(output);
  const spelt = output.map(({ id }) => events.map((it) => (it.item_id === id && it.delta) || "").join(""));
  expect(spelt).toEqual(output.map((it) => it.arguments ?? it.content[0].text));
  const item = (...inner) => ["output_item.added", ...inner, "output_item.done"];
  const part = (name) => item("content_part.added", `${name}.delta`, `${name}.done`, "content_part.done");
  const called = item("function_call_arguments.delta", "function_call_arguments.done");
  const names = ["created", "in_progress", ...part("reasoning_text"), ...part("output_text"), ...called, ...called];
  expect(namesOf(events)).toEqual([...names, "completed"].map((it) => `response.${it}`));
});

test("a call that is cut off is incomplete, and a failure ends the stream with both of its events", async () => {
  const { ask, client } = await scriptedServer(CALLING.slice(0, CALLING.indexOf("91")));
  const request = { input: "Hi", tools: [TOOL], stream: true };
  const failed = (await ask(PATH, request)).events;
  expect(namesOf(failed).slice(-2)).toEqual(["response.failed", "error"]);
  await expect(Array.fromAsync(await client.responses.create(request))).rejects.toThrow("the server failed");
  const { events } = await ask(PATH, { ...request, max_output_tokens: 30 });
  expect(events.at(-1).type).toBe("response.incomplete");
  expect(events.at(-1).response.output.find((it) => it.name === "f").status).toBe("incomplete");
  // What a broken stream has given can still be named.
  const named = { input: [...user("Hi"), { id: failed.at(-2).response.output[1].id }], max_output_tokens: 1 };
  expect(await ask(PATH, named)).toMatchObject({ status: 200 });
});

test("every way of giving a history makes the prompt of the same chat", async () => {
  const { ask, prompts } = await scriptedServer(CALLING);
  const tools = [TOOL];
  const first = { input: "Hi", instructions: "Not kept.", tools, include: ["reasoning.encrypted_content"] };
  const { id, output } = (await ask(PATH, first)).json;
  const [reasoning, ...rest] = output;
  const results = output.slice(2).map(({ call_id }, i) => ({ type: "function_call_output", call_id, output: `${i}` }));
  const histories = [
    output,
    output.map((it) => ({ type: "item_reference", id: it.id })),
    [{ type: "reasoning", id: reasoning.id, summary: [] }, ...rest],
    [{ type: "reasoning", encrypted_content: reasoning.encrypted_content, summary: [] }, ...rest],
    [{ type: "reasoning", summary: [{ type: "summary_text", text: "Hm." }] }, ...rest],
  ];
  for (const it of histories) await ask(PATH, { tools, input: [...user("Hi"), ...it, ...results] });
  await ask(PATH, { tools, previous_response_id: id, input: results });
  const tool_calls = output.slice(2).map((it) => ({ function: { name: it.name, arguments: it.arguments } }));
  await ask("/v1/chat/completions", {
    tools: [{ type: "function", function: { name: "f" } }],
    messages: [
      ...user("Hi"),
      { role: "assistant", content: "Wait.", reasoning_content: "Hm.", tool_calls },
      ...["0", "1"].map((content) => ({ role: "tool", content })),
    ],
  });
  expect(prompts[0]).toContain("Not kept.");
  expect(prompts.at(-1)).toContain("12345678901234567891");
  expect(prompts.slice(1)).toEqual(Array(7).fill(prompts.at(-1)));
});

describe("a stored response", () => {
  /** The statuses of each way to reach it. */
  async function reach({ ask }, { id, output }, headers = {}) {
    const answers = [
      await ask(`${PATH}/${id}`, undefined, headers),
      await ask(PATH, { input: "Hi", previous_response_id: id, store: false }, headers),
      await ask(PATH, { input: [...user("Hi"), { id: output[1].id }], store: false }, headers),
    ];
    return answers.map(({ status }) => status);
  }
  const FOUND = [200, 200, 200];
  const GONE = [404, 400, 404];

  test("is its own key's alone, until that deletes it", async () => {
    const served = await scriptedServer(PLAIN, { apiKey: ["one", "two"] });
    const [one, two] = ["one", "two"].map((it) => ({ "x-api-key": it }));
    const { json } = await served.ask(PATH, { input: "Hi" }, one);
    const deleting = await fetch(`${served.server.url}${PATH}/${json.id}`, { method: "DELETE", headers: two });
    expect([deleting.status, await reach(served, json, two), await reach(served, json, one)]).toEqual([
      404,
      GONE,
      FOUND,
    ]);
    expect((await served.ask(`${PATH}/${json.id}`, undefined, one)).json).toEqual(json);
    await served.client.responses.delete(json.id);
    expect(await reach(served, json, one)).toEqual(GONE);
  });

  test.each([false, true])("is not kept with store: false (streamed: %s)", async (stream) => {
    const served = await scriptedServer(PLAIN);
    const { json, events } = await served.ask(PATH, { input: "Hi", store: false, stream });
    expect(await reach(served, json ?? events.at(-1).response)).toEqual(GONE);
  });

  test("is forgotten past its key's budget, unless it is in use", async () => {
    const served = await scriptedServer(PLAIN, { apiKey: ["one", "two"], maxStoredBytes: 100_000 });
    const [one, two] = ["one", "two"].map((it) => ({ "x-api-key": it }));
    const create = async (headers) => (await served.ask(PATH, { input: "Hi ".repeat(200) }, headers)).json;
    const [others, idle, used] = [await create(two), await create(one), await create(one)];
    for (let i = 0; i < 30; i++) {
      await create(one);
      expect(await reach(served, used, one)).toEqual(FOUND);
    }
    expect([await reach(served, idle, one), await reach(served, others, two)]).toEqual([GONE, FOUND]);
  });

  test("counts towards the size of a body that names it", async () => {
    const { ask } = await scriptedServer(PLAIN, { maxBodyBytes: 4096 });
    const { output } = (await ask(PATH, { input: "Hi" })).json;
    const input = [...user("Hi"), ...Array(40).fill({ id: output[1].id })];
    expect(await ask(PATH, { input })).toMatchObject({
      status: 413,
      message: expect.stringContaining("that it names"),
    });
  });
});

test("settings reach the model, and labels divide the cache as they do for a chat", async () => {
  const { ask, jobs, prompts } = await scriptedServer(PLAIN);
  const tools = [TOOL, { ...TOOL, name: "g" }];
  const tool_choice = { type: "allowed_tools", mode: "auto", tools: [{ type: "function", name: "g" }] };
  const settings = { temperature: 0.5, top_p: 0.9, max_output_tokens: 3, reasoning: { effort: "none" } };
  await ask(PATH, { input: "Hi", ...settings, tools, tool_choice, user: "a" });
  expect(jobs[0]).toMatchObject({ maxTokens: 3, sampling: { temperature: 0.5, topP: 0.9 } });
  expect(prompts[0]).toMatch(/Tools: g<.*<\/think>\n\n$/s);
  await ask("/v1/chat/completions", { messages: user("Hi"), user: "a" });
  await ask(PATH, { input: "Hi", user: "b" });
  expect(jobs.map((it) => it.cacheScope === jobs[0].cacheScope)).toEqual([true, true, false]);
});

test.each([
  [{ tools: [TOOL, { type: "web_search" }] }, "tools[1].type", '"web_search": only function tools'],
  [{ tool_choice: { type: "file_search" } }, "tool_choice.type", '"file_search"'],
  [{ tools: [TOOL], tool_choice: { type: "function", name: "g" } }, "tool_choice", '"g"'],
  [{ input: [{ type: "web_search_call", id: "a" }] }, "input[0].type", '"web_search_call"'],
  [{ input: user([{ type: "input_file", file_id: "a" }]) }, "input[0].content[0].type", "only text"],
  [{ input: [{ type: "function_call", name: "f" }] }, "input[0].arguments", "is missing"],
  [{ input: [{ role: "assistant", content: "", tool_calls: [{}] }] }, "input[0].tool_calls", "a function_call item"],
  [{ input: [{ role: "assistant", content: "", reasoning_content: "Hm" }] }, "input[0].reasoning_content", "an item"],
  [{ input: undefined }, "input", "is missing"],
  [{ input: [] }, "input", "input is []"],
  [{ input: "star ".repeat(5000) }, "input", "the context"],
  [{ text: { format: { type: "grammar" } } }, "text.format.type", '"grammar"'],
  [
    { text: { format: { type: "json_schema", schema: { unevaluatedItems: false } } } },
    /^text.format.schema/,
    "unevaluatedItems",
  ],
  [{ background: true }, "background", "while its client waits"],
  [{ conversation: "conv_1" }, "conversation", "previous_response_id"],
  [{ top_logprobs: 2 }, "top_logprobs", "/v1/chat/completions"],
  [{ previous_response_id: "" }, "previous_response_id", "not found"],
  [{ messages: [] }, "messages", "not a field"],
])("body %# is a 400 that names %s", async (change, param, words) => {
  const { ask } = await scriptedServer(PLAIN);
  for (const stream of [false, true]) {
    expect(await ask(PATH, { input: "Hi", stream, ...change })).toMatchObject({
      status: 400,
      param: param.test ? expect.stringMatching(param) : param,
      message: expect.stringContaining(words),
    });
  }
});
