import { join } from "node:path";
import { loadTensors } from "@warpfuse/core";
import { relativeError } from "@warpfuse/core/kit";
import { cpu, describeDevices, expectFailure, expectMatch } from "@warpfuse/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { BatchingEngine } from "../dist/engine/BatchingEngine.js";
import { Runner } from "../dist/engine/Runner.js";
import { CHATS as CASES, QWEN_CHAT, seededCase, writeFolder } from "./folders.ts";
import { compareFp8 } from "./fp8.ts";
import { GREEDY, openRunner, stepwiseLogits } from "./passes.ts";

const [COUNT, REPEAT, REMEMBER] = CASES;
const ENDLESS = { maxTokens: 400, endTokens: new Set() };

async function tokensOf(engine, prompt, more = {}, onPass = () => {}) {
  const tokens = [];
  await engine.run({ prompt, maxTokens: 90, endTokens: new Set([0, 2]), sampling: GREEDY, ...more }, (pass) => {
    tokens.push(...pass.tokens);
    onPass();
  });
  return tokens;
}

describeDevices("the engine", (device) => {
  async function open(options = {}, change = (runner) => runner) {
    // Two passes are queued on the CPU too, as on a GPU.
    const engine = new BatchingEngine(change(await openRunner(QWEN_CHAT, { device, maxContext: 512, ...options })), 2);
    onTestFinished(() => engine.dispose());
    return engine;
  }

  test.each([undefined, "int8", "fp8"])(
    "gives qwen-chat's replies and logits, all asked at once (%s)",
    async (quantize) => {
      const engine = await open({ quantize });
      const replies = await Promise.all(CASES.map(({ ids }) => tokensOf(engine, ids)));
      expect(replies).toEqual(CASES.map(({ greedy }) => greedy));
      const { tensors } = await loadTensors(join(QWEN_CHAT, "expected.safetensors"), { device: cpu });
      for (const n of quantize === "fp8" ? [] : [0, 1, 2]) {
        using logits = await engine.logits([...CASES[n].ids, ...CASES[n].greedy]);
        expect(await relativeError(logits, tensors[n])).toBeLessThan(quantize ? 0.06 : 0.03);
      }
    },
    300_000,
  );

  test("qwen-chat in FP8 follows its rounded weights, row by row", async () => {
    const { faults, quantizedCalls } = await compareFp8(QWEN_CHAT, device, [...COUNT.ids, ...COUNT.greedy]);
    expect([faults, quantizedCalls > 0]).toEqual([[], true]);
  });

  test("a one-token prompt starts from a zero state, whatever ran before", async () => {
    const engine = await open({ maxRequests: 1, prefixCache: false });
    using before = await engine.logits([272]);
    await tokensOf(engine, REMEMBER.ids);
    using after = await engine.logits([272]);
    await expectMatch(after, before);
  });

  test("a reply may fill the context to its last token", async () => {
    const engine = await open({ maxContext: COUNT.ids.length + 5 });
    expect(await tokensOf(engine, COUNT.ids, { maxTokens: 5 })).toEqual(COUNT.greedy.slice(0, 5));
  });

  test("sampling follows the seed, and penalties are forgotten between jobs", async () => {
    const engine = await open();
    const run = (sampling) =>
      tokensOf(engine, REPEAT.ids, { maxTokens: 8, endTokens: new Set(), sampling: { ...GREEDY, ...sampling } });
    const [first, second, again] = await Promise.all([1, 2, 1].map((seed) => run({ temperature: 50, seed })));
    expect(again).toEqual(first);
    expect(second).not.toEqual(first);
    expect(new Set(first).size).toBeGreaterThan(4);
    const penalised = await run({ repetitionPenalty: 1000 });
    expect(penalised).not.toEqual(REPEAT.greedy.slice(0, 8));
    expect(await run({ repetitionPenalty: 1000 })).toEqual(penalised);
    expect(await run({})).toEqual(REPEAT.greedy.slice(0, 8));
  });

  test("an abort frees a job's memory at once, running or waiting, and leaks nothing", async () => {
    const engine = await open({ maxRequests: 1 });
    await tokensOf(engine, REMEMBER.ids);
    const { liveBytes } = device.memory();
    const running = new AbortController();
    const waiting = new AbortController();
    const seen = [];
    function onPass() {
      seen.push(engine.load);
      waiting.abort(new Error("while waiting"));
      if (seen.length < 3) return;
      running.abort(new Error("while running"));
      seen.push(engine.load);
    }
    await Promise.all([
      expect(tokensOf(engine, COUNT.ids, { ...ENDLESS, signal: running.signal }, onPass)).rejects.toThrow(
        "while running",
      ),
      expect(tokensOf(engine, COUNT.ids, { signal: waiting.signal })).rejects.toThrow("while waiting"),
    ]);
    expect(seen.map(({ running, waiting }) => `${running}+${waiting}`)).toEqual(["1+1", "1+0", "1+0", "0+0"]);
    expect(seen.slice(2).map(({ pages, slots }) => [pages > 0, slots > 0])).toEqual([
      [true, true],
      [false, false],
    ]);
    expect(await tokensOf(engine, REMEMBER.ids)).toEqual(REMEMBER.greedy);
    expect(device.memory().liveBytes).toBeLessThanOrEqual(liveBytes);
  });

  test("when pages run out, jobs are pre-empted and resume with their penalties", async () => {
    const job = { maxTokens: 60, endTokens: new Set(), sampling: { ...GREEDY, frequencyPenalty: 0.05 } };
    const prompts = [COUNT, CASES[8]].map(({ ids }) => ids);
    const resumed = [];
    function watched(runner) {
      const run = runner.run.bind(runner);
      runner.run = (pass) => {
        for (const { firstRow } of pass.chunks ?? []) resumed.push(firstRow?.history.generated.length);
        return run(pass);
      };
      return runner;
    }
    const roomy = await open();
    const scarce = await open({ maxContext: 100, prefixCache: false }, (runner) =>
      Object.assign(watched(runner), { capacity: { ...runner.capacity, pages: 3 } }),
    );
    const [got, want] = await Promise.all(
      [scarce, roomy].map((engine) => Promise.all(prompts.map((ids) => tokensOf(engine, ids, job)))),
    );
    expect(got).toEqual(want);
    expect(Math.max(...resumed)).toBeGreaterThan(20);
  }, 120_000);

  test("a pass that fails fails its jobs, and later ones run", async () => {
    const engine = await open();
    const breakNext = () => vi.spyOn(Runner.prototype, "run").mockImplementationOnce(() => expect.fail("no room"));
    await expect(tokensOf(engine, COUNT.ids, {}, breakNext)).rejects.toThrow("no room");
    vi.restoreAllMocks();
    expect(await tokensOf(engine, REPEAT.ids)).toEqual(REPEAT.greedy);
  });

  test("disposal fails the unfinished jobs", async () => {
    const engine = await open({ maxRequests: 1 });
    const calls = [
      tokensOf(engine, COUNT.ids, {}, () => queueMicrotask(() => engine.dispose())),
      tokensOf(engine, COUNT.ids),
      engine.logits([1]),
    ];
    await Promise.all(calls.map((it) => expectFailure(it, "ERR_DISPOSED", "the model is disposed")));
    await expectFailure(tokensOf(engine, [1]), "ERR_DISPOSED", "the model is disposed");
  });

  test("a prompt longer than a chunk gives what other cuts of it give [large]", async () => {
    const seeded = await seededCase("qwen2");
    const weights = Object.fromEntries(Object.entries(seeded.weights).filter(([name]) => !name.includes("layers.1")));
    const runner = await openRunner(
      await writeFolder({ config: { ...seeded.config, num_hidden_layers: 1 }, weights }),
      { device },
    );
    const engine = new BatchingEngine(
      Object.assign(runner, { capacity: { ...runner.capacity, rows: { shared: 2048, alone: 2048, scored: 512 } } }),
    );
    onTestFinished(() => engine.dispose());
    const ids = Array.from({ length: 2051 }, (_, i) => (i * i + 7 * i) % 443);
    const [token] = await tokensOf(engine, ids, { maxTokens: 1 });
    using logits = await engine.logits(ids);
    using want = stepwiseLogits(runner, ids, [1000, 1049]);
    await expectMatch(logits, want, { rowError: 0.03 });
    const last = await logits.select(0, -1).toArray();
    expect(Math.max(...last) - last[token]).toBeLessThan(0.05);
  }, 300_000);
});
