import { setImmediate } from "node:timers/promises";
import { openModelFolder } from "@warpfuse/hub";
import { LanguageModel } from "../../dist/LanguageModel.js";
import type { Job } from "../../src/engine/Engine.ts";

const fixture = await openModelFolder(new URL("../fixtures/qwen-chat", import.meta.url));
export const tokenizer = await fixture.tokenizer();
export const messages = [{ role: "user", content: "Hi" }] as const;

/** A model that writes `script` whatever it is asked, `perPass` tokens a pass. */
export function scriptedModel(script: string, { perPass = 1, maxContext = 1000, folder = {}, template = {} } = {}) {
  const seen = { jobs: [] as Job[], running: 0, disposals: 0 };
  const engine = {
    vocabulary: 512,
    maxContext,
    async run(job, take) {
      seen.jobs.push(job);
      seen.running++;
      try {
        const ids = tokenizer.encode(script);
        for (let start = 0; start < ids.length; start += perPass) {
          await setImmediate();
          job.signal?.throwIfAborted();
          if (take({ tokens: ids.slice(start, start + perPass), cachedTokens: 0 }) !== undefined) break;
        }
      } finally {
        seen.running--;
      }
    },
    logits: () => Promise.reject(new Error("a script has no logits")),
    follow: () => Promise.reject(new Error("a script has no ranks")),
    dispose: () => seen.disposals++,
  };
  return { model: new LanguageModel({ engine, tokenizer, folder: { ...fixture, ...folder }, template }), seen };
}
