import { join } from "node:path";
import { H100, RTX_4090 } from "@warpfuse/core";
import { quantizeCheckpointFp8 } from "@warpfuse/float-gemm";
import { openModelFolder } from "@warpfuse/hub";
import { cpu, describeDevices, expectFailure, temporaryFolder } from "@warpfuse/testing";
import { expect, test, vi } from "vitest";
import { everyMutation, unclearFailures } from "../../core/test/mutations.ts";
import { BatchingEngine } from "../dist/engine/BatchingEngine.js";
import { LanguageModel, loadModel } from "../dist/index.js";
import { readConfig } from "../dist/models/readConfig.js";
import { readVision } from "../dist/pictures/readVision.js";
import { CallLog, openRunner } from "./passes.ts";
import { asking, expectChat, logprobError, requestFor, TOLERANCE, visionCase } from "./pictureChats.ts";
import { visionFolder } from "./pictureFolders.ts";

const SMALL = { maxContext: 320, maxRequests: 4 };

/** The fixtures' tower has one layer. */
const towerRuns = (log) => log.calls.filter(({ op }) => op.definition.name === "encoderAttention").length;

/** With passes of at most `rows` rows, which it also lists. `sizes` replace those that the scheduler goes by. */
async function openInChunks(seen, options, rows, sizes = {}) {
  const vision = readVision(seen.config, seen.processor, readConfig(seen.config));
  const runner = await openRunner(seen.folder, { ...SMALL, ...options, vision });
  Object.assign(runner.capacity, { rows: { shared: rows, alone: rows, scored: rows }, ...sizes });
  const passes = [];
  const run = runner.run.bind(runner);
  runner.run = (pass, hooks) => {
    passes.push(pass);
    return run(pass, hooks);
  };
  const folder = await openModelFolder(seen.folder);
  const engine = new BatchingEngine(runner);
  const model = new LanguageModel({ engine, tokenizer: await folder.tokenizer(), folder });
  return { model, engine, runner, passes, [Symbol.dispose]: () => model.dispose() };
}

const distance = (a, b) => Math.hypot(...a.logprobs[0].top.map((it, i) => it.logprob - b.logprobs[0].top[i].logprob));

describeDevices("pictures", (device) => {
  test.each([
    ["dense", 0],
    ["dense", 3],
    ["moe", 0],
    ["moe", 3],
  ])(
    "the %s model gives transformers' replies with %i drafts, and not those of plain positions",
    async (name, drafts) => {
      const seen = await visionFolder(name);
      using model = await loadModel(seen.folder, { ...SMALL, device, drafts });
      const chats = Object.keys(seen.chats);
      const replies = await Promise.all(chats.map((chat) => expectChat(model, seen, chat)));
      for (const [i, chat] of chats.entries())
        expect(logprobError(replies[i], seen.logprobs[`${chat}.plain`])).toBeGreaterThan(2 * TOLERANCE);
      const { usage } = await expectChat(model, seen, "two", "forced");
      expect(usage.steps < usage.completionTokens / 2).toBe(drafts > 0);
    },
  );

  test("a tower's calls need no copies on either GPU", async () => {
    const seen = await visionFolder("dense");
    using model = await loadModel(seen.folder, { ...SMALL, device, drafts: 0 });
    using log = new CallLog();
    await model.generate({ ...requestFor(seen, "one"), maxTokens: 1 });
    const plans = [H100, RTX_4090].flatMap((target) => log.plans(target));
    const copied = plans.filter(({ plan }) => plan.copies.length > 0).map(({ plan }) => plan.op);
    expect(copied.filter((it) => it !== "floatGemm")).toEqual([]);
  });

  test.each([
    ["int8", 0.1],
    ["fp8", 0.15],
    ["int4", 0.5],
  ])("a model in %s sees the picture through a tower that stays float", async (quantize, allowed) => {
    const seen = await visionFolder("dense");
    using model = await loadModel(seen.folder, { ...SMALL, device, quantize, drafts: 0 });
    const reply = await model.generate(requestFor(seen, "one", "forced"));
    expect(logprobError(reply, seen.logprobs["one.forced"])).toBeLessThan(allowed);
  });

  test("chunks end inside pictures, beside a reply to text and one to a picture, and each tower runs once", async () => {
    const seen = await visionFolder("dense");
    using opened = await openInChunks(seen, { device, drafts: 3, prefixCache: false }, 18);
    const { model, passes } = opened;
    const text = { prompt: "The", temperature: 0, ignoreEos: true, maxTokens: 12, logprobs: 20 };
    const alone = await model.generate(text);
    using log = new CallLog();
    const first = expectChat(model, seen, "resized", "forced");
    const [beside] = await Promise.all([model.generate(text), first, expectChat(model, seen, "two")]);
    expect(distance(beside, alone)).toBeLessThan(0.2);
    const goesOnInside = ({ first, pictures }) => pictures.some((it) => it.first < first);
    expect(passes.some(({ rows, chunks }) => rows.some((it) => it.shift < 0) && chunks?.some(goesOnInside))).toBe(true);
    expect(towerRuns(log)).toBe(3);
  });

  test("the draft head reads the same rows wherever a chunk ends", async () => {
    const seen = await visionFolder("dense");
    const keysWith = async (rows) => {
      using opened = await openInChunks(seen, { device, drafts: 1, maxRequests: 1 }, rows);
      await opened.model.generate({ ...requestFor(seen, "one"), maxTokens: 1 });
      const { pages, ids, pictures } = opened.passes[0].chunks[0];
      const keys = opened.runner.machine.cache.draftPages.kCache.select(0, pages[0]).narrow(0, 0, 36);
      return { keys: await keys.toArray(), start: pictures[0]?.first, length: ids.length };
    };
    const whole = await keysWith(64);
    // The first chunk ends just before the picture, of which it needs one row.
    const cut = await keysWith(whole.start);
    expect(cut.length).toBe(whole.start);
    expect(Math.max(...cut.keys.map((it, i) => Math.abs(it - whole.keys[i])))).toBeLessThan(0.15);
  });

  test("a preempted request goes on with its pictures and positions", async () => {
    const seen = await visionFolder("dense");
    using opened = await openInChunks(seen, { device, drafts: 0, prefixCache: false }, 256, { pages: 3 });
    const { model, engine, passes } = opened;
    const { promptTokens } = seen.chats.one;
    const spy = vi.spyOn(engine, "run");
    const alone = await model.generate({ ...requestFor(seen, "one", "forced"), maxTokens: 68 - promptTokens });
    const job = { ...spy.mock.calls[0][0], signal: undefined };
    // Both begin on one page. The older takes the third, and lasts until the other needs one.
    const older = { ...job, prompt: Array(60).fill(9), pictures: [], maxTokens: job.maxTokens + 4 };
    const logprobs = [];
    await Promise.all([engine.run(older, () => {}), engine.run(job, (it) => void logprobs.push(...it.logprobs))]);
    const chunks = passes.flatMap((it) => it.chunks ?? []);
    expect(chunks.filter((it) => it.pictures.length > 0 && it.ids.length > promptTokens)).toHaveLength(1);
    expect(distance({ logprobs: logprobs.slice(-1) }, { logprobs: alone.logprobs.slice(-1) })).toBeLessThan(0.2);
  });

  test("the prefix cache goes by a picture's content, and a later turn runs no tower", async () => {
    const seen = await visionFolder("dense");
    using model = await loadModel(seen.folder, { ...SMALL, device, drafts: 3, vision: { maxTokens: 15 } });
    const system = { role: "system", content: "x".repeat(28) };
    const ask = (pictures, later = [], more = {}) =>
      model.generate({ messages: [system, asking(pictures, "?"), ...later], maxTokens: 1, logprobs: 20, ...more });
    const later = [{ role: "assistant", content: "So." }, asking([], "Why?")];
    const apart = await ask(["tall", "large"], later, { cacheScope: "other" });
    await ask(["tall", "large"]);
    // These push the whole of the last picture out of the tower's results.
    const swapped = await ask(["large", "tall"], later);
    await ask(["wide"]);
    using log = new CallLog();
    const again = await ask(["tall", "large"], later);
    expect([swapped, again].map((it) => it.usage.cachedTokens)).toEqual([0, 64]);
    expect(towerRuns(log)).toBe(0);
    expect(distance(again, apart)).toBeLessThan(0.2);
    expect(distance(swapped, apart)).toBeGreaterThan(0.2);
  });
});

