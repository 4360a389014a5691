import { expectFailure } from "@warpfuse/testing";
import { describe, expect, test } from "vitest";
import { call, parsed } from "./markup.ts";
import { messages, scriptedModel, tokenizer } from "./scriptedModel.ts";

const END = "<|im_end|>";
const properties = {
  s: { type: "string" },
  i: { type: "integer" },
  b: { type: "boolean" },
  o: { $ref: "#/$defs/O" },
  n: { anyOf: [{ type: "number" }, { type: "null" }] },
};
const tools = [
  { type: "function", function: { name: "f", parameters: { properties, $defs: { O: { type: "object" } } } } },
];
const called = (...all) => all.map((values) => ({ name: "f", arguments: values }));

/** The reply, which must not depend on how tokens fall into passes, and which the deltas must join to. */
async function replyTo(script, request = {}) {
  const replies = [];
  for (const perPass of [1, 2, 3, 1000]) {
    const { model, seen } = scriptedModel(script, { perPass });
    const stream = model.stream({ ...(request.prompt ? {} : { messages }), ...request });
    const joined = { text: "", reasoning: "", ids: [] };
    const streamed = [];
    for await (const delta of stream) {
      for (const key in joined) joined[key] = joined[key].concat(delta[key]);
      for (const { index, id, name, arguments: json } of delta.toolCalls) {
        if (id) streamed[index] = { id, type: "function", function: { name, arguments: "" } };
        streamed[index].function.arguments += json;
      }
    }
    const { usage, message, ...whole } = await stream.reply;
    expect(whole).toMatchObject(joined);
    expect([usage.steps, seen.running]).toEqual([Math.ceil(whole.ids.length / perPass) - 1, 0]);
    const ids = whole.toolCalls.map((it) => it.id);
    expect(streamed.filter((it) => ids.includes(it.id))).toEqual(message.tool_calls ?? []);
    for (const it of streamed.filter(({ id }) => !ids.includes(id))) {
      expect(() => JSON.parse(it.function.arguments)).toThrow();
    }
    const reply = { ...whole, toolCalls: whole.toolCalls.map(({ id, ...rest }) => rest) };
    replies.push(reply);
  }
  for (const reply of replies) expect(reply).toEqual(replies[0]);
  return replies[0];
}

describe("a reply", () => {
  test("parts reasoning from the answer, and ends with the turn", async () => {
    const script = `a\n\nb\n</think>\n\ncafé 😀\n\n<b>${END}`;
    const ids = tokenizer.encode(script);
    const reply = { ids, reasoning: "a\n\nb", text: "café 😀\n\n<b>", toolCalls: [], finishReason: "stop" };
    expect(await replyTo(`${script}more`)).toEqual(reply);
  });

  test("counts its tokens", async () => {
    const { model, seen } = scriptedModel(`xyz${END}`);
    const { usage } = await model.generate({ messages });
    expect(usage).toEqual({
      promptTokens: seen.jobs[0].prompt.length,
      cachedTokens: 0,
      completionTokens: 4,
      reasoningTokens: 3,
      steps: 3,
      drafts: 0,
    });
  });

  test.each([
    [{ thinking: false }, "x", { reasoning: "", text: "x" }],
    [{ prompt: "Hi" }, "<think>\nx\n</think>\n\ny", { reasoning: "x", text: "y" }],
    [{ prompt: "<think>\nA long beginning of the reasoning" }, "x</think>y", { reasoning: "x", text: "y" }],
    [{ prompt: "Hi" }, "\n x\n", { text: "\n x\n" }],
    [{ prompt: "Hi", maxTokens: 2 }, "xyz", { text: "xy", finishReason: "length" }],
    [{ prompt: "Hi", maxTokens: 2 }, "x😀", { text: "x\uFFFD", finishReason: "length" }],
    [{ prompt: "Hi", maxTokens: 3, ignoreEos: true }, `x${END}y`, { text: "xy", finishReason: "length" }],
    [
      { prompt: "Hi", stop: ["zq", "xyw"] },
      "xyzzqx",
      { text: "xyz", ids: tokenizer.encode("xyzzq"), finishReason: "stop" },
    ],
    [{ prompt: "Hi", stop: "zq" }, "xz", { text: "xz" }],
    [{ prompt: "Hi", stop: "<|im_start|>" }, "x<|im_start|>y", { text: "x" }],
    [{ stop: "q" }, "xq</think>yqz", { reasoning: "xq", text: "y", finishReason: "stop", stopString: "q" }],
    [{ stop: "\n\n" }, "a\n\nb\n</think>\n\nc\n\nd", { reasoning: "a\n\nb", text: "c" }],
    [{ stop: "</think>" }, "x</think>y", { reasoning: "x", text: "", finishReason: "stop" }],
    [{ stop: "q", markup: false }, "xq</think>y", { text: "x" }],
    [{ stop: "q", tools }, `</think>${call({ s: "q" })}`, { toolCalls: called({ s: "q" }) }],
    [
      { stop: "</tool_call>", tools },
      `</think>${call({ i: 1 })}${call({})}`,
      { text: "", toolCalls: called({ i: 1 }) },
    ],
    [{ stop: "q", tools }, `</think>q${call({})}`, { text: "", toolCalls: [], finishReason: "stop" }],
    [
      { parallelToolCalls: false, tools },
      `</think>${call({ i: 1 })}\n${call({})}`,
      { text: "", toolCalls: called({ i: 1 }) },
    ],
    [{ prompt: "Hi", stopTokenIds: tokenizer.encode("z") }, "xzq", { text: "x", finishReason: "stop" }],
    [{}, `</think>a\n${call({})}`, { text: `a\n${call({})}`, toolCalls: [] }],
    [{ tools, toolChoice: "none" }, `<tool_call></think>${call({})}`, { text: call({}), toolCalls: [] }],
  ])("%#: to a request from a script", async (request, script, expected) => {
    expect(await replyTo(script + END, request)).toMatchObject(expected);
  });
});

