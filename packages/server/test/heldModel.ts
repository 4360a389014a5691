import { setImmediate } from "node:timers/promises";
import { LanguageModel, loadModel } from "@warpfuse/llm";
import { afterAll, onTestFinished } from "vitest";
import { QWEN_CHAT, user } from "./servers.ts";

export const real = await loadModel(QWEN_CHAT, { device: "cpu", maxContext: 64 });
afterAll(() => real.dispose());
export const CHAT = "/v1/chat/completions";
export const HI = { messages: user("Hi"), max_tokens: 2 };
const WORD = real.tokenizer.encode(" star");

/** Its jobs get a first token at once, and the others when `release` is called. With `holdsPrompts` they stop at one chunk. */
export function heldModel({ holdsPrompts = false } = {}) {
  const [gate, failure, jobs] = [Promise.withResolvers(), Promise.withResolvers(), []];
  gate.promise.catch(() => {});
  const engine = {
    ...{ vocabulary: 448, maxContext: 2 ** 20, maxRequests: 2, drafts: 0, load: real.load, failure: failure.promise },
    async run(job, take) {
      jobs.push(job);
      job.onPromptProgress?.({ done: 1, total: job.prompt.length });
      while (holdsPrompts) await setImmediate().then(() => job.signal.throwIfAborted());
      const top = Array.from({ length: job.logprobs ?? 0 }, (_, i) => ({ id: 300 + i, logprob: -1 }));
      const logprobs = job.logprobs && [{ id: WORD[0], logprob: -1, top }];
      while (take({ tokens: WORD, logprobs, cachedTokens: 0 }) === undefined) {
        await Promise.all([gate.promise, setImmediate()]);
        job.signal.throwIfAborted();
      }
    },
  };
  const model = new LanguageModel({ engine, tokenizer: real.tokenizer, folder: { config: {}, generationConfig: {} } });
  onTestFinished(() => gate.resolve());
  const fail = (error) => [gate.reject(error), failure.resolve(error)];
  return { model, jobs, release: gate.resolve, fail };
}

export function freeModel() {
  const held = heldModel();
  held.release();
  return held.model;
}
