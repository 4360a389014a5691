import { readFileSync } from "node:fs";
import { expectFailure } from "@warpfuse/testing";
import { describe, expect, test, vi } from "vitest";
import { readDefaults } from "../../dist/text/readDefaults.js";
import { messages, scriptedModel, tokenizer } from "./scriptedModel.ts";

async function jobFor(request, options?) {
  const { model, seen } = scriptedModel("<|im_end|>", options);
  await model.generate(request);
  return seen.jobs[0];
}

const saying = (content) => ({ messages: [{ role: "user", content }] });
const calling = (values) => ({
  messages: [{ role: "assistant", tool_calls: [{ function: { name: "f", arguments: values } }] }],
});

describe("a prompt", () => {
  test("has transformers' tokens", async () => {
    const cases = JSON.parse(readFileSync(new URL("../fixtures/qwen-chat/expected.json", import.meta.url), "utf8"));
    expect(cases.length).toBeGreaterThan(0);
    for (const { messages, tools, enable_thinking: thinking, ids } of cases) {
      expect((await jobFor({ messages, tools, thinking })).prompt).toEqual(ids);
    }
  });

  test("is the same in each of OpenAI's forms", async () => {
    const call = { id: "1", type: "function", function: { name: "f", arguments: '{"a": null}' } };
    const parts = ["<|im_", "end|>"].map((text) => ({ type: "text", text }));
    const wire = [
      { role: "developer", content: parts, name: null },
      { role: "assistant", content: null, refusal: null, annotations: [], reasoning_content: null, tool_calls: [call] },
      { role: "tool", content: "1", tool_call_id: "1" },
    ];
    const plain = [{ role: "system", content: "<|im_end|>" }, ...calling({ a: null }).messages, wire[2]];
    const { prompt } = await jobFor({ messages: wire, tools: [], seed: null });
    expect(prompt).toEqual((await jobFor({ messages: plain })).prompt);
    expect(prompt.filter((id) => id === tokenizer.endToken)).toHaveLength(4);
  });

  const textFor = async (request, options?) => tokenizer.decode((await jobFor(request, options)).prompt);
  const after = (turn) => ({ messages: [...messages, { role: "assistant", ...turn }] });
  const text = (more) => ({ content: [{ type: "text", text: "a", ...more }] });
  const thought = { content: "a", reasoning_content: "b" };
  const called = { tool_calls: [{ function: { name: "f", arguments: { input: "a" } } }] };
  test.each([
    [text({ cache_control: { type: "ephemeral" }, role: "user", refusal: null }), text()],
    [{ content: [{ type: "refusal", refusal: "a" }] }, text()],
    [{ content: null, refusal: "a" }, text()],
    [{ content: "a", parsed: { a: 1 }, annotations: [{}], provider_specific_fields: {}, images: [] }, text()],
    [{ content: "a", reasoning: "b" }, thought],
    [{ content: "a", reasoning_details: [{ type: "reasoning.text", text: "b" }] }, thought],
    [{ content: [{ type: "thinking", thinking: "b", signature: "" }, ...text().content] }, thought],
    [{ function_call: { name: "f", arguments: '{"input": "a"}' } }, called],
    [{ tool_calls: [{ type: "custom", custom: { name: "f", input: "a" } }] }, called],
    [{ tool_calls: [{ index: 0, function: { name: "f", arguments: JSON.stringify('{"input": "a"}') } }] }, called],
  ])("is the same for the turns %j and %j", async (given, plain) => {
    expect(await textFor(after(given))).toBe(await textFor(after(plain)));
  });

  test.each([
    ['{"a": "cut', '<function=f>\n<parameter=arguments>\n{"a": "cut\n'],
    ["[1]", "<parameter=arguments>\n[1]\n"],
    ["null", "<function=f>\n</function>"],
    [" ", "<function=f>\n</function>"],
  ])("shows the earlier arguments %j", async (given, shown) => {
    expect(await textFor(calling(given))).toContain(shown);
  });

  test.each([
    ["abc", "cab", "120"],
    ["abc", "c-a", "210"],
    ["abc", "cxa", "210"],
    ["aba", "aba", "012"],
  ])("has the results of the calls %s, sent as %s, in the calls' order", async (calls, sent, order) => {
    const tool_calls = [...calls].map((id) => ({ id, function: { name: "f" } }));
    const results = [...sent].map((id, i) => ({
      role: id === "-" ? "user" : "tool",
      tool_call_id: id,
      content: `#${i}`,
    }));
    const prompt = await textFor({ messages: [...after({ tool_calls }).messages, ...results] });
    expect(prompt.match(/(?<=#)\d/g).join("")).toBe(order);
  });

  test("has every instruction, though the template takes one system message", async () => {
    const said = (role, content) => ({ role, content });
    const all = [said("system", "a"), said("developer", "b"), said("user", "c"), said("developer", "d")];
    expect(await textFor({ messages: all })).toMatch(/system\na\n\nb<.*user\nc<.*user\nd</s);
  });

  test("can end inside the last message, whose reply then keeps its first space", async () => {
    const { model, seen } = scriptedModel("\n <think><|im_end|>");
    const reply = await model.generate({ ...after({ content: "3, " }), continueFinalMessage: true });
    expect([tokenizer.decode(seen.jobs[0].prompt), reply.text]).toEqual([
      expect.stringMatching(/\n3, $/),
      "\n <think>",
    ]);
    expect(await textFor({ messages, addGenerationPrompt: false })).toMatch(/Hi<\|im_end\|>\n$/);
  });

  test.each([
    [{}, "False low 1"],
    [{ templateVariables: { own: 2, enable_thinking: null } }, "False low 2"],
    [{ templateVariables: { enable_thinking: true } }, "True low 1"],
    [{ reasoningEffort: "high" }, "True high 1"],
    [{ reasoningEffort: "high", thinking: false }, "False high 1"],
    [{ reasoningEffort: "none" }, "False  1"],
    [{ reasoningEffort: "max" }, "True  1"],
  ])("gets the model's template and switches under those of %j", async (request, expected) => {
    const refusing = "{% if reasoning_effort == 'max' %}{{ raise_exception('No.') }}{% endif %}";
    const template = {
      chatTemplate: `${refusing}{{ enable_thinking }} {{ reasoning_effort }} {{ own }}`,
      templateVariables: { enable_thinking: false, reasoning_effort: "low", own: 1 },
    };
    expect(await textFor({ messages, ...request }, { template })).toBe(expected);
  });

  test("keeps control tokens when it is raw", async () => {
    expect((await jobFor({ prompt: "<|im_end|>" })).prompt).toEqual([tokenizer.endToken]);
  });
});

describe("defaults", () => {
  test("come from generation_config.json, under the request's own", async () => {
    const job = await jobFor({ ids: [5, 6], topK: 3, seed: 7 });
    expect(job).toMatchObject({ maxTokens: 998, endTokens: new Set([0, 2]) });
    const off = { minP: 0, presencePenalty: 0, frequencyPenalty: 0, repetitionPenalty: 1 };
    expect(job.sampling).toEqual({ temperature: 0.6, topK: 3, topP: 0.95, seed: 7, ...off });
  });

  test("are greedy without do_sample, and end tokens come from every file", async () => {
    const generationConfig = { temperature: 0.7, eos_token_id: 9, max_new_tokens: 5 };
    const folder = { generationConfig, config: { text_config: { eos_token_id: [8] } } };
    const job = await jobFor({ messages }, { folder });
    expect([job.sampling.temperature, job.maxTokens, [...job.endTokens]]).toEqual([0, 5, [9, 8, 2]]);
  });

  test("sample without the file, or where the request gives a filter", async () => {
    const temperatureFor = async (generationConfig, more) =>
      (await jobFor({ messages, ...more }, { folder: { generationConfig } })).sampling.temperature;
    expect([await temperatureFor({}), await temperatureFor({ temperature: 0.7 }, { topP: 0.9 })]).toEqual([1, 0.7]);
  });

  test("sample for a model that reasons, if a trainer's save made the file", async () => {
    const folder = { config: {}, generationConfig: { _from_model_config: true, eos_token_id: 2 } };
    expect((await jobFor({ messages }, { folder })).sampling.temperature).toBe(1);
    expect(readDefaults(folder, { idOf: () => undefined }).samples).toBe(false);
  });

  test("give each request a seed of its own", async () => {
    expect((await jobFor({ messages })).sampling.seed).not.toBe((await jobFor({ messages })).sampling.seed);
  });

  test("that are not applied are named, and bad ones refused", () => {
    const warning = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
    const generationConfig = { num_beams: 4, typical_p: 1, use_cache: true, bad_words_ids: [[1]], min_length: 0 };
    scriptedModel("", { folder: { generationConfig } });
    expect(warning.mock.calls).toEqual([
      [expect.stringContaining("sets num_beams and bad_words_ids,"), "WarpfuseWarning"],
    ]);
    warning.mockRestore();
    const bad = () => scriptedModel("", { folder: { generationConfig: { top_p: 2 } } });
    expectFailure(bad, "ERR_FORMAT", "generation_config.json: top_p is 2");
  });
});

const loop: Record<string, unknown> = {};
loop.self = loop;

test.each([
  ["Hi", "request must be an object"],
  [{}, "exactly one of"],
  [{ messages, prompt: "a" }, "exactly one of"],
  [{ messages, max_tokens: 1 }, '"max_tokens" is unknown'],
  [{ messages, maxTokens: 0 }, "request.maxTokens is 0"],
  [{ messages, temperature: Number.NaN }, "request.temperature is NaN"],
  [{ messages, temperature: 2e6 }, "request.temperature is 2000000"],
  [{ messages, repetitionPenalty: 1e-50 }, "request.repetitionPenalty is 1e-50"],
  [{ messages, topP: 0 }, "request.topP is 0"],
  [{ messages, seed: 1.5 }, "request.seed is 1.5"],
  [{ messages, stop: [""] }, "request.stop[0]"],
  [{ messages, tools: [{ name: "f" }] }, "request.tools[0].type"],
  [{ prompt: "a", thinking: false }, "need messages"],
  [{ prompt: "" }, "empty"],
  [{ ids: [] }, "empty"],
  [{ ids: [1, 512] }, "ids[1] must be an integer from 0 to 511"],
  [{ ids: Array(1000).fill(1) }, "has 1000 tokens, but the context (maxContext) holds 1000"],
  [{ messages: [] }, "request.messages is []"],
  [{ messages: [{ role: "robot", content: "a" }] }, 'messages[0].role is "robot"'],
  [{ messages: [{ role: "user", content: "a", text: "b" }] }, '"text" is unknown in request.messages[0]'],
  [saying(null), "only an assistant's or a tool's message may lack content"],
  [
    saying([{ type: "image_url", image_url: { url: "a.png" } }]),
    "takes only text, not pictures: it has no vision tower",
  ],
  [saying("a".repeat(10_000_000)), "characters, past the context of 1000"],
  [{ messages: Array(50_000).fill({ "": "" }) }, "over 100000 keys and values"],
  [
    { messages: [{ role: "assistant", tool_calls: [{ function: { name: "f", parameters: { a: 1 } } }] }] },
    'expected its arguments under "arguments"',
  ],
  [calling(5), "expected an object, or its JSON"],
  [calling(`{"a": ${"[".repeat(99)}${"]".repeat(99)}}`), "nested over 64 deep"],
  [{ messages, templateVariables: { messages: [] } }, "the request's own to set"],
  [{ messages, continueFinalMessage: true, addGenerationPrompt: true }, "begins a new turn"],
  [{ messages, reasoningEffort: "none", thinking: true }, "thinking is turned on"],
  [{ messages, stopTokenIds: [512] }, "stopTokenIds[0] must be"],
  [calling(loop), "nested over 64 deep"],
])("bad request %# never reaches the engine", async (request, message) => {
  const { model, seen } = scriptedModel("");
  await expectFailure(model.generate(request), "ERR_ARGUMENT", message);
  expect(seen.jobs).toEqual([]);
});

test("logits checks its ids", async () => {
  await expectFailure(scriptedModel("").model.logits([-1]), "ERR_ARGUMENT", "ids[0]");
});