describe("tool calls", () => {
  const values = { s: "12", i: 12, b: true, o: { a: [1] }, n: null };
  const odd = { s: "\n a</parameter>b\n", i: "many", unknown: "1" };
  test.each([
    [call({ s: 12, i: 12, b: "True", o: '{"a": [1]}', n: "None" }), "", called(values)],
    [`Sure.\n\n${call({ n: 2 })}\n${call({})}\n`, "Sure.", called({ n: 2 }, {})],
    [call(odd), "", called(odd)],
    [call({ i: "12345678901234567890" }), "", called({ i: 12345678901234567890n })],
    [`<tool_call>\n${JSON.stringify(called(values)[0])}\n</tool_call>`, "", called(values)],
    ['{"name": "f", "parameters": {"i": 1}}', "", called({ i: 1 })],
    [`<tool_call>oops\n${call({})}`, "<tool_call>oops", called({})],
  ])("are read from script %#", async (script, text, toolCalls) => {
    const thinking = !script.startsWith("{");
    const reply = await replyTo(`${thinking ? "hm\n</think>\n\n" : ""}${script}${END}`, { tools, thinking });
    expect([reply.text, reply.toolCalls, reply.finishReason]).toEqual([text, toolCalls, "tool_calls"]);
    expect(parsed([...script], { parameters: tools[0].function.parameters })).toMatchObject({ text, toolCalls });
  });

  test.each([
    "a\n<tool_call>\n<function=f>\n<parameter=s>\ncut",
    "a\n<tool_call>\n{bad}\n</tool_call>\nb",
    "<tool_call><function=f>stray</function></tool_call>",
    '<tool_call>{"name": "f", "arguments": {"s": "a"}, "other": 1}</tool_call>',
    '{"name": "Ada"}',
    "a <tool_c",
  ])("leave %j as text", async (text) => {
    expect(await replyTo(text + END, { tools, thinking: false })).toMatchObject({
      text,
      toolCalls: [],
      finishReason: "stop",
    });
  });
});

test("reasoning tokens are counted up to the tag that ends them", async () => {
  const reasoning = "Hm, <tool_call> no.\n</think>";
  const { model } = scriptedModel(`${reasoning}\n\nYes.${END}`, { perPass: 3 });
  expect((await model.generate({ messages, tools })).usage.reasoningTokens).toBe(tokenizer.encode(reasoning).length);
  expect((await model.generate({ messages, thinking: false })).usage.reasoningTokens).toBe(0);
});

