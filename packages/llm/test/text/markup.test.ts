import { describe, expect, test } from "vitest";
import { bare, call, jsonCall, parsed } from "./markup.ts";

const called = (...all) => all.map((values) => ({ name: "f", arguments: values }));
const ERASE = call({ s: "all", n: 1 }, "erase");
const CLOSERS = "\n</parameter>\n</function>\n</tool_call>";

describe("quoted markup", () => {
  test.each([
    `Example:\n${ERASE}\nDone.`,
    `${ERASE}\n${ERASE}`,
    jsonCall({ s: "all" }, "erase"),
    'END = "</tool_call>"\nx = 2',
    'OPEN = "<parameter=x>"',
    "a\n<parameter=n>\n3\n</parameter>\nb",
    `a${CLOSERS}`,
    `a${CLOSERS}\nb`,
    `a${CLOSERS}\nb\n${ERASE}`,
    "<tool_call>\n<function=erase>\n<parameter=s>\nall",
    "</function>\n</think>\n<think>",
    `CALLS = "a${CLOSERS}${ERASE}"`.replaceAll("\n", ""),
    `a${CLOSERS}${ERASE}`.replaceAll("\n", ""),
    `a${CLOSERS}\n${ERASE}`.replaceAll("\n", "\n    "),
    `\`\`\`xml${CLOSERS}\n${ERASE}\n\`\`\``,
    `${ERASE.replaceAll(/<parameter=(.)>/g, '<parameter name="$1">')}\n${ERASE}`,
    "a</parameter><parameter=x>b</parameter>",
    "```",
    "<function=erase>",
  ])("stays in its value: %j", (s) => {
    for (const write of [call, jsonCall]) {
      for (const all of [[{ s }], [{ s, n: 2 }], [{ n: 2, s }, { s: "next" }]]) {
        const output = all.map((it) => write(it)).join("\n");
        expect(parsed([output]), output).toMatchObject({ text: "", toolCalls: called(...all) });
      }
    }
  });

  test.each([call, jsonCall])("makes no call wherever the call around it is cut off", (write) => {
    const output = write({ s: `Example:\n${ERASE}\nDone.` });
    for (let end = 0; end < output.lastIndexOf("Done.") + 5; end++) {
      const text = output.slice(0, end);
      expect(parsed([text], { ending: "cut" })).toMatchObject({ text, toolCalls: [] });
    }
  });

  test.each([`a${CLOSERS}\nb\n${ERASE}`, `a${CLOSERS}${ERASE}`.replaceAll("\n", "")])(
    "makes no call where the output is cut off after %j",
    (s) => {
      const text = call({ s }).slice(0, -CLOSERS.length);
      expect(parsed([text], { ending: "cut" })).toMatchObject({ text, toolCalls: [] });
    },
  );

  test("is not read again for each of a call's many parameters", () => {
    const text = call(Object.fromEntries(Array.from({ length: 3000 }, (_, i) => [`k${i}`, "<parameter=x>"])));
    expect(parsed([text])).toMatchObject({ text, toolCalls: [] });
  });

  test.each([
    `So:\n\`\`\`xml\n${ERASE}\n\`\`\``,
    `~~~~\n~~~\n${ERASE}\n~~~~\nThat is all.`,
    `Write \`${jsonCall({}).replaceAll("\n", "")}\` for that.`,
    "Use <function=f></function> to save.",
    bare({}, "unknown"),
    'Send this:\n{"name": "f", "arguments": {}}',
    '{"name": "f", "age": 3}',
    `<tool_call>{"name": "f", "arguments": {"s": "a "b" ${ERASE}"}}</tool_call>`,
  ])("is no call in the answer %j", (text) => {
    expect(parsed([text])).toMatchObject({ text, toolCalls: [] });
  });

  test.each(["<tool_call>", ERASE, `${ERASE}\nNo.`, "<tool_call><function=erase><parameter=s> and so on"])(
    "is no call in reasoning that ends: %j",
    (reasoning) => {
      const reply = parsed([`${reasoning}\n</think>\n\n${call({ s: "a" })}`], { start: "reasoning" });
      expect(reply).toMatchObject({ reasoning, text: "", toolCalls: called({ s: "a" }) });
    },
  );

  test("is no call in reasoning that is cut off", () => {
    expect(parsed([ERASE], { start: "reasoning", ending: "cut" })).toMatchObject({ reasoning: ERASE, toolCalls: [] });
  });
});

