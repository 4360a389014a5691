import { expect, test } from "vitest";
import { someMutations, unclearFailures } from "../../core/test/mutations.ts";
import { parseUtf8, validatorOf } from "../testing/checkRandomSchemas.ts";
import { Random } from "../testing/Random.ts";
import { compiler, speaker } from "./small.ts";

const SCHEMA = {
  properties: {
    a: { type: "integer", minimum: -9, multipleOf: 16 },
    b: { type: "string", pattern: "^[a-c]+$", maxLength: 4 },
    c: { enum: [1, "x", [2]] },
    d: { anyOf: [{ $ref: "#/$defs/list" }, { const: 3 }] },
  },
  required: ["a", "b", "c", "d"],
  $defs: { list: { type: "array", items: { $ref: "#/$defs/list" }, maxItems: 1 } },
};

/** Ajv calls a constant's `valueOf`, divides in floats, and takes no tuple of draft 7. */
const BEYOND_AJV = /valueOf|multipleOf = 1e-320|items = \[/;

test("a damaged schema is refused, or whatever is written obeys it", async () => {
  const random = new Random(1);
  let written = 0;
  const mutations = [...someMutations(SCHEMA, 400)].filter(({ label }) => !BEYOND_AJV.test(label));
  const failures = await unclearFailures(mutations, async (text) => {
    const schema = JSON.parse(text || "null");
    const reply = speaker.babble(await compiler.compile({ schema }), random);
    expect(validatorOf(schema)(parseUtf8(reply)), String(reply)).toBe(true);
    written++;
  });
  expect(failures).toEqual([]);
  expect(written).toBeGreaterThan(25);
});
