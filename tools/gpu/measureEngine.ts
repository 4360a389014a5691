// Times steps with drafts for many requests at once, by the wall clock and through the public `stream`.
import { parseArgs } from "node:util";
import { device } from "../../packages/core/dist/index.js";
import { saveReport } from "./saveReport.ts";
import { freshPrompt, seededModel } from "./seeded27b.ts";
import { subjectOf } from "./subjectOf.ts";
import { timeStepCalls } from "./timeLayerCalls.ts";

const { values: flags } = parseArgs({
  options: {
    requests: { type: "string", default: "1,16,64" },
    "drafts-in-float": { type: "boolean", default: false },
    moe: { type: "boolean", default: false },
    tiny: { type: "boolean", default: false },
  },
});
const [DRAFTS, KEYS, STEPS, LONG_PROMPT] = flags.tiny ? [3, 16, 4, 64] : [3, 1024, 64, 8192];
const [gpu, draftsInFloat] = [device(flags.tiny ? undefined : "cuda"), flags["drafts-in-float"]];
const { config, ending } = subjectOf(flags);
const { model, runner } = await seededModel(config, {
  ...{ device: gpu, quantize: "fp8", drafts: DRAFTS, draftsInFloat },
});

/** The mean of the steps that follow the last prompt, and of the tokens that each gives a request. */
async function timeSteps(requests: number): Promise<{ milliseconds: number; tokens: number }> {
  const [arrivals, counted] = [[] as number[], { waiting: requests, tokens: 0, deltas: 0 }];
  async function read(seed: number): Promise<void> {
    let isFirst = true;
    for await (const { ids } of model.stream({ ids: freshPrompt(KEYS, model.vocabulary), ignoreEos: true, seed })) {
      if (arrivals.length > STEPS) return;
      if (isFirst) counted.waiting--;
      else if (counted.waiting === 0) {
        counted.tokens += ids.length;
        counted.deltas++;
        if (seed === 0) arrivals.push(performance.now());
      }
      isFirst = false;
    }
  }
  await Promise.all(Array.from({ length: requests }, (_, seed) => read(seed)));
  return { milliseconds: (arrivals[STEPS] - arrivals[0]) / STEPS, tokens: counted.tokens / counted.deltas };
}

async function timeFirstToken(): Promise<number> {
  await gpu.synchronize();
  const start = performance.now();
  await model.generate({ ids: freshPrompt(LONG_PROMPT, model.vocabulary), maxTokens: 1 });
  return performance.now() - start;
}

const counts = flags.requests.split(",").map(Number);
const [steps, calls]: Record<number, object>[] = [{}, {}];
for (const requests of counts) steps[requests] = await timeSteps(requests);
const [, first] = [await timeFirstToken(), await timeFirstToken()];
for (const requests of draftsInFloat ? [] : counts)
  calls[requests] = await timeStepCalls(runner, KEYS, { size: requests, depth: DRAFTS });
model.dispose();
saveReport(`engine${draftsInFloat ? "-float-drafts" : ""}${ending}`, gpu, {
  ...{ drafts: DRAFTS, keys: KEYS, capacity: runner.capacity },
  ...{ steps, firstTokenMilliseconds: { [LONG_PROMPT]: first }, calls },
});
