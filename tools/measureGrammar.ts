// The CPU time of compiling grammars, and of a decoding step's masks: 64 requests with 4 positions each.
// Usage: measureGrammar.ts [MODEL]   With no model, the vocabulary is made up and has Qwen3.5's size,
// and the report is kept as packages/grammar/bench/grammar.json.
import assert from "node:assert/strict";
import { type Constraint, GrammarCompiler } from "../packages/grammar/dist/index.js";
import { madeUpVocabulary } from "../packages/grammar/testing/madeUpVocabulary.ts";
import { Speaker } from "../packages/grammar/testing/Speaker.ts";
import { publishedVocabulary } from "./publishedVocabulary.ts";
import type { GrammarResults } from "./report/recordings.ts";
import { saveHostReport } from "./saveHostReport.ts";

const REQUESTS = 64;
const POSITIONS = 4;
/** Of a step's positions, so many become part of the reply. */
const ACCEPTED = 3;
const STEPS = 300;
const PROSE = "The parcel left the depot on Monday, and should reach the harbour office before the week is out. ";

const object = (properties: object): Record<string, unknown> => ({
  type: "object",
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
});

/** Its first key and its bounds differ with `variant`, so that nothing about it is cached. */
function orderSchema(variant: number): Record<string, unknown> {
  const line = object({
    sku: { type: "string", pattern: "^[A-Z]{3}-\\d{4}$" },
    count: { type: "integer", minimum: 1, maximum: 100 + variant },
    price: { type: "number" },
  });
  return object({
    [`summary${variant}`]: { type: "string" },
    email: { type: "string", format: "email" },
    placed: { type: "string", format: "date-time" },
    status: { enum: ["open", "shipped", "returned"] },
    lines: { type: "array", items: line, maxItems: 10 },
    note: { type: ["string", "null"], maxLength: 200 + variant },
  });
}

const order = (variant: number): object => ({
  [`summary${variant}`]: PROSE.repeat(3),
  email: "orders@example.org",
  placed: "2025-03-14T09:26:53Z",
  status: "shipped",
  lines: [1, 2, 3].map((count) => ({ sku: `ABC-000${count}`, count, price: 19.99 * count })),
  note: PROSE.repeat(2),
});

function xmlCall(variant: number): string {
  const text = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));
  const parameters = Object.entries(order(variant)).map(
    ([key, it]) => `<parameter=${key}>\n${text(it)}\n</parameter>\n`,
  );
  return `${PROSE}</think>\n\n<tool_call>\n<function=tool${variant}>\n${parameters.join("")}</function>\n</tool_call>`;
}

const twentyTools = (first: number): Constraint => ({
  tools: Array.from({ length: 20 }, (_, i) => ({
    name: `tool${first + i}`,
    strict: true,
    parameters: orderSchema(first + i),
  })),
  callFormat: "xml",
  reasoning: "open",
});

/** Of all threads, in milliseconds. */
function cpuTime(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

const vocabulary = process.argv[2] ? await publishedVocabulary(process.argv[2]) : madeUpVocabulary(248_320, 0.03);
const speaker = new Speaker(vocabulary);
using compiler = new GrammarCompiler(vocabulary);
const masks = new Int32Array(REQUESTS * POSITIONS * compiler.maskWords).fill(1);

const compiling: GrammarResults["compiling"] = {};
const steps: GrammarResults["steps"] = {};

async function timeCompiling(name: string, constraint: Constraint): Promise<void> {
  const start = cpuTime();
  await compiler.compile(constraint);
  compiling[name] = cpuTime() - start;
}

/** Each request says its text over and over, from a place of its own. */
async function timeSteps(name: string, make: (request: number) => [Constraint, string]): Promise<void> {
  const requests = [];
  for (let request = 0; request < REQUESTS; request++) {
    const [constraint, text] = make(request);
    const grammar = await compiler.compile(constraint);
    requests.push({ grammar, matcher: grammar.matcher(), ids: speaker.tokenize(text), at: 0, wait: request });
  }
  const times: number[] = [];
  for (let step = 0; step < REQUESTS + STEPS; step++) {
    const start = cpuTime();
    let offset = 0;
    for (const request of requests.filter((it) => step >= it.wait)) {
      if (request.at + POSITIONS > request.ids.length)
        Object.assign(request, { matcher: request.grammar.matcher(), at: 0 });
      for (const id of request.ids.slice(request.at, request.at + POSITIONS)) {
        request.matcher.fillMask(masks.subarray(offset, offset + compiler.maskWords));
        assert.ok(request.matcher.accept(id));
        offset += compiler.maskWords;
      }
      request.matcher.rollback(POSITIONS - ACCEPTED);
      request.at += ACCEPTED;
    }
    times.push(cpuTime() - start);
  }
  const mean = (part: number[]): number => part.reduce((a, b) => a + b) / part.length;
  const early = mean(times.slice(REQUESTS, REQUESTS + 50));
  steps[name] = { warm: mean(times.slice(-100)), early, worst: Math.max(...times) };
}

await timeCompiling("The first schema, with the threads' start and the vocabulary's index", {
  schema: { type: "object" },
});
await timeCompiling("Twenty strict tools", twentyTools(100));
await timeCompiling("Twenty more", twentyTools(200));
await timeCompiling("One schema", { schema: orderSchema(300) });
await timeSteps("Any object", () => [{ schema: { type: "object" } }, JSON.stringify(order(0), null, 2)]);
await timeSteps("One schema", () => [{ schema: orderSchema(0) }, JSON.stringify(order(0), null, 2)]);
await timeSteps("Twenty tools", (request) => [twentyTools(0), xmlCall(request % 20)]);
await timeSteps("64 schemas", (request) => [{ schema: orderSchema(request) }, JSON.stringify(order(request), null, 2)]);
saveHostReport("grammar", {
  weights: process.argv[2] ?? "made-up",
  tokens: vocabulary.tokens.length,
  compiling,
  steps,
});
