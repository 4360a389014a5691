// Times steps in which every request has a schema of its own, beside steps without, and shows what the masks cost.
import { parseArgs } from "node:util";
import { device } from "../../packages/core/dist/index.js";
import { type Grammar, GrammarCompiler, type JsonSchema } from "../../packages/grammar/dist/index.js";
import { madeUpVocabulary } from "../../packages/grammar/testing/madeUpVocabulary.ts";
import { GREEDY } from "../../packages/llm/test/passes.ts";
import { saveReport } from "./saveReport.ts";
import { freshPrompt, seeded27b } from "./seeded27b.ts";

const { values: flags } = parseArgs({
  options: { requests: { type: "string", default: "64" }, tiny: { type: "boolean", default: false } },
});
const REQUESTS = Number(flags.requests);
const PROMPT = flags.tiny ? 16 : 256;
const STEPS = flags.tiny ? 4 : 100;
const gpu = device(flags.tiny ? undefined : "cuda");
const { model, engine, runner } = await seeded27b(flags.tiny ? 4 : 64, flags.tiny, {
  device: gpu,
  quantize: "fp8",
  drafts: 3,
});

/** Its strings are bounded and its list is long, so that seeded weights keep moving through it and never finish. */
function schemaOf(request: number): JsonSchema {
  const properties = {
    [`title${request}`]: { type: "string", maxLength: 80 },
    sku: { type: "string", pattern: "^[A-Z]{3}-\\d{4}$" },
    count: { type: "integer", minimum: 1, maximum: 100 + request },
    status: { enum: ["open", "shipped", "returned"] },
    note: { type: "string", maxLength: 200 },
  };
  return { type: "array", minItems: 50, items: { type: "object", properties, required: Object.keys(properties) } };
}

interface MaskedStep {
  readonly masks: number;
  /** The host's time to build them. */
  readonly milliseconds: number;
  /** How long the GPU stood between the end of the forward pass and the end of that work. */
  readonly idle: Promise<number>;
}

const maskedSteps: MaskedStep[] = [];
const openStep = runner.open.bind(runner);
runner.open = (pass, takeLogits) => {
  const { drafts, finish } = openStep(pass, takeLogits);
  const forwardEnd = gpu.currentStream.record();
  return {
    drafts,
    finish: (writeMasks) =>
      finish((maskAt) => {
        const start = performance.now();
        let masks = 0;
        writeMasks?.((row) => {
          masks++;
          return maskAt(row);
        });
        const milliseconds = performance.now() - start;
        maskedSteps.push({ masks, milliseconds, idle: gpu.currentStream.record().elapsedSince(forwardEnd) });
      }),
  };
};

const mean = (values: readonly number[]): number => values.reduce((sum, it) => sum + it, 0) / (values.length || 1);

/** Means over the steps that follow the last prompt. */
async function timeSteps(grammars: readonly Grammar[] = []): Promise<Record<string, number>> {
  const arrivals: number[] = [];
  const tokenCounts: number[] = [];
  let prefilling = REQUESTS;
  async function decode(seed: number): Promise<void> {
    const job = {
      prompt: freshPrompt(PROMPT, model.vocabulary),
      maxTokens: 20 * STEPS,
      endTokens: new Set<number>(),
      sampling: { ...GREEDY, temperature: 0.6, topK: 20, topP: 0.95, seed },
      grammar: grammars[seed],
    };
    let isFirst = true;
    await engine.run(job, ({ tokens }) => {
      if (isFirst) prefilling--;
      else if (prefilling === 0) {
        tokenCounts.push(tokens.length);
        if (seed === 0) arrivals.push(performance.now());
      }
      isFirst = false;
      return arrivals.length > STEPS + 1 ? 0 : undefined;
    });
  }
  maskedSteps.length = 0;
  await Promise.all(Array.from({ length: REQUESTS }, (_, seed) => decode(seed)));
  const masked = maskedSteps.slice(-STEPS - 1, -1);
  return {
    stepMilliseconds: (arrivals[STEPS + 1] - arrivals[1]) / STEPS,
    tokensAStep: mean(tokenCounts),
    masks: mean(masked.map(({ masks }) => masks)),
    maskMilliseconds: mean(masked.map(({ milliseconds }) => milliseconds)),
    idleMilliseconds: mean(await Promise.all(masked.map(({ idle }) => idle))),
  };
}

const compiler = new GrammarCompiler(madeUpVocabulary(model.vocabulary, 0.03));
const grammars = await Promise.all(
  Array.from({ length: REQUESTS }, (_, n) => compiler.compile({ schema: schemaOf(n) })),
);
// The first round with schemas also fills the grammars' caches.
const free = [await timeSteps()];
const withSchemas = [await timeSteps(grammars), await timeSteps(grammars)];
free.push(await timeSteps());
compiler.dispose();
model.dispose();
const stepOf = (rounds: Record<string, number>[]): number => mean(rounds.map((it) => it.stepMilliseconds));
saveReport("schemas", gpu, {
  requests: REQUESTS,
  keys: PROMPT,
  vocabulary: "made up",
  free,
  withSchemas,
  shareOfSteps: stepOf(free) / stepOf(withSchemas),
});
