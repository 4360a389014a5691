// Schemas and forced calls, from a request through the grammar, the engine and the parser to its reply.
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { tensorsOf } from "@warpfuse/layers";
import { cpu, describeDevices, expectFailure } from "@warpfuse/testing";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import * as mini from "zod/mini";
import { validatorOf } from "../../grammar/testing/checkRandomSchemas.ts";
import { Random } from "../../grammar/testing/Random.ts";
import { objectSchema, randomSchema } from "../../grammar/testing/randomSchema.ts";
import { loadModel } from "../dist/index.js";
import { readConfig } from "../dist/models/readConfig.js";
import { seededWeights } from "../dist/models/seededWeights.js";
import { weightTable } from "../dist/models/weightTable.js";
import { CHATS, QWEN_CHAT, seededCase, writeFolder } from "./folders.ts";

const SLOW = 300_000;
const [COUNT] = CHATS;
const WEATHER = CHATS[11];

/** A tiny Qwen3.5 with a draft head, and random weights. */
async function randomFolder() {
  const { config } = await seededCase("qwen3.5");
  const tensors = tensorsOf(weightTable(readConfig(config), { hasDrafts: true }));
  const source = seededWeights(tensors, readConfig(config));
  const weights = await Promise.all(tensors.map(async ({ name }) => [name, await source.read(name, cpu)]));
  const folder = await writeFolder({ config, weights: Object.fromEntries(weights) });
  copyFileSync(join(QWEN_CHAT, "chat_template.jinja"), join(folder, "chat_template.jinja"));
  return folder;
}

describeDevices("constrained replies", (device) => {
  async function open(options = {}, folder = QWEN_CHAT) {
    const model = await loadModel(folder, { device, maxContext: 512, ...options });
    onTestFinished(() => model.dispose());
    return model;
  }

  test.each([0, 3])(
    "from random weights obey random schemas, with %i drafts",
    async (drafts) => {
      const model = await open({ drafts }, await randomFolder());
      // Random weights would seldom close anything.
      const closers = ['"', "]", "}", "\n", "</think>", "<|im_end|>"].map((it) => model.tokenizer.encode(it)[0]);
      const logitBias = Object.fromEntries(closers.map((id) => [id, 4]));
      const finished = { answers: 0, calls: 0 };
      async function check(seed) {
        const isCall = seed % 2 === 0;
        const { schema } = randomSchema(new Random(seed), isCall ? objectSchema : undefined);
        const tools = [{ type: "function", function: { name: "f", parameters: schema, strict: true } }];
        const held = isCall ? { tools, toolChoice: "required" } : { schema };
        const request = { messages: [{ role: "user", content: "Go." }], ...held, seed, logitBias, maxTokens: 150 };
        const reply = await model
          .generate({ ...request, thinking: seed % 3 === 0 })
          .catch((error) => void expect(error.message).toMatch(/no value can be|read as another type/));
        if (!reply || reply.finishReason === "length") return;
        const texts = isCall ? reply.message.tool_calls?.map((it) => it.function.arguments) : [reply.text];
        const about = `seed ${seed}: ${model.tokenizer.decode(reply.ids)} under ${JSON.stringify(schema)}`;
        expect([reply.finishReason, isCall ? reply.text : ""], about).toEqual([isCall ? "tool_calls" : "stop", ""]);
        for (const text of texts) expect(validatorOf(schema)(JSON.parse(text)), about).toBe(true);
        finished[isCall ? "calls" : "answers"]++;
      }
      const first = 1000 * drafts + 700;
      await Promise.all(Array.from({ length: 24 }, (_, i) => check(first + i)));
      expect(Math.min(finished.answers, finished.calls)).toBeGreaterThanOrEqual(4);
    },
    SLOW,
  );

  test(
    "have a Standard Schema's value, after reasoning that is free",
    async () => {
      const model = await open();
      const request = { messages: COUNT.messages, temperature: 0 };
      const schema = z.object({ n: z.int().min(3).max(9) }).transform(({ n }) => n * 10);
      const [free, held] = await Promise.all([model.generate(request), model.generate({ ...request, schema })]);
      expect([held.reasoning, held.value]).toEqual([free.reasoning, JSON.parse(held.text).n * 10]);
      expect((await model.generate({ ...request, schema: mini.literal("a") })).value).toBe("a");
      const refined = z.literal(1).refine(() => false, "Never.");
      await expectFailure(model.generate({ ...request, schema: refined }), "ERR_FORMAT", "Never.");
    },
    SLOW,
  );

  test(
    "have no value when they are cut short",
    async () => {
      const model = await open();
      const request = { messages: COUNT.messages, thinking: false, schema: { const: "a-b" } };
      const cuts = [{ maxTokens: 2 }, { stop: "-" }, { stopTokenIds: model.tokenizer.encode("-") }];
      for (const reply of await Promise.all(cuts.map((it) => model.generate({ ...request, ...it })))) {
        expect([reply.finishReason, reply.value]).toEqual(["length", undefined]);
      }
    },
    SLOW,
  );

  test(
    "call the tool that is named, and hold a strict one to its schema",
    async () => {
      const model = await open();
      const parameters = { properties: { city: { type: "string" }, days: { enum: [30] } }, required: ["city", "days"] };
      const weather = { type: "function", function: { name: "weather", parameters, strict: true } };
      const request = { messages: WEATHER.messages, tools: [weather], temperature: 0 };
      const other = { type: "function", function: { name: "other" } };
      const replies = await Promise.all([
        model.generate(request),
        model.generate({ ...request, schema: { type: "object" } }),
        model.generate({ ...request, tools: [weather, other], toolChoice: other }),
      ]);
      const called = { name: "weather", arguments: { city: "Tokyo", days: 30 } };
      expect(replies.map((it) => it.toolCalls)).toMatchObject([[called], [called], [{ name: "other", arguments: {} }]]);
    },
    SLOW,
  );

  test("are refused by the keyword that cannot be enforced", async () => {
    const model = await open();
    const { messages } = COUNT;
    const schema = { type: "object", not: { required: ["a"] }, unevaluatedProperties: { type: "string" } };
    const tools = [{ type: "function", function: { name: "f", parameters: schema, strict: true } }];
    await expect(model.generate({ messages, schema })).rejects.toThrow(
      /^request.schema cannot be enforced: .*(not|uneval)/,
    );
    await expect(model.generate({ messages, tools })).rejects.toThrow(/^request.tools cannot be enforced: tool "f"/);
    await expectFailure(model.generate({ messages, schema: z.date() }), "ERR_ARGUMENT", "has no JSON Schema");
  });
});
