// The official client against qwen-chat.
import { loadModel } from "@warpfuse/llm";
import OpenAI from "openai";
import { afterAll, describe, expect, test, vi } from "vitest";
import { CHATS, open, QWEN_CHAT, user } from "./servers.ts";

const model = await loadModel(QWEN_CHAT, { device: "cpu", maxContext: 512, drafts: 3 });
afterAll(() => model.dispose());
vi.setConfig({ testTimeout: 60_000 });

const ASK = { model: "toy/chat", temperature: 0 };
const [COUNT, REPEAT] = CHATS;
const formatOf = (schema) => ({ type: "json_schema", json_schema: { name: "a", schema } });
const BRIEFLY = { ...ASK, messages: REPEAT.messages, chat_template_kwargs: { enable_thinking: false } };

describe("chat completions", () => {
  test("give the answer, its reasoning and the usage", async () => {
    const { client, lines, metric } = await open(model);
    const nulls = { stop: null, seed: null, n: null, tools: null, logprobs: null, max_tokens: null, stream: null };
    const messages = user([
      { type: "text", text: "Repeat: star bee " },
      { type: "text", text: "café white" },
    ]);
    expect(await client.chat.completions.create({ ...ASK, ...nulls, messages })).toEqual({
      ...{
        id: expect.stringMatching(/^chatcmpl-\w+$/),
        object: "chat.completion",
        created: expect.any(Number),
        model: "toy/chat",
      },
      choices: [
        {
          index: 0,
          logprobs: null,
          finish_reason: "stop",
          message: { role: "assistant", content: "star bee café white", reasoning_content: "Copy it.", refusal: null },
        },
      ],
      usage: {
        prompt_tokens: 18,
        completion_tokens: 15,
        total_tokens: 33,
        prompt_tokens_details: { cached_tokens: 0 },
        completion_tokens_details: { reasoning_tokens: model.tokenizer.encode("Copy it.\n</think>").length },
      },
    });
    const names = [
      "generated_tokens_total",
      "drafts_proposed_total",
      "drafts_accepted_total",
      "time_to_first_token_seconds_count",
      "requests_running",
    ];
    expect(await Promise.all(names.map(metric))).toEqual([15, 3 * REPEAT.steps, 14 - REPEAT.steps, 1, 0]);
    expect(lines).toEqual([
      expect.stringMatching(
        /^\S+Z POST \/v1\/chat\/completions 200 prompt=18 cached=0 generated=15 first=[\d.]+s total=[\d.]+s$/,
      ),
    ]);
  });

  test("stream in chunks that join to the same, with the usage last", async () => {
    const { client } = await open(model);
    const stream = await client.chat.completions.create({
      ...ASK,
      messages: REPEAT.messages,
      stream: true,
      stream_options: { include_usage: true },
    });
    const chunks = await Array.fromAsync(stream);
    const [last, deltas] = [chunks.pop(), chunks.map(({ choices }) => choices[0].delta)];
    const joined = (key) => deltas.map((it) => it[key] ?? "").join("");
    expect(["role", "reasoning_content", "content"].map(joined)).toEqual([
      "assistant",
      "Copy it.",
      "star bee café white",
    ]);
    expect(chunks.map(({ choices }) => choices[0].finish_reason)).toEqual([
      ...Array(REPEAT.steps + 2).fill(null),
      "stop",
    ]);
    expect(new Set(chunks.map(({ id, object, usage }) => `${id} ${object} ${usage}`))).toEqual(
      new Set([`${last.id} chat.completion.chunk null`]),
    );
    expect(last).toMatchObject({ choices: [], usage: { total_tokens: 33 } });
  });

  test.each([false, true])(
    "carry a tool's round trip, and the second turn is cached (streamed: %s)",
    async (isStreamed) => {
      const { client } = await open(model);
      const { tools, messages } = structuredClone(CHATS[11]);
      const ask = (more) =>
        isStreamed
          ? client.chat.completions
              .stream({ ...ASK, tools, messages, stream_options: { include_usage: true }, ...more })
              .finalChatCompletion()
          : client.chat.completions.create({ ...ASK, tools, messages, ...more });
      const [{ message, finish_reason }] = (await ask({ tool_choice: "auto", parallel_tool_calls: false })).choices;
      expect([finish_reason, message.content || null, message.tool_calls.length]).toEqual(["tool_calls", null, 1]);
      const [{ id, function: called }] = message.tool_calls;
      expect([called.name, JSON.parse(called.arguments)]).toEqual(["weather", { city: "Tokyo", days: 7 }]);
      messages.push(
        { ...message, reasoning_content: "Use the tool." },
        { role: "tool", tool_call_id: id, content: "21" },
      );
      const { choices, usage } = await ask();
      expect(choices[0].message.content).toBe("21 degrees in Tokyo.");
      expect(usage.prompt_tokens_details.cached_tokens).toBeGreaterThanOrEqual(64);
      const [unable] = (await ask({ messages: messages.slice(0, 1), tool_choice: "none", max_tokens: 20 })).choices;
      expect(unable.message.tool_calls).toBeUndefined();
    },
  );

  test("show the model the digits and the order of keys that the client wrote", async () => {
    const [{ call }, spy] = [await open(model), vi.spyOn(model.tokenizer, "encodeChat")];
    const exact = '{"b": 1.0, "2": 1234567890123456789}';
    const tools = `[{"type": "function", "function": {"name": "f", "parameters": ${exact}}}]`;
    const turn = `{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": ${exact}}}]}`;
    await call("/v1/chat/completions", `{"max_tokens": 1, "tools": ${tools}, "messages": [${turn}]}`);
    const [chat] = spy.mock.calls[0];
    spy.mockRestore();
    const template =
      "{# tool_calls #}{{ tools[0].function.parameters }} {{ messages[0].tool_calls[0].function.arguments }}";
    const printed = exact.replaceAll('"', "'");
    expect(model.tokenizer.decode(model.tokenizer.encodeChat({ ...chat, template }))).toBe(`${printed} ${printed}`);
  });

  test("obey response_format", async () => {
    const { client } = await open(model);
    const textOf = async (response_format, more) =>
      (await client.chat.completions.create({ ...BRIEFLY, response_format, ...more })).choices[0].message.content;
    expect(await textOf(formatOf({ const: "a" }))).toBe('"a"');
    const logit_bias = { [model.tokenizer.idOf("}")]: 100 };
    expect(await textOf({ type: "json_object" }, { logit_bias })).toBe("{}");
  });

  test("force a call to a tool that is allowed, and stream it in pieces", async () => {
    const { client } = await open(model);
    const { tools, messages } = CHATS[11];
    const tool_choice = { type: "allowed_tools", allowed_tools: { mode: "required", tools: [tools[0]] } };
    const request = { ...ASK, messages, tools: [{ type: "function", function: { name: "f" } }, ...tools], tool_choice };
    const chunks = await Array.fromAsync(await client.chat.completions.create({ ...request, stream: true }));
    const calls = chunks.flatMap(({ choices }) => choices[0].delta.tool_calls ?? []);
    expect(calls.map((it) => it.function.arguments).join("")).toBe('{"city":"Tokyo","days":7}');
    expect([calls.length > 2, calls.filter((it) => it.id || it.function.name).length]).toEqual([true, 1]);
  });

  test("do not end before min_tokens, and take hints", async () => {
    const { client } = await open(model);
    const hints = { verbosity: "low", prompt_cache_retention: "24h", reasoning_effort: "high", store: true };
    const { choices, usage } = await client.chat.completions.create({
      ...BRIEFLY,
      ...hints,
      stop: "bee",
      min_tokens: 12,
      max_tokens: 12,
    });
    expect([choices[0].message.content, usage.completion_tokens]).toEqual([expect.stringMatching(/^star bee/), 12]);
  });

  test("are the same with fields that ask for nothing", async () => {
    const { call } = await open(model);
    const answerTo = async (more) =>
      JSON.parse((await call("/v1/chat/completions", { ...BRIEFLY, ...more })).text).choices[0].message;
    const defaults = { skip_special_tokens: true, include_stop_str_in_output: false, priority: 0, echo: false };
    const hints = { stream_options: { include_usage: true, include_obfuscation: true }, metadata: { turn: 1 } };
    expect(await answerTo({ ...defaults, ...hints })).toEqual(await answerTo({}));
  });

  test("end at a stop string, or at max_completion_tokens", async () => {
    const { client } = await open(model);
    const ask = async (more) => (await client.chat.completions.create({ ...BRIEFLY, ...more })).choices[0];
    expect(await ask({ stop: [" caf"] })).toMatchObject({
      message: { content: "star bee", reasoning_content: null },
      finish_reason: "stop",
    });
    expect(await ask({ max_completion_tokens: model.tokenizer.encode("star bee").length })).toMatchObject({
      message: { content: "star bee" },
      finish_reason: "length",
    });
  });

  test("give n different choices, which a seed repeats", async () => {
    const { client } = await open(model);
    const request = {
      ...ASK,
      messages: user("Hello there"),
      temperature: 2,
      top_k: -1,
      top_p: 1,
      frequency_penalty: 2,
      repetition_penalty: 9,
      max_tokens: 12,
      ignore_eos: true,
      n: 3,
      seed: -5,
    };
    const [whole, streamed] = [
      await client.chat.completions.create(request),
      await client.chat.completions.create({ ...request, stream: true }),
    ];
    const texts = ["", "", ""];
    for await (const {
      choices: [{ index, delta }],
    } of streamed)
      texts[index] += (delta.reasoning_content ?? "") + (delta.content ?? "");
    expect(whole.choices.map(({ message }) => (message.reasoning_content ?? "") + message.content)).toEqual(texts);
    expect(new Set(texts).size).toBeGreaterThan(1);
    expect(whole.usage).toMatchObject({
      prompt_tokens: model.tokenizer.encodeChat({ messages: request.messages }).length,
      completion_tokens: 36,
    });
  });

  test("give log probabilities whose bytes spell the answer", async () => {
    const { client } = await open(model);
    const request = { ...BRIEFLY, logprobs: true, top_logprobs: 2 };
    const [whole] = (await client.chat.completions.create(request)).choices;
    const chunks = await Array.fromAsync(await client.chat.completions.create({ ...request, stream: true }));
    const { content } = whole.logprobs;
    expect(chunks.flatMap(({ choices }) => choices[0].logprobs?.content ?? [])).toEqual(content);
    expect(Buffer.from(content.flatMap(({ bytes }) => bytes)).toString()).toBe("star bee café white");
    for (const {
      top_logprobs: [best, second],
      ...own
    } of content) {
      expect([own, own.logprob > -0.1, second.logprob < -2]).toEqual([best, true, true]);
    }
  });

  test("pass every setting on to the model", async () => {
    const [{ client }, spy] = [await open(model), vi.spyOn(model, "streamSeveral")];
    const messages = [{ role: "developer", content: "Be brief." }, ...REPEAT.messages];
    const settings = {
      temperature: 0.5,
      top_p: 0.9,
      top_k: 7,
      min_p: 0.1,
      presence_penalty: 0.2,
      frequency_penalty: 0.3,
      repetition_penalty: 1.1,
    };
    await client.chat.completions.create({
      ...ASK,
      ...settings,
      messages,
      seed: 4,
      stop: "x",
      ignore_eos: true,
      stop_token_ids: [9],
      max_tokens: 1,
      reasoning_effort: "none",
      user: "me",
    });
    expect(spy.mock.lastCall[0]).toEqual({
      ...{
        temperature: 0.5,
        topP: 0.9,
        topK: 7,
        minP: 0.1,
        presencePenalty: 0.2,
        frequencyPenalty: 0.3,
        repetitionPenalty: 1.1,
      },
      ...{
        messages,
        seed: 4,
        stop: "x",
        ignoreEos: true,
        stopTokenIds: [9],
        maxTokens: 1,
        reasoningEffort: "none",
        cacheScope: expect.any(String),
        client: "127.0.0.1",
        signal: expect.any(AbortSignal),
      },
    });
    spy.mockRestore();
  });
});

