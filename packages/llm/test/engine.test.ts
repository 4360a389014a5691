import { readFileSync } from "node:fs";
import { join } from "node:path";
import { loadTensors } from "@warpfuse/core";
import { relativeError } from "@warpfuse/core/kit";
import { cpu, describeDevices, expectFailure, expectMatch } from "@warpfuse/testing";
import { expect, onTestFinished, test } from "vitest";
import { SerialEngine } from "../dist/engine/SerialEngine.js";
import { QWEN_CHAT, seededCase, writeFolder } from "./folders.ts";
import { openRunner, stepwiseLogits } from "./passes.ts";

const CASES = JSON.parse(readFileSync(join(QWEN_CHAT, "expected.json"), "utf8"));
const [COUNT, REPEAT, REMEMBER] = CASES;
const PENALTIES = { presencePenalty: 0, frequencyPenalty: 0, repetitionPenalty: 1 };
const GREEDY = { temperature: 0, topK: 0, topP: 1, minP: 0, seed: 0, ...PENALTIES };

const jobOf = (prompt, more = {}) => ({ prompt, maxTokens: 90, endTokens: new Set([0, 2]), sampling: GREEDY, ...more });

async function tokensOf(passes) {
  const tokens = [];
  for await (const pass of passes) tokens.push(...pass);
  return tokens;
}

describeDevices("the engine", (device) => {
  async function open(options = {}, folder = QWEN_CHAT) {
    const engine = new SerialEngine(await openRunner(folder, { device, maxContext: 512, ...options }));
    onTestFinished(() => engine.dispose());
    return engine;
  }

  test.each([undefined, "int8", "fp8"])(
    "gives qwen-chat's replies and logits, all asked at once (%s)",
    async (quantize) => {
      const engine = await open({ quantize });
      const replies = await Promise.all(CASES.map(({ ids }) => tokensOf(engine.run(jobOf(ids)))));
      expect(replies).toEqual(CASES.map(({ greedy }) => greedy));
      const { tensors } = await loadTensors(join(QWEN_CHAT, "expected.safetensors"), { device: cpu });
      for (const n of [0, 1, 2]) {
        using logits = await engine.logits([...CASES[n].ids, ...CASES[n].greedy]);
        expect(await relativeError(logits, tensors[n])).toBeLessThan({ int8: 0.06, fp8: 0.1 }[quantize] ?? 0.03);
      }
    },
    300_000,
  );

  test("a one-token prompt starts from a zero state, whatever ran before", async () => {
    const engine = await open();
    using before = await engine.logits([272]);
    await tokensOf(engine.run(jobOf(REMEMBER.ids)));
    using after = await engine.logits([272]);
    await expectMatch(after, before);
  });

  test("a reply may fill the context to its last token", async () => {
    const engine = await open({ maxContext: COUNT.ids.length + 5 });
    expect(await tokensOf(engine.run(jobOf(COUNT.ids, { maxTokens: 5 })))).toEqual(COUNT.greedy.slice(0, 5));
  });

  test("sampling follows the seed, and penalties are forgotten between jobs", async () => {
    const engine = await open();
    const run = (sampling) =>
      tokensOf(
        engine.run(jobOf(REPEAT.ids, { maxTokens: 8, endTokens: new Set(), sampling: { ...GREEDY, ...sampling } })),
      );
    const [first, second, again] = await Promise.all([1, 2, 1].map((seed) => run({ temperature: 50, seed })));
    expect(again).toEqual(first);
    expect(second).not.toEqual(first);
    expect(new Set(first).size).toBeGreaterThan(4);
    const penalised = await run({ repetitionPenalty: 1000 });
    expect(penalised).not.toEqual(REPEAT.greedy.slice(0, 8));
    expect(await run({ repetitionPenalty: 1000 })).toEqual(penalised);
    expect(await run({})).toEqual(REPEAT.greedy.slice(0, 8));
  });

  test("a job that is left, forgotten or aborted frees its turn, and leaks nothing", async () => {
    const engine = await open();
    const { liveBytes } = device.memory();
    const endless = { maxTokens: 400, endTokens: new Set() };
    for await (const _ of engine.run(jobOf(COUNT.ids, endless))) break;
    await engine.run(jobOf(REMEMBER.ids))[Symbol.asyncIterator]().next();

    const [running, waiting] = [new AbortController(), new AbortController()];
    const passes = engine.run(jobOf(COUNT.ids, { ...endless, signal: running.signal }))[Symbol.asyncIterator]();
    await passes.next();
    const queued = tokensOf(engine.run(jobOf(COUNT.ids, { signal: waiting.signal })));
    waiting.abort(new Error("while waiting"));
    await expect(queued).rejects.toThrow("while waiting");
    running.abort(new Error("while running"));
    await expect(passes.next()).rejects.toThrow("while running");

    expect(await tokensOf(engine.run(jobOf(REMEMBER.ids)))).toEqual(REMEMBER.greedy);
    expect(device.memory().liveBytes).toBeLessThanOrEqual(liveBytes);
  });

  test("disposal fails the unfinished jobs", async () => {
    const engine = await open();
    const running = engine.run(jobOf(COUNT.ids))[Symbol.asyncIterator]();
    await running.next();
    const waiting = [tokensOf(engine.run(jobOf(COUNT.ids))), engine.logits([1])];
    engine.dispose();
    const calls = [...waiting, running.next(), tokensOf(engine.run(jobOf([1])))];
    await Promise.all(calls.map((it) => expectFailure(it, "ERR_DISPOSED", "the model is disposed")));
  });

  test("a prompt longer than a chunk gives what other cuts of it give [large]", async () => {
    const seeded = await seededCase("qwen2");
    const weights = Object.fromEntries(Object.entries(seeded.weights).filter(([name]) => !name.includes("layers.1")));
    const runner = await openRunner(
      await writeFolder({ config: { ...seeded.config, num_hidden_layers: 1 }, weights }),
      { device },
    );
    const engine = new SerialEngine(runner);
    onTestFinished(() => engine.dispose());
    const ids = Array.from({ length: 2051 }, (_, i) => (i * i + 7 * i) % 443);
    const [token] = await tokensOf(engine.run(jobOf(ids, { maxTokens: 1 })));
    using logits = await engine.logits(ids);
    using want = stepwiseLogits(runner, ids, [1000, 1049]);
    await expectMatch(logits, want, { rowError: 0.03 });
    const last = await logits.select(0, -1).toArray();
    expect(Math.max(...last) - last[token]).toBeLessThan(0.05);
  }, 300_000);
});