test("a folder that was converted to FP8 still sees", async () => {
  const seen = await visionFolder("dense");
  const folder = join(temporaryFolder(), "fp8");
  await quantizeCheckpointFp8(seen.folder, folder, { device: cpu });
  using model = await loadModel(folder, { ...SMALL, device: cpu, drafts: 0 });
  expect(
    logprobError(await model.generate(requestFor(seen, "one", "forced")), seen.logprobs["one.forced"]),
  ).toBeLessThan(0.15);
});

test("a damaged vision_config or processor is read, or refused in clear words", async () => {
  const { config, processor } = await visionCase("dense");
  const decoder = readConfig(config);
  const failures = await unclearFailures(everyMutation({ tower: config.vision_config, processor }), (text) => {
    const given = JSON.parse(text || "null") ?? {};
    readVision({ ...config, vision_config: given.tower }, given.processor, decoder);
  });
  expect(failures).toEqual([]);
});

const without = (pattern) => (seen) => ({
  ...seen,
  weights: Object.fromEntries(Object.entries(seen.weights).filter(([name]) => !pattern.test(name))),
});

test.each([
  ["loaded without its vision tower", undefined, false],
  ["lacks the vision tower's weights", without(/visual/), undefined],
  ["lacks preprocessor_config.json", (seen) => ({ ...seen, processor: undefined }), undefined],
])("a model that is %s serves text, and says why it takes no picture", async (why, change, vision) => {
  const seen = await visionFolder("dense", change);
  using model = await loadModel(seen.folder, { ...SMALL, device: cpu, vision });
  expect(model.pictures).toBeUndefined();
  expect((await model.generate({ prompt: "a", maxTokens: 1 })).ids).toHaveLength(1);
  await expectFailure(model.generate(requestFor(seen, "one")), "ERR_ARGUMENT", why);
  if (change) await expectFailure(loadModel(seen.folder, { device: cpu, vision: true }), "ERR_ARGUMENT", why);
});

const withConfig = (more) => (seen) => ({ ...seen, config: { ...seen.config, ...more(seen.config) } });

test.each([
  ["merger.norm.bias", without(/merger\.norm\.bias/)],
  ["out_hidden_size is 64", withConfig((it) => ({ vision_config: { ...it.vision_config, out_hidden_size: 64 } }))],
  ["image_token_id is 448", withConfig(() => ({ image_token_id: 448 }))],
  ["the patches differ", (seen) => ({ ...seen, processor: {} })],
])("a tower with a fault in %s leaves a text model, unless it is asked for", async (fault, change) => {
  const { folder } = await visionFolder("dense", change);
  await expect(loadModel(folder, { device: cpu, vision: true })).rejects.toThrow(fault);
  using warning = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  using model = await loadModel(folder, { ...SMALL, device: cpu });
  expect(model.pictures).toBeUndefined();
  expect(warning).toHaveBeenCalledWith(expect.stringContaining(fault), "WarpfuseWarning");
});
