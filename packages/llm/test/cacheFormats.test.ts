// An FP8 KV cache and BF16 recurrent states: what they cost in accuracy, and what they save.
import { readFileSync } from "node:fs";
import { H100, RTX_4090 } from "@warpfuse/core";
import { relativeError } from "@warpfuse/core/kit";
import { cpu, describeDevices, expectMatch } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { loadModel } from "../dist/index.js";
import { Cache, cacheBytes } from "../dist/models/Cache.js";
import { readConfig } from "../dist/models/readConfig.js";
import { CHATS, QWEN_CHAT, requestOf, seededCase, writeFolder } from "./folders.ts";
import { CallLog, openRunner, stepwiseLogits } from "./passes.ts";

const BOTH = { kvCache: "fp8", state: "bfloat16" };
/** What an FP8 cache costs transformers itself. It adds, as independent noise, to the 3% that BF16 is allowed. */
const FP8_ERRORS = JSON.parse(readFileSync(new URL("fixtures/seeded/fp8-cache.json", import.meta.url), "utf8"));
const SLOW = 300_000;

describeDevices("smaller caches", (device) => {
  test.each([
    ["qwen3.5", { kvCache: "fp8" }],
    ["qwen3.5", { state: "bfloat16" }],
    ["llama3", BOTH],
    ["qwen3-yarn", BOTH],
  ])("%s with %j stays close to transformers' logits, in chunks and steps", async (name, formats) => {
    const seeded = await seededCase(name);
    const folder = await writeFolder(seeded);
    const most = Math.hypot(0.03, formats.kvCache ? FP8_ERRORS[name] : 0);
    const chunks = [1, 2, 37, 20];
    using plain = await openRunner(folder, { device });
    using plainLogits = stepwiseLogits(plain, seeded.ids, chunks);
    using log = new CallLog();
    using runner = await openRunner(folder, { device, ...formats });
    using logits = stepwiseLogits(runner, seeded.ids, chunks);
    expect(await relativeError(logits, seeded.logits)).toBeLessThan(most);
    expect(await relativeError(logits, plainLogits)).toBeGreaterThan(0);
    const plans = [H100, RTX_4090].flatMap((target) => log.plans(target)).map(({ plan }) => plan);
    expect(plans.filter(({ op }) => op !== "floatGemm").flatMap(({ copies }) => copies)).toEqual([]);
  });

  test(
    "a trained model gives its replies, with drafts and from the prefix cache",
    async () => {
      using model = await loadModel(QWEN_CHAT, { device, maxContext: 512, drafts: 3, ...BOTH });
      const replies = await Promise.all(CHATS.map((it) => model.generate(requestOf(it))));
      expect(replies.map(({ ids }) => ids)).toEqual(CHATS.map(({ greedy }) => greedy));
      expect(replies[0].usage.steps).toBeLessThan(replies[0].ids.length / 2);
      const again = await model.generate(requestOf(CHATS[4]));
      expect(again).toMatchObject({ ids: CHATS[4].greedy, usage: { cachedTokens: 64 } });
    },
    SLOW,
  );

  test("a page is copied with its scales", async () => {
    const config = readConfig((await seededCase("llama3")).config);
    using cache = new Cache(device, config, { pages: 3, slots: 1, drafts: 0, ...BOTH });
    const tensors = cache.layers.flatMap((it) => Object.values(it));
    expect(tensors).toHaveLength(4 * config.layers.length);
    for (const [i, it] of tensors.entries())
      it.fill(0)
        .select(0, 2)
        .fill(i + 1);
    cache.copyPage(2, 0);
    for (const it of tensors) await expectMatch(it.select(0, 0), it.select(0, 2));
  });
});

test.each([{}, { kvCache: "fp8" }, { state: "bfloat16" }])("the sizing counts what %j allocates", async (formats) => {
  const config = readConfig((await seededCase("qwen3.5")).config);
  const drafting = { drafts: 3, hasDraftHead: true };
  const { page, slot } = cacheBytes(config, drafting, formats);
  const before = cpu.memory().liveBytes;
  using _cache = new Cache(cpu, config, { pages: 8, slots: 4, ...drafting, ...formats });
  expect(cpu.memory().liveBytes - before).toBe(8 * page + 4 * slot);
});

test("the same memory holds nearly twice the context in FP8", async () => {
  const folder = await writeFolder(await seededCase("qwen3"));
  using plain = await loadModel(folder, { device: cpu, cacheBytes: 2 ** 20 });
  using small = await loadModel(folder, { device: cpu, cacheBytes: 2 ** 20, kvCache: "fp8" });
  expect(small.maxContext).toBeGreaterThan(1.8 * plain.maxContext);
});