describe("a known slip is read", () => {
  const values = { s: "a", n: 1 };
  const whole = call(values);
  test.each([
    `${bare(values)}\n</tool_call>`,
    bare(values),
    `<tool_call>\n${whole}`,
    whole.replace("\n</tool_call>", ""),
    whole.replace("</function>\n", ""),
    whole.replace("\n</function>\n</tool_call>", ""),
    whole.replace("</parameter>\n", ""),
    whole.replaceAll("\n</parameter>", "</parameter>"),
    whole.replace("</parameter>\n</function>", "</function>"),
    whole.replaceAll("</parameter>\n", ""),
    whole.replaceAll("\n", ""),
    '<function=f>{"s": "a", "n": 1}</function>',
    jsonCall(values).replace("}}", "}"),
    jsonCall(values).replace("}}", "}}}"),
    jsonCall(values).replace("1}", "1,}"),
    jsonCall(values).replaceAll('"', "'"),
    jsonCall(values).replace("<tool_call>\n", ""),
    jsonCall(values).replace("\n</tool_call>", ""),
    jsonCall(JSON.stringify(values)),
    '<tool_call>{"arguments": {"s": "a", "n": 1}, "name": "f"}</tool_call>',
  ])("%j", (output) => {
    expect(parsed([output])).toMatchObject({ text: "", toolCalls: called(values) });
    expect(parsed([`Now.\n\n${output}`])).toMatchObject({ text: "Now.", toolCalls: called(values) });
  });

  test.each([call, jsonCall])("calls at the end of reasoning that no answer follows", (write) => {
    const output = `Now.\n${write(values)}\n</think>\n\n`;
    expect(parsed([output], { start: "reasoning" })).toMatchObject({
      reasoning: "Now.",
      text: "",
      toolCalls: called(values),
    });
    expect(parsed([output], { start: "reasoning", ending: "cut" }).toolCalls).toEqual([]);
    expect(parsed([`${output}No.`], { start: "reasoning" })).toMatchObject({ text: "No.", toolCalls: [] });
  });

  test.each([call, bare, jsonCall])("calls in reasoning that never ends", (write) => {
    const reply = parsed([`Hm.\n\n${write({ s: "</think>" })}\n${write({})}\n`], { start: "reasoning" });
    expect(reply).toMatchObject({ reasoning: "Hm.", text: "", toolCalls: called({ s: "</think>" }, {}) });
  });

  test.each([
    [`${whole}\nAnd:\n${whole}\nDone.`, "And:Done."],
    [`<tool_call>\n${bare(values)}\n${bare(values)}\n</tool_call>`, ""],
    [`\`\`\`\nnever closed\n${whole}\n${whole}`, "```\nnever closed"],
  ])("two calls in %j", (output, text) => {
    expect(parsed([output])).toMatchObject({ text, toolCalls: called(values, values) });
  });

  test.each([false, true])("Llama's calls, parted by a semicolon", (hasBareCalls) => {
    const one = JSON.stringify({ type: "function", name: "f", parameters: values });
    expect(parsed([`${one}; ${one}`], { hasBareCalls })).toMatchObject({ text: "", toolCalls: called(values, values) });
  });

  test("a line break and a lone backslash in a JSON string", () => {
    expect(parsed([jsonCall({ s: "X" }).replace("X", "a\n\\d\\u00e9")]).toolCalls).toEqual(called({ s: "a\n\\dé" }));
  });
});

describe("a value gets its declared type", () => {
  const object = { properties: { v: { type: "integer" } } };
  const ID = "1234567890123456789";
  test.each([
    [{ type: ["string", "array"] }, '["a"]', '["a"]'],
    [{ anyOf: [{ type: "string" }, { type: "array" }] }, "[a]", '"[a]"'],
    [{ type: ["string", "integer"] }, "7", "7"],
    [{ type: ["string", "integer"] }, "007", '"007"'],
    [{ type: ["string", "null"] }, "None of it", '"None of it"'],
    [{ enum: ["1", 2] }, "1", '"1"'],
    [{ type: "string" }, "null", '"null"'],
    [{ type: "string" }, '"a"', '"\\"a\\""'],
    [{ type: "number" }, "0.10000000000000000001", "0.10000000000000000001"],
    [{ type: "number" }, "1e999", '"1e999"'],
    [{ type: "dict" }, `{'b': True, '2': [${ID}]}`, `{"b":true,"2":[${ID}]}`],
    [{ items: {} }, "[]", "[]"],
  ])("%j: %s", (v, text, json) => {
    expect(parsed([call({ v: text })], { parameters: { properties: { v } } }).json).toEqual([`{"v":${json}}`]);
  });

  test.each([
    { oneOf: [{ properties: { s: {} } }, object] },
    { allOf: [{ anyOf: [object] }] },
    { $ref: "#/$defs/a~1b", $defs: { "a/b": object } },
    { if: {}, else: object },
    { additionalProperties: { type: "integer" } },
  ])("under %j", (parameters) => {
    expect(parsed([call({ v: 3 })], { parameters }).json).toEqual(['{"v":3}']);
  });
});
