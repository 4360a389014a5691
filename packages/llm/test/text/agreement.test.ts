// Whatever a grammar lets a model write, the parser must read as the grammar meant it.
import { openModelFolder } from "@warpfuse/hub";
import { expect, onTestFinished, test } from "vitest";
import { validatorOf } from "../../../grammar/testing/checkRandomSchemas.ts";
import { Random } from "../../../grammar/testing/Random.ts";
import { objectSchema, randomSchema } from "../../../grammar/testing/randomSchema.ts";
import { isSet } from "../../../grammar/testing/Speaker.ts";
import { LanguageModel } from "../../dist/LanguageModel.js";
import { TEMPLATES } from "./markup.ts";
import { messages, tokenizer } from "./scriptedModel.ts";

const VOCABULARY = 448;
const IDS = Array.from({ length: VOCABULARY }, (_, id) => id);
const TEMPTATIONS = [
  ...["</think>", "<think>", "<tool_call>", "</tool_call>", "<function=f>", "</function>", "<parameter=a>"],
  ...["\n</parameter>\n", '{"name": "f"', "```\n", "`", '"', "]", "}", "\n", "null", "None", "12", "<|im_end|>"],
].map((it) => tokenizer.encode(it));

/** Writes markup wherever the grammar allows it, and otherwise any token that it allows. */
async function run({ grammar, sampling }, take) {
  const random = new Random(sampling.seed);
  const matcher = grammar.matcher();
  const mask = new Int32Array(VOCABULARY / 32);
  for (let wanted = []; ; ) {
    matcher.fillMask(mask);
    const tempting = TEMPTATIONS.filter(([id]) => isSet(mask, id));
    if (!isSet(mask, wanted[0] ?? VOCABULARY)) wanted = random.chance(0.7) ? (random.pick(tempting) ?? []) : [];
    const id = wanted[0] ?? random.pick(IDS.filter((it) => isSet(mask, it)));
    wanted = wanted.slice(1);
    matcher.accept(id);
    if (take({ tokens: [id], cachedTokens: 0 }) !== undefined) return;
  }
}

test.each(Object.keys(TEMPLATES))(
  "every finished reply in %s's markup is valid",
  async (family) => {
    const folder = await openModelFolder(new URL("../fixtures/qwen-chat", import.meta.url));
    const engine = { vocabulary: VOCABULARY, maxContext: 1000, run, dispose() {} };
    const model = new LanguageModel({ engine, tokenizer, folder, template: { chatTemplate: TEMPLATES[family] } });
    onTestFinished(() => model.dispose());
    let checked = 0;
    for (let seed = 0; seed < 150; seed++) {
      const random = new Random(seed);
      const parameters = randomSchema(random, objectSchema).schema;
      const [toolChoice, schema] = random.pick([["required"], ["auto"], ["auto", randomSchema(random).schema]]);
      const tools = [{ type: "function", function: { name: "f", parameters, strict: true } }];
      const reply = await model
        .generate({ messages, tools, toolChoice, schema, seed, thinking: random.chance(0.5) })
        .catch((error) => void expect(error.message).toMatch(/no value can be|read as another type|must be an object/));
      if (!reply || reply.finishReason === "length") continue;
      const about = `seed ${seed}: ${tokenizer.decode(reply.ids)} under ${JSON.stringify({ parameters, schema })}`;
      const calls = reply.message.tool_calls ?? [];
      for (const call of calls) expect(validatorOf(parameters)(JSON.parse(call.function.arguments)), about).toBe(true);
      if (toolChoice === "required" || (schema && calls.length > 0)) {
        expect([reply.finishReason, reply.text], about).toEqual(["tool_calls", ""]);
      } else if (schema) expect(validatorOf(schema)(JSON.parse(reply.text)), about).toBe(true);
      else expect(reply.text, about).not.toContain("<tool_call>");
      checked++;
    }
    expect(checked).toBeGreaterThan(75);
  },
  120_000,
);