describe("completions", () => {
  const prompt = model.tokenizer.decode(REPEAT.ids);

  test("leave the markup in, and take several prompts as text or as ids", async () => {
    const { client } = await open(model);
    const texts = async (more) =>
      (await client.completions.create({ ...ASK, ...more })).choices.map(({ text }) => text);
    const [repeated, counted] = [
      "Copy it.\n</think>\n\nstar bee café white",
      model.tokenizer.decode(COUNT.greedy.slice(0, 16)),
    ];
    expect(await texts({ prompt })).toEqual([repeated]);
    expect(await texts({ prompt: [COUNT.ids, REPEAT.ids], n: 2 })).toEqual([counted, counted, repeated, repeated]);
    expect(await texts({ prompt: REPEAT.ids, echo: true, max_tokens: 2 })).toEqual([
      prompt + model.tokenizer.decode(REPEAT.greedy.slice(0, 2)),
    ]);
  });

  test.each([0, 1])("score a prompt with echo, and max_tokens %i", async (max_tokens) => {
    const { client } = await open(model);
    const ids = [...REPEAT.ids, ...REPEAT.greedy.slice(0, -1)];
    const request = { ...ASK, prompt: ids, echo: true, logprobs: 1, max_tokens };
    const [{ text, logprobs }] = (await client.completions.create(request)).choices;
    using logits = await model.logits(ids);
    const all = await logits.toArray();
    const scored = [...ids, REPEAT.greedy.at(-1)].slice(1, ids.length + max_tokens);
    expect([text, logprobs.token_logprobs[0], logprobs.top_logprobs[0]]).toEqual([
      model.tokenizer.decode(ids),
      null,
      null,
    ]);
    expect(logprobs.token_logprobs.slice(1)).toEqual(
      scored.map((id, i) => {
        const row = all.slice(i * model.vocabulary, (i + 1) * model.vocabulary);
        return expect.closeTo(row[id] - Math.log(row.reduce((sum, it) => sum + Math.exp(it), 0)), 2);
      }),
    );
    const [first] = await Array.fromAsync(await client.completions.create({ ...request, stream: true }));
    expect(first.choices[0].logprobs).toEqual(logprobs);
  });

  test("obey a schema from the first token, though the prompt opens the reasoning", async () => {
    const { client } = await open(model);
    const response_format = { type: "json_schema", json_schema: { schema: { enum: ["star", "bee"] } } };
    const [{ text }] = (await client.completions.create({ ...ASK, prompt, max_tokens: 60, response_format })).choices;
    expect(["star", "bee"]).toContain(JSON.parse(text));
  });

  test("refuse a stream with a 400 when only its last prompt is bad", async () => {
    const { call } = await open(model);
    const prompt = [...Array(8).fill("Hi"), [448]];
    const answer = await call("/v1/completions", { prompt, max_tokens: 1, stream: true });
    expect(answer).toMatchObject({ status: 400, param: "prompt", message: expect.stringContaining("but is 448") });
  });

  test("stream, with log probabilities in their older form", async () => {
    const { client } = await open(model);
    const request = { ...ASK, prompt, logprobs: 2 };
    const [{ text, logprobs }] = (await client.completions.create(request)).choices;
    const chunks = (await Array.fromAsync(await client.completions.create({ ...request, stream: true }))).map(
      (it) => it.choices[0],
    );
    expect([chunks.map((it) => it.text).join(""), chunks.at(-1).finish_reason]).toEqual([text, "stop"]);
    for (const key in logprobs) expect(chunks.flatMap((it) => it.logprobs?.[key] ?? [])).toEqual(logprobs[key]);
    expect(text.slice(logprobs.text_offset.at(-1))).toBe(logprobs.tokens.at(-1));
    expect(logprobs.top_logprobs.map((it, t) => it[logprobs.tokens[t]])).toEqual(logprobs.token_logprobs);
  });
});

