import fc from "fast-check";
import { expect, test } from "vitest";
import { keepJsonSources, parseExactJson, stringifyExactJson } from "../src/exactJson.ts";

test("exact JSON is JSON, but for long integers", () => {
  fc.assert(
    fc.property(fc.json(), (text) => {
      expect(JSON.parse(stringifyExactJson(parseExactJson(text)))).toEqual(JSON.parse(text));
    }),
    { seed: 1 },
  );
  expect(parseExactJson('{"1": [-12345678901234567891, 1e30, "2"]}')).toEqual({
    1: [-12345678901234567891n, 1e30, "2"],
  });
  expect(() => parseExactJson("{1: 2}")).toThrow(SyntaxError);
});

test("an object with long integers can go through JSON.stringify, with all their digits", () => {
  const text = '{"a":[[12345678901234567891],{"b":-12345678901234567891}],"c":1}';
  const value = parseExactJson(text);
  expect(stringifyExactJson(value)).toBe(text);
  expect(JSON.stringify(value)).toBe("rawJSON" in JSON ? text : text.replace(/-?\d{20}/g, '"$&"'));
  expect(Object.keys(value)).toEqual(["a", "c"]);
});

const KEPT = '{"b": 1.0, "2": 12345678901234567891}';

test.each(["\n", "\\", '"'])("an object keeps its text after millions of %j", (character) => {
  const text = `{"a":${JSON.stringify(character.repeat(4e6))},"k":${KEPT}}`;
  const value = JSON.parse(text);
  keepJsonSources(text, value, ["k"]);
  expect(stringifyExactJson(value.k)).toBe(KEPT);
});

test.each([
  [`[0, "]", null, [{}], {"a": "{", "k": ${KEPT}}]`, `[0,"]",null,[{}],{"a":"{","k":${KEPT}}]`],
  [`{"k": {"k": {"c": 1}}, "k": ${KEPT}, "other": {"c": 1.0}}`, `{"k":${KEPT},"other":{"c":1}}`],
  [`{"a": [[{"k": {"c": 1}}]], "a": {"k": {}}}`, '{"a":{"k":{}}}'],
])("the objects under a key keep their text in %s", (text, expected) => {
  const value = JSON.parse(text);
  keepJsonSources(text, value, ["k"]);
  expect(stringifyExactJson(value)).toBe(expected);
});
