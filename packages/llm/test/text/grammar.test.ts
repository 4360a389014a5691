import { GrammarCompiler } from "@warpfuse/grammar";
import { expect, test } from "vitest";
import { validatorOf } from "../../../grammar/testing/checkRandomSchemas.ts";
import { madeUpVocabulary } from "../../../grammar/testing/madeUpVocabulary.ts";
import { Random } from "../../../grammar/testing/Random.ts";
import { objectSchema, randomSchema } from "../../../grammar/testing/randomSchema.ts";
import { Speaker } from "../../../grammar/testing/Speaker.ts";
import { parsed } from "./markup.ts";

const SCHEMAS = 60;

test.each(["xml", "hermes", "bare"])(
  "any %s call that a grammar allows is read as valid arguments",
  async (callFormat) => {
    const vocabulary = madeUpVocabulary(1000, 0.5);
    using compiler = new GrammarCompiler(vocabulary);
    const speaker = new Speaker(vocabulary);
    let calls = 0;
    for (let seed = 0; seed < SCHEMAS; seed++) {
      const random = new Random(seed);
      const parameters = randomSchema(random, objectSchema).schema;
      const isValid = validatorOf(parameters);
      const toolChoice = random.pick(["auto", "required"]);
      const grammar = await compiler
        .compile({ tools: [{ name: "f", parameters, strict: true }], toolChoice, callFormat, reasoning: "open" })
        .catch((error) => void expect(error.message).toMatch("no value can be written"));
      for (let walk = 0; grammar && walk < 3; walk++) {
        const output = speaker.babble(grammar, random).toString();
        const options = { parameters, start: "reasoning", hasBareCalls: callFormat === "bare", isConstrained: true };
        const { text, toolCalls } = parsed([output], options);
        const about = `${output} under ${JSON.stringify(parameters)}`;
        if (toolChoice === "required") expect([text, toolCalls.length > 0], about).toEqual(["", true]);
        expect(
          toolCalls.filter((it) => !isValid(it.arguments)),
          about,
        ).toEqual([]);
        calls += toolCalls.length;
      }
    }
    expect(calls).toBeGreaterThan(SCHEMAS);
  },
);
