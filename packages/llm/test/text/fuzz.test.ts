import { parseExactJson, stringifyExactJson } from "@warpfuse/core/kit";
import fc from "fast-check";
import { expect, test } from "vitest";
import { everyMutation } from "../../../core/test/mutations.ts";
import { TAGS } from "../../dist/text/markup/tags.js";
import { StopStrings } from "../../dist/text/StopStrings.js";
import { call, jsonCall, parsed } from "./markup.ts";

const RUNS = { seed: 1, numRuns: 5000 };
const SCHEMA = {
  properties: { a: { $ref: "#/$defs/A" }, b: { anyOf: [{ type: ["integer"] }, { enum: [null] }, { const: true }] } },
  $defs: { A: { type: "array", nullable: true } },
};
const markupCall = (a: string): string => call({ a, b: 1 });
const JSON_CALL = '{"name": "f", "arguments": {"a": 1}}';

const output = fc
  .array(
    fc.constantFrom(
      ...Object.values(TAGS),
      ...[markupCall("[1]"), JSON_CALL, `<tool_call>${JSON_CALL}</tool_call>`],
      ...["<function=f>", "</function>", "<parameter=a>", "<parameter=__proto__>", "</parameter>"],
      ...[
        "\n",
        "\n\n",
        "\r\n",
        " ",
        "<",
        "</",
        "<think",
        "<tool_",
        "{",
        '"name"',
        '{"type"',
        "}",
        "x",
        "None",
        "😀",
        "`",
        "```",
      ],
    ),
    { maxLength: 12 },
  )
  .map((it) => it.join(""));
const sizes = fc.array(fc.integer({ min: 1, max: 14 }), { minLength: 1 });

function cut(text: string, lengths: readonly number[]): string[] {
  const [rest, pieces] = [[...text], [] as string[]];
  while (rest.length > 0) pieces.push(rest.splice(0, lengths[pieces.length % lengths.length]).join(""));
  return pieces;
}

test("markup is read the same however it is cut", () => {
  const setups = fc.record({
    parameters: fc.constant(SCHEMA),
    start: fc.constantFrom("reply", "reasoning"),
    ending: fc.constantFrom("turn", "cut"),
    hasBareCalls: fc.boolean(),
  });
  fc.assert(
    fc.property(output, sizes, setups, (text, lengths, setup) => {
      expect(parsed(cut(text, lengths), setup)).toEqual(parsed([text], setup));
    }),
    RUNS,
  );
});

test("any string survives as an argument in JSON", () => {
  fc.assert(
    fc.property(fc.oneof(output, fc.string({ unit: "binary" })), sizes, (s, lengths) => {
      expect(parsed(cut(jsonCall({ s }), lengths))).toMatchObject({ text: "", toolCalls: [{ arguments: { s } }] });
    }),
    RUNS,
  );
});

test("any string survives as an argument in Qwen3.5's markup, unless the call is also the markup of others", () => {
  // There is no escape, so these are written as a value that ends, and another parameter or call.
  const endsAndOpens = /<\/parameter>.*(QUOTED|<function=|<parameter=|<tool_call>\s*\{)/s;
  const quotesAndOpens = /(QUOTED|<\/function>|<\/tool_call>)(?=.*<function=).*<parameter=/s;
  const strings = fc.oneof(output, fc.string({ unit: "binary" })).filter((s) => {
    const loose = s.replaceAll(markupCall("[1]"), "QUOTED");
    return !endsAndOpens.test(loose) && !quotesAndOpens.test(loose);
  });
  fc.assert(
    fc.property(strings, sizes, (s, lengths) => {
      const reply = parsed(cut(call({ n: 1, s }), lengths));
      expect(reply).toMatchObject({ text: "", toolCalls: [{ name: "f", arguments: { n: 1, s } }] });
    }),
    RUNS,
  );
});

test("output without reasoning or a call comes out as it went in", () => {
  fc.assert(
    fc.property(output, sizes, (text, lengths) => {
      const reply = parsed(cut(text, lengths), { parameters: SCHEMA });
      fc.pre(reply.toolCalls.length === 0 && !text.trimStart().startsWith(TAGS.think));
      expect(reply.text).toBe(text);
    }),
    RUNS,
  );
});

test("stop strings end a text at the same place however it is cut", () => {
  const word = (maxLength: number) => fc.string({ unit: fc.constantFrom("a", "b", "c"), minLength: 1, maxLength });
  fc.assert(
    fc.property(word(12), fc.array(word(4), { maxLength: 3 }), sizes, (text, stops, lengths) => {
      const [whole, inPieces] = [[text], cut(text, lengths)].map((pieces) => {
        const strings = new StopStrings(stops);
        return pieces.map((it) => strings.push(it)).join("") + strings.flush();
      });
      expect(inPieces).toBe(whole);
      expect(stops.filter((it) => whole.includes(it))).toEqual([]);
    }),
    RUNS,
  );
});

test("a call is read whatever the tool's schema holds", () => {
  for (const { text, label } of everyMutation(SCHEMA)) {
    expect(parsed([markupCall("[1]")], { parameters: JSON.parse(text || "null") }).toolCalls, label).toHaveLength(1);
  }
});

test("a type is found at the end of a long chain of references", () => {
  const links = Array.from({ length: 15_000 }, (_, i) => [i, { $ref: `#/$defs/${i + 1}` }]);
  const $defs = { ...Object.fromEntries(links), [links.length]: { type: "array" } };
  const { toolCalls } = parsed([markupCall("[1]")], {
    parameters: { properties: { a: { $ref: "#/$defs/0" } }, $defs },
  });
  expect(toolCalls).toEqual([{ name: "f", arguments: { a: [1], b: "1" } }]);
});

test.each([1, 30_000])("a call that quotes its own tag is found after %i that never end", (count) => {
  const broken = "<tool_call><function=".repeat(count);
  const { text, toolCalls } = parsed([broken, markupCall("<tool_call>")], { parameters: SCHEMA });
  expect(text).toBe(broken);
  expect(toolCalls).toEqual([{ name: "f", arguments: { a: "<tool_call>", b: 1 } }]);
});

test("whatever a call's arguments are, they can be written as JSON again", () => {
  const outputs = [
    ...[...everyMutation(JSON.parse(JSON_CALL))].map(({ text }) => `<tool_call>${text}</tool_call>`),
    ...[...everyMutation([1])].map(({ text }) => markupCall(text)),
  ];
  for (const text of outputs) {
    const { toolCalls } = parsed([text], { parameters: SCHEMA });
    expect(parseExactJson(stringifyExactJson(toolCalls))).toEqual(toolCalls);
  }
});
