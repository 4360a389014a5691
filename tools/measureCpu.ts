// Times a language model on the CPU, which uses one core.
// Usage: node tools/measureCpu.ts [MODEL] [--prompt 512] [--tokens 64] [--quantize int8|fp8|int4]
// Its report is kept as packages/llm/bench/cpu.json.
import { parseArgs } from "node:util";
import { type LoadModelOptions, loadModel } from "../packages/llm/dist/index.js";
import type { CpuRow, Rates } from "./report/recordings.ts";
import { saveHostReport } from "./saveHostReport.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    prompt: { type: "string", default: "512" },
    tokens: { type: "string", default: "64" },
    quantize: { type: "string" },
  },
});
const [name = "HuggingFaceTB/SmolLM2-135M-Instruct"] = positionals;

interface Moment {
  readonly wall: number;
  readonly cpu: number;
}

/** In seconds. On a busy machine the process's CPU time is the steadier measure. */
function now(): Moment {
  const { user, system } = process.cpuUsage();
  return { wall: performance.now() / 1e3, cpu: (user + system) / 1e6 };
}

function rates(tokens: number, start: Moment, end: Moment): Rates {
  return { wall: tokens / (end.wall - start.wall), cpu: tokens / (end.cpu - start.cpu) };
}

const quantize = values.quantize as LoadModelOptions["quantize"];
const model = await loadModel(name, { device: "cpu", quantize, drafts: 0, prefixCache: false });

async function measure(promptTokens: number, maxTokens: number): Promise<CpuRow> {
  const ids = Array.from({ length: promptTokens }, (_, i) => (7919 * i) % model.vocabulary);
  const start = now();
  const moments: Moment[] = [];
  for await (const _ of model.stream({ ids, maxTokens, temperature: 0, ignoreEos: true })) moments.push(now());
  const decoding = rates(maxTokens - 1, moments[0], moments[moments.length - 1]);
  return { promptTokens, prefill: rates(promptTokens, start, moments[0]), decoding };
}

// The first tokens run before the JIT compilers have finished.
await measure(16, 4);
const rows: CpuRow[] = [];
for (const promptTokens of [32, Number(values.prompt)]) rows.push(await measure(promptTokens, Number(values.tokens)));
model.dispose();
saveHostReport("cpu", { weights: name, quantize, rows });