test("the model is listed, and no other is served", async () => {
  const { client } = await open(model);
  const { data } = await client.models.list();
  expect(data).toEqual([await client.models.retrieve("toy/chat")]);
  expect(data[0]).toMatchObject({ id: "toy/chat", object: "model", max_model_len: 512 });
  const failure = await client.chat.completions.create({ ...BRIEFLY, model: "gpt" }).catch((it) => it);
  expect([failure instanceof OpenAI.NotFoundError, failure.code]).toEqual([true, "model_not_found"]);
});

const TOOL = { type: "function", function: { name: "f" } };

test.each([
  [{ messages: user([{ type: "input_audio" }]) }, "messages[0].content[0].type", "only text"],
  [{ response_format: { type: "yaml" } }, "response_format.type", "json_schema"],
  [{ response_format: formatOf({ type: "array", uniqueItems: true }) }, "response_format", "uniqueItems"],
  [{ tool_choice: "required" }, "tool_choice", "there are no tools"],
  [{ tools: [TOOL], tool_choice: { ...TOOL, function: { name: "g" } } }, "tool_choice", "not among the tools"],
  [{ logit_bias: { 9999: 1 } }, "logit_bias", "the last is 447"],
  [{ logit_bias: { 5: 101 } }, "logit_bias.5", "100"],
  [{ min_tokens: 5, max_tokens: 4 }, "min_tokens", "above the most"],
  [{ chat_template_kwargs: { messages: [] } }, "chat_template_kwargs", "own to set"],
  [{ reasoning_effort: "great" }, "reasoning_effort", "expected one of"],
  [{ chat_template_kwargs: { enable_thinking: "no" } }, "chat_template_kwargs.enable_thinking", "expected boolean"],
  [{ maxTokens: 5 }, "maxTokens", "not a field"],
  [{ max_tokens: 5, max_completion_tokens: 6 }, "max_tokens", "differs"],
  [{ temperature: "hot" }, "temperature", 'is "hot": expected number'],
  [{ repetition_penalty: 2e6 }, "repetition_penalty", "1000000"],
  [{ tools: 5, tool_choice: "none" }, "tools", "expected array"],
  [{ top_logprobs: 3 }, "top_logprobs", "needs logprobs"],
  [{ stop: [""] }, "stop[0]", "stop[0] is"],
  [{ skip_special_tokens: false }, "skip_special_tokens", "never written"],
  [{ n: 129 }, "n", "128"],
  [{ messages: undefined }, "messages", "is missing"],
  [{ messages: [] }, "messages", "messages is []"],
  [{ messages: [{ role: "robot", content: "" }] }, "messages[0].role", "robot"],
  [{ messages: user("star ".repeat(600)) }, "messages", "the context (maxContext) holds 512"],
  [{ prompt: "a", suffix: "b" }, "suffix", "before a suffix"],
  [{ prompt: "a", max_tokens: 0 }, "max_tokens", "needs echo"],
  [{ prompt: "a", best_of: 3 }, "best_of", "must equal n"],
  [{ prompt: ["a", [9999]] }, "prompt", "prompt[0] must be"],
  [{ prompt: { a: 1 } }, "prompt", "must be a string"],
])("%j is a 400 that names the field, streamed or not", async (change, param, words) => {
  const { client } = await open(model);
  for (const stream of [false, true]) {
    const asking = change.prompt
      ? client.completions.create({ ...ASK, ...change, stream })
      : client.chat.completions.create({ ...BRIEFLY, ...change, stream });
    const failure = await asking.catch((it) => it);
    expect(failure).toBeInstanceOf(OpenAI.BadRequestError);
    expect(failure).toMatchObject({ param, type: "invalid_request_error", message: expect.stringContaining(words) });
  }
  expect(model.load).toMatchObject({ running: 0, waiting: 0 });
});

test.each([false, true])("a client that leaves cancels its request (streamed: %s)", async (stream) => {
  const [{ client, lines }, leaving] = [await open(model), new AbortController()];
  const asking = client.chat.completions.create(
    { ...BRIEFLY, ignore_eos: true, n: 2, stream },
    { signal: leaving.signal },
  );
  asking.catch(() => {});
  await (stream ? asking : vi.waitUntil(() => model.load.running === 2, 30_000));
  leaving.abort();
  await vi.waitUntil(() => lines.length > 0, 30_000);
  expect([lines[0].split(" ")[3], model.load]).toEqual(["499", { running: 0, waiting: 0, pages: 0, slots: 0 }]);
});