test("a reply's message goes back into the prompt as it was written", async () => {
  const script = `Hm.\n</think>\n\n${call({ s: "a", 2: "b", i: "1234567890123456789", n: "1.0" }).replace("=2", "=z").replace("=s", "=1")}${END}`;
  const { model, seen } = scriptedModel(script);
  const { message, toolCalls } = await model.generate({ messages, tools });
  expect(message).toMatchObject({ role: "assistant", content: null, reasoning_content: "Hm." });
  expect(message.tool_calls[0].function.arguments).toBe('{"z":"b","1":"a","i":1234567890123456789,"n":1.0}');
  await model.generate({ messages: [...messages, message, { role: "tool", content: "" }], tools });
  expect(tokenizer.decode(seen.jobs[1].prompt)).toContain(script);
  await model.generate({ messages: [...messages, { role: "assistant", tool_calls: [{ function: toolCalls[0] }] }] });
  expect(tokenizer.decode(seen.jobs[2].prompt)).toContain("\n1234567890123456789\n");
});

test.each([call({ s: "one two three" }), '<tool_call>{"name": "f", "arguments": {"s": "one two three"}}</tool_call>'])(
  "a call is streamed while its value is written: %j",
  async (script) => {
    const stream = scriptedModel(script + END).model.stream({ messages, tools, thinking: false });
    const parts = (await Array.fromAsync(stream)).flatMap((it) => it.toolCalls);
    expect(parts[0].name).toBe("f");
    expect(
      parts.map((_, i) =>
        parts
          .slice(0, i)
          .map((it) => it.arguments)
          .join(""),
      ),
    ).toContain('{"s":"one two');
  },
);

describe("a stream's reply", () => {
  test("settles without a loop, and a later loop misses nothing", async () => {
    const stream = scriptedModel(`xyz${END}`).model.stream({ prompt: "Hi" });
    expect((await stream.reply).text).toBe("xyz");
    expect((await Array.fromAsync(stream)).map((it) => it.text).join("")).toBe("xyz");
  });

  test("settles after a reader that stopped without leaving", async () => {
    const stream = scriptedModel(`xyz${END}`).model.stream({ prompt: "Hi" });
    await stream.next();
    expect((await stream.reply).text).toBe("xyz");
  });

  test("is rejected for a bad request, or a stream that was closed unread", async () => {
    const { model, seen } = scriptedModel("x");
    await expectFailure(model.stream({ prompt: "" }).reply, "ERR_ARGUMENT", "empty");
    const stream = model.stream({ prompt: "Hi" });
    await stream.return();
    await expect(stream.reply).rejects.toMatchObject({ name: "AbortError" });
    expect(seen.jobs).toEqual([]);
  });
});

describe("a request ends", () => {
  test("when its loop is left", async () => {
    const { model, seen } = scriptedModel("xyz");
    const stream = model.stream({ messages });
    for await (const _ of stream) break;
    await expect(stream.reply).rejects.toMatchObject({ name: "AbortError" });
    expect(seen.jobs[0].signal.aborted).toBe(true);
  });

  test("at its signal, with the signal's reason", async () => {
    const { model, seen } = scriptedModel("xyz");
    const controller = new AbortController();
    const stream = model.stream({ messages, signal: controller.signal });
    await stream.next();
    controller.abort(new Error("enough"));
    await expect(stream.next()).rejects.toThrow("enough");
    await expect(model.generate({ messages, signal: controller.signal })).rejects.toThrow("enough");
    expect([seen.running, seen.jobs.length]).toEqual([0, 1]);
  });

  test("at once on a disposed model", async () => {
    const { model, seen } = scriptedModel("x");
    model.dispose();
    model[Symbol.dispose]();
    await expectFailure(model.generate({ messages }), "ERR_DISPOSED", "disposed");
    await expectFailure(model.logits([1]), "ERR_DISPOSED", "disposed");
    expect(seen.disposals).toBe(1);
  });
});

test("one pass may hold reasoning, its end, text and a tool call", async () => {
  const reply = await replyTo(`a\n</think>\n\nb\n\n${call({ i: 1 })}<|im_end|>`, { tools });
  expect(reply).toMatchObject({ reasoning: "a", text: "b", toolCalls: called({ i: 1 }) });
});
