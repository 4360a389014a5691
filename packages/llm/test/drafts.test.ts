// Drafts and the prefix cache, through the public API: they may change a reply's cost, and nothing else.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { loadTensors } from "@warpfuse/core";
import { cpu, describeDevices } from "@warpfuse/testing";
import { expect, onTestFinished, test } from "vitest";
import { loadModel, type Reply } from "../dist/index.js";
import { CHATS, QWEN_CHAT, requestOf, writeFolder } from "./folders.ts";

const [COUNT, REPEAT] = CHATS;
const SLOW = 300_000;

const sum = (values) => values.reduce((total, it) => total + it, 0);
const passesOf = (chats) => sum(chats.map(({ greedy }) => greedy.length - 1));

describeDevices("drafts", (device) => {
  async function open(options = {}, folder = QWEN_CHAT) {
    const model = await loadModel(folder, { device, maxContext: 512, ...options });
    onTestFinished(() => model.dispose());
    return model;
  }

  test.each([0, 1, 2, 3, 4, 5, 6, 7])(
    "with %i, all chats at once get their replies in few steps",
    async (drafts) => {
      const model = await open({ drafts });
      const replies = await Promise.all(CHATS.map((it) => model.generate(requestOf(it))));
      expect(replies.map(({ ids }) => ids)).toEqual(CHATS.map(({ greedy }) => greedy));
      const steps = replies.map(({ usage }) => usage.steps);
      const expected = CHATS.map((it) => it.steps);
      if (drafts === 3)
        for (const [n, it] of steps.entries()) expect(Math.abs(it - expected[n])).toBeLessThanOrEqual(1);
      // Fewer drafts than three cannot do as well, and more must do no worse.
      expect(sum(steps)).toBeLessThanOrEqual(drafts < 3 ? passesOf(CHATS) / (1 + 0.7 * drafts) : 1.03 * sum(expected));
    },
    SLOW,
  );

  test(
    "a sampled reply is that of its seed, with drafts or without, and so has the model's distribution",
    async () => {
      const plain = await open({ drafts: 0 });
      const drafting = await open({ drafts: 3 });
      const prompt = [...REPEAT.ids, ...REPEAT.greedy.slice(0, 6)].slice(-9);
      const sampling = { ids: prompt, temperature: 4, topK: 3, topP: 1, maxTokens: 3, ignoreEos: true };
      const draw = (model, count, more) =>
        Promise.all(Array.from({ length: count }, (_, seed) => model.generate({ ...sampling, seed, ...more })));

      // The second token is the first that a draft can stand for.
      const replies = await draw(drafting, 200);
      async function sharesAfter(ids) {
        using logits = await plain.logits(ids);
        const best = [...(await logits.select(0, -1).toArray()).entries()].sort((a, b) => b[1] - a[1]).slice(0, 3);
        const weights = best.map(([, logit]) => Math.exp(logit / sampling.temperature));
        return best.map(([token], i) => [token, weights[i] / sum(weights)]);
      }
      let chiSquare = 0;
      let counted = 0;
      for (const [first, share] of await sharesAfter(prompt)) {
        for (const [second, then] of await sharesAfter([...prompt, first])) {
          const count = replies.filter(({ ids }) => ids[0] === first && ids[1] === second).length;
          const expected = replies.length * share * then;
          chiSquare += (count - expected) ** 2 / expected;
          counted += count;
        }
      }
      // The 99.9th percentile for eight degrees of freedom.
      expect(chiSquare).toBeLessThan(26.1);
      expect(counted).toBe(replies.length);
      for (const steps of [1, 2])
        expect(replies.filter(({ usage }) => usage.steps === steps).length).toBeGreaterThan(20);

      // Rounding may decide a close draw.
      const longer = { maxTokens: 10, presencePenalty: 1.5, frequencyPenalty: 1, repetitionPenalty: 1.3 };
      const got = await draw(drafting, 16, longer);
      const want = await draw(plain, 16, longer);
      expect(got.filter(({ ids }, n) => ids.join() === want[n].ids.join()).length).toBeGreaterThanOrEqual(14);
    },
    SLOW,
  );

  test.each([30, 31, 32, 33, 46, 47])(
    "that cross a page's end and the context's, after %i tokens, change nothing",
    async (count) => {
      const model = await open({ maxContext: COUNT.ids.length + count + 14, drafts: 7, maxRequests: 1 });
      const ids = [...COUNT.ids, ...COUNT.greedy.slice(0, count)];
      const reply = await model.generate({ ids, temperature: 0 });
      expect([reply.ids, reply.finishReason]).toEqual([COUNT.greedy.slice(count, count + 14), "length"]);
    },
  );

  test.each([0, 2, undefined])("a prompt that joins a reply's passes changes neither (drafts: %s)", async (drafts) => {
    const model = await open({ drafts });
    const stream = model.stream(requestOf(COUNT, { maxTokens: 24, logprobs: 1 }));
    let later: Promise<Reply[]> | undefined;
    for await (const _ of stream) {
      const requests = [requestOf(REPEAT, { logprobs: 0 }), requestOf(CHATS[2], { minTokens: 2 })];
      later ??= Promise.all(requests.map((it) => model.generate(it)));
    }
    const replies = [await stream.reply, ...(await later)];
    expect(replies.map(({ ids }) => ids)).toEqual([COUNT.greedy.slice(0, 24), REPEAT.greedy, CHATS[2].greedy]);
    for (const { ids, logprobs } of replies.slice(0, 2)) expect(logprobs.map(({ id }) => id)).toEqual(ids);
  });

  test("a step that holds reasoning and its end loses nothing", async () => {
    const model = await open({ drafts: 7 });
    const chat = CHATS[11];
    const stream = model.stream(requestOf(chat));
    const deltas = [];
    for await (const delta of stream) deltas.push(delta);
    const end = model.tokenizer.idOf("</think>");
    expect(deltas.filter(({ ids, reasoning }) => reasoning && ids.includes(end))).toHaveLength(1);
    const joined = (key) => deltas.map((it) => it[key]).join("");
    expect([joined("reasoning"), joined("text")]).toEqual(["Use the tool.", ""]);
    expect((await stream.reply).toolCalls).toMatchObject([{ name: "weather", arguments: { city: "Tokyo", days: 7 } }]);
  });

  test.each([
    ["maxTokens", { maxTokens: 50 }],
    ["maxTokens, one later", { maxTokens: 51 }],
    ["a stop string", { stop: "14," }],
    ["the end of the turn", {}],
  ])(
    "nothing after %s is returned or cached",
    async (_, ending) => {
      const model = await open({ drafts: 7 });
      const { ids } = await model.generate(requestOf(COUNT, ending));
      expect(ids).toEqual(COUNT.greedy.slice(0, ids.length));
      const prompt = [...COUNT.ids, ...ids, ...REPEAT.ids];
      // At this temperature a state that had run on would give other tokens.
      const next = { ids: prompt, temperature: 3, seed: 1, maxTokens: 6, ignoreEos: true };
      const got = await model.generate(next);
      const want = await (await open({ prefixCache: false })).generate(next);
      expect([got.ids, got.usage.cachedTokens]).toEqual([
        want.ids,
        ending.stop ? 0 : COUNT.ids.length + ids.length - 1,
      ]);
    },
    SLOW,
  );

  test(
    "prompts A, B, A give the same A twice, in as many steps",
    async () => {
      const model = await open({ maxRequests: 1, drafts: 3 });
      const replies = [];
      for (const chat of [CHATS[4], CHATS[3], CHATS[4]]) replies.push(await model.generate(requestOf(chat)));
      expect(replies[0]).toMatchObject({ ids: CHATS[4].greedy, usage: { cachedTokens: 0 } });
      expect(replies[2]).toEqual({ ...replies[0], usage: { ...replies[0].usage, cachedTokens: 64 } });
    },
    SLOW,
  );

  test(
    "a prompt is found in the cache only by its own scope",
    async () => {
      const model = await open();
      const cached = [];
      for (const cacheScope of ["alice", "bob", "alice"]) {
        const { usage } = await model.generate(requestOf(CHATS[4], { cacheScope, maxTokens: 1 }));
        cached.push(usage.cachedTokens);
      }
      expect(cached).toEqual([0, 0, 64]);
    },
    SLOW,
  );

  test(
    "the next turn hits the cache, though its prompt drops this turn's reasoning",
    async () => {
      const model = await open({ drafts: 3 });
      const messages = [...CHATS[4].messages.slice(0, 2), { role: "user", content: "Remember star." }];
      const { text, reasoning, usage } = await model.generate({ messages, temperature: 0 });
      messages.push({ role: "assistant", content: text, reasoning_content: reasoning }, CHATS[10].messages[4]);
      const got = await model.generate({ messages, temperature: 0 });
      const want = await (await open({ prefixCache: false, drafts: 3 })).generate({ messages, temperature: 0 });
      expect([reasoning, usage.promptTokens > 64]).toEqual(["Keep it.", true]);
      expect(got).toEqual({ ...want, usage: { ...want.usage, cachedTokens: 64 } });
    },
    SLOW,
  );

  test("each request gets the log probabilities that it asked for, which are those of the logits", async () => {
    const model = await open();
    const replies = await Promise.all(
      [undefined, 0, 2].map((logprobs) =>
        model.generate({ ids: REPEAT.ids, temperature: 3, seed: 1, maxTokens: 9, ignoreEos: true, logprobs }),
      ),
    );
    const { ids, logprobs } = replies[2];
    expect(replies.map((it) => it.logprobs?.map(({ top }) => top.length))).toEqual([
      undefined,
      Array(9).fill(0),
      Array(9).fill(2),
    ]);
    using logits = await model.logits([...REPEAT.ids, ...ids]);
    for (const [t, { id, logprob, top }] of logprobs.entries()) {
      const row = await logits.select(0, REPEAT.ids.length + t - 1).toArray();
      const offset = Math.log(sum(row.map(Math.exp)));
      expect(id).toBe(ids[t]);
      for (const it of [{ id, logprob }, ...top])
        expect(Math.abs(it.logprob - (row[it.id] - offset))).toBeLessThan(0.3);
      expect(Math.max(...row) - row[top[0].id]).toBeLessThan(0.3);
    }
  });

  test("without a draft head, a reply that quotes its prompt is the same, in fewer steps", async () => {
    const { tensors } = await loadTensors(QWEN_CHAT, { device: cpu });
    const folder = await writeFolder({
      config: JSON.parse(readFileSync(join(QWEN_CHAT, "config.json"), "utf8")),
      weights: Object.fromEntries(Object.entries(tensors).filter(([name]) => !name.startsWith("mtp."))),
    });
    // The reply is in the prompt already, and one request beside it is masked.
    const ids = [...REPEAT.ids, ...REPEAT.greedy, ...REPEAT.ids];
    const replies = [];
    for (const drafts of [0, 3, undefined]) {
      const model = await open({ drafts }, folder);
      const requests = [{}, { minTokens: 5 }].map((more) => ({ ids, temperature: 0, maxTokens: 14, ...more }));
      replies.push(await Promise.all(requests.map((it) => model.generate(it))));
    }
    const [[plain], ...drafted] = replies;
    expect(plain.usage.drafts).toBe(0);
    for (const { ids, usage } of drafted.flat()) {
      expect(ids).toEqual(plain.ids);
      expect(usage.steps).toBeLessThan(plain.usage.steps);
    }
  });

  test("a draft head that is missing a tensor is refused, unless drafts are off", async () => {
    const { tensors } = await loadTensors(QWEN_CHAT, { device: cpu });
    const { "mtp.norm.weight": _, ...weights } = tensors;
    const folder = await writeFolder({
      config: JSON.parse(readFileSync(join(QWEN_CHAT, "config.json"), "utf8")),
      weights,
    });
    await expect(open({}, folder)).rejects.toThrow('lacks "mtp.norm.weight"');
    const reply = await (await open({ drafts: 0 }, folder)).generate({ ids: REPEAT.ids, temperature: 0 });
    expect(reply.ids).toEqual(REPEAT.greedy);
  });
});
