import { expectFailure } from "@warpfuse/testing";
import { describe, expect, test } from "vitest";
import { isSet } from "../testing/Speaker.ts";
import { after, CONTROL, compiler, expectReplies, PADDING, STOP, speaker } from "./small.ts";

const tool = (name, properties, more = {}) => ({
  name,
  strict: true,
  parameters: { type: "object", properties, ...more },
});
const tools = [tool("add", { n: { type: "integer" } }, { required: ["n"] }), { name: "now", strict: true }];
const hermes = (name, values) =>
  `<tool_call>\n{"name": "${name}", "arguments": ${JSON.stringify(values)}}\n</tool_call>`;
const bare = (name, values) => `{"name": "${name}", "parameters": ${JSON.stringify(values)}}`;
function xml(name, values) {
  const parameters = Object.entries(values).map(([key, text]) => `<parameter=${key}>\n${text}\n</parameter>\n`);
  return `<tool_call>\n<function=${name}>\n${parameters.join("")}</function>\n</tool_call>`;
}

describe.each(Object.entries({ hermes, xml, bare }))("%s calls", (callFormat, call) => {
  const good = call("add", { n: 1 });
  const bad = [call("add", {}), call("add", { n: 1.5 }), call("now", { n: 1 })];
  const two = `${good}\n${call("now", {})}`;

  test("are all that a required choice allows", () =>
    expectReplies(
      { tools, callFormat, toolChoice: "required" },
      [good, call("now", {})],
      [...bad, call("other", {}), "", "Hi", `${good} Hi`],
    ));

  test("go to the named tool", () =>
    expectReplies({ tools, callFormat, toolChoice: { name: "add" } }, [good], [call("now", {})]));

  test("may give way to free text, in which none can hide", () =>
    expectReplies(
      { tools, callFormat },
      ["", "a < b <tool", '{"name": "Bob"}', good],
      [...bad, "<tool_call>", "<function=add>", `So:\n${bare("add", {})}`],
    ));

  test("may give way to an answer in a schema", () =>
    expectReplies(
      { tools, callFormat, schema: { type: "array" } },
      ["[1]", good],
      ["Hi", `[1]${good}`, '["<tool_call>"]', ...bad],
    ));

  test("may follow text and one another only if they have tags", async () => {
    if (callFormat === "bare") return expectReplies({ tools, callFormat }, [], [two, `Hm. ${good}`]);
    await expectReplies({ tools, callFormat }, [`Let me see.\n\n${two}`], [`Hm. ${bad[0]}`, `${good}\n${bad[0]}`]);
    await expectReplies({ tools, callFormat, parallelCalls: false }, [good], [two]);
  });

  test("take any arguments only if the tool is not strict and cannot be enforced", async () => {
    const odd = tool("odd", { n: { not: { const: 1 } } });
    await expectFailure(
      compiler.compile({ tools: [odd], callFormat }),
      "ERR_ARGUMENT",
      'tool "odd": "not" at #/properties/n',
    );
    await expectReplies(
      { tools: [odd, tools[0]].map((it) => ({ ...it, strict: false })), callFormat, toolChoice: "required" },
      [call("odd", { n: 1, m: 2 })],
      [bad[0]],
    );
  });
});

describe("a value in XML", () => {
  function expectTexts(schema, allowed, forbidden) {
    const calls = (texts) => texts.map((v) => xml("f", { v }));
    return expectReplies({ tools: [tool("f", { v: schema })], callFormat: "xml" }, calls(allowed), calls(forbidden));
  }

  test("is a string as it stands, but for the tags of parameters", () =>
    expectTexts({ type: "string" }, ["", "\n", 'a "b" \\ <p>\n</p>\n', "12"], ["a</parameter>b", "\n<parameter=v>"]));

  test("counts its own line breaks, and not the markup's", () =>
    expectTexts({ type: "string", minLength: 2, maxLength: 2 }, ["a\n", "\n\n"], ["a", "ab\n"]));

  test("may be one of Python's words", () =>
    expectTexts({ type: ["boolean", "null"] }, ["True", "false", "None"], ["yes"]));

  test("cannot pass as a string what would be read as a number", () =>
    expectTexts({ type: ["string", "integer"], minimum: 10 }, ["10", "five", "5 m"], ["5", " 5\n"]));

  test("is JSON if it is nested", () => expectTexts({ items: { enum: ["a"] } }, ['["a", "a"]'], ["[a]", "a"]));

  test("needs a name that fits a tag", () =>
    expectFailure(
      compiler.compile({ tools: [tool("f", { "a>b": {} })], callFormat: "xml" }),
      "ERR_ARGUMENT",
      '"a>b" does not fit',
    ));
});

describe("reasoning", () => {
  const schema = { const: 1 };

  test("that the prompt opened is free up to its end tag", () =>
    expectReplies(
      { schema, reasoning: "open" },
      ["</think>1", "<tool_call> </thin {\n</think>\n\n1", Buffer.from("\xff</think>1", "latin1")],
      ["1", "a</think>", "a</think>2", "a</think>\n\n\n1", "a</think>b</think>1"],
    ));

  test("may be opened by the reply only if that is optional", async () => {
    await expectReplies({ schema, reasoning: "optional" }, ["1", "<think>\nHm\n</think>\n\n1"], ["<think>1"]);
    await expectReplies({ schema }, ["1"], ["<think></think>1"]);
    await expectReplies({ tools, reasoning: "optional" }, ["<think><tool_call>?</think>Hi"], ["<think>Hi"]);
  });

  test("allows every token but a stop, and the answer no control token", async () => {
    const allowed = (matcher) => [STOP, CONTROL, PADDING].map((id) => isSet(speaker.maskOf(matcher), id));
    const constraint = { schema: { type: "string" }, reasoning: "open" };
    expect(allowed(await after(constraint, "Hm"))).toEqual([false, true, true]);
    expect(allowed(await after(constraint, '</think>"a'))).toEqual([false, false, false]);
  });
});

test.each(["xml", "hermes", "bare"])(
  "masks agree with accept all through a reply with %s calls",
  async (callFormat) => {
    const echo = tool("echo", { s: { type: "string", maxLength: 5 } }, { additionalProperties: true });
    const matcher = await after({ tools: [echo], callFormat, reasoning: "optional" }, "");
    const call = { xml, hermes, bare }[callFormat]("echo", { s: "é\n", t: 1 });
    for (const byte of Buffer.from(`<think>a</think>\n${call}`)) {
      speaker.checkMask(matcher);
      expect(matcher.accept(byte)).toBe(true);
    }
  },
);
