import { expectFailure } from "@warpfuse/testing";
import { describe, expect, test } from "vitest";
import { MarkupParser } from "../../src/text/MarkupParser.ts";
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
const parameter = ([key, value]) => `<parameter=${key}>\n${value}\n</parameter>\n`;
const call = (values) =>
  `<tool_call>\n<function=f>\n${Object.entries(values).map(parameter).join("")}</function>\n</tool_call>`;
const called = (...all) => all.map((values) => ({ name: "f", arguments: values }));

/** The reply, which must not depend on how tokens fall into passes, and which the deltas must join to. */
async function replyTo(script, request = {}) {
  const replies = [];
  for (const perPass of [1, 2, 3, 1000]) {
    const { model, seen } = scriptedModel(script, { perPass });
    const stream = model.stream({ ...(request.prompt ? {} : { messages }), ...request });
    const joined = { text: "", reasoning: "", ids: [] };
    for await (const delta of stream) for (const key in joined) joined[key] = joined[key].concat(delta[key]);
    const { usage, ...reply } = await stream.reply;
    expect(reply).toMatchObject(joined);
    expect([usage.steps, seen.running]).toEqual([Math.ceil(reply.ids.length / perPass) - 1, 0]);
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
    expect(usage).toEqual({ promptTokens: seen.jobs[0].prompt.length, cachedTokens: 0, completionTokens: 4, steps: 3 });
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
    [{ stop: "q" }, "xq</think>y", { reasoning: "x", text: "", finishReason: "stop" }],
  ])("to %j from %j", async (request, script, expected) => {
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
    [call({ i: "12345678901234567890" }), "", called({ i: "12345678901234567890" })],
    [`<tool_call>\n${JSON.stringify(called(values)[0])}\n</tool_call>`, "", called(values)],
    ['{"name": "f", "parameters": {"i": 1}}', "", called({ i: 1 })],
    [`<tool_call>oops\n${call({})}`, "<tool_call>oops", called({})],
  ])("are read from %j", async (script, text, toolCalls) => {
    const thinking = !script.startsWith("{");
    const reply = await replyTo(`${thinking ? "hm\n</think>\n\n" : ""}${script}${END}`, { tools, thinking });
    expect([reply.text, reply.toolCalls, reply.finishReason]).toEqual([text, toolCalls, "tool_calls"]);

    const parser = new MarkupParser(tools, "start");
    for (const character of script) parser.push(character);
    parser.finish();
    expect([parser.text, parser.toolCalls]).toEqual([text, toolCalls]);
  });

  test.each([
    "a\n<tool_call>\n<function=f>\n<parameter=s>\ncut",
    "a\n<tool_call>\n{bad}\n</tool_call>\nb",
    "<tool_call><function=f>stray</function></tool_call>",
    "<tool_call><function=f><parameter=s>\na\n<parameter=i>\n1\n</parameter></function></tool_call>",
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
