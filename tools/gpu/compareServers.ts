// Puts the same loads on Warpfuse's server and on vLLM's, with one client, and records each side.
//   node tools/gpu/compareServers.ts NAME [--model FOLDER] [--vllm URL] [--workloads A,B] [-- FLAG...]
// It starts Warpfuse's server itself, with the flags. Where a card cannot hold both, each side takes a command of its own.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { type LoadShape, measureLoad, modelOf, type Target } from "../../packages/cli/dist/load/measureLoad.js";
import { startServer } from "../../packages/cli/dist/load/startServer.js";
import { device } from "../../packages/core/dist/index.js";
import { readJson } from "../shell.ts";
import { reportPath, writeReport } from "./saveReport.ts";
import { type ServingResults, WORKLOADS, type Workload } from "./servingWorkloads.ts";

const { values: flags, positionals } = parseArgs({
  options: {
    model: { type: "string" },
    vllm: { type: "string" },
    workloads: { type: "string", default: Object.keys(WORKLOADS).join() },
    tiny: { type: "boolean", default: false },
  },
  allowPositionals: true,
});
const [name, ...serveFlags] = positionals;
const folder = flags.model ?? (flags.tiny && join(import.meta.dirname, "../../packages/llm/test/fixtures/qwen-chat"));
const chosen = flags.workloads.split(",");
assert(name && (folder || flags.vllm), "Give the recording a name, and --model, --vllm or both.");
for (const it of chosen) assert(it in WORKLOADS, `"${it}" is none of ${Object.keys(WORKLOADS).join(", ")}.`);

const WARM_UP_TOKENS = 8;

function shapeOf(workload: Workload): LoadShape {
  const shrunk = (size: number, least: number): number => (flags.tiny ? Math.max(Math.ceil(size / 256), least) : size);
  return {
    ...workload,
    requests: shrunk(workload.requests, Math.min(workload.requests, 2)),
    input: shrunk(workload.input, 1),
    output: shrunk(workload.output, Math.min(workload.output, 4)),
    schema: false,
    promptIds: [10, flags.tiny ? 400 : 200_010],
    sampling: { temperature: 0.6, top_k: 20, top_p: 0.95 },
  };
}

/** Saves after each workload. Those of an earlier command stay in the file, unless they are run again. */
async function record(
  side: string,
  target: Target,
  facts: Omit<ServingResults, "commit" | "workloads">,
): Promise<void> {
  const report = `${name}.${side}`;
  const workloads = { ...(existsSync(reportPath(report)) && readJson<ServingResults>(reportPath(report)).workloads) };
  const model = await modelOf(target);
  for (const title of chosen) {
    const shape = shapeOf(WORKLOADS[title]);
    // A server may compile kernels for a new shape.
    await measureLoad(target, model, { ...shape, rounds: 1, output: WARM_UP_TOKENS });
    const { rounds, input, output, spread } = shape;
    const result = await measureLoad(target, model, shape);
    workloads[title] = { rounds, input, output, spread, ...result };
    writeReport(report, device(), { ...facts, workloads });
    console.log(
      side,
      title,
      JSON.stringify(result, (_, it) => (typeof it === "number" ? Number(it.toFixed(2)) : it)),
    );
    if (result.failures.length > 0) process.exitCode = 1;
  }
}

if (folder) {
  const start = performance.now();
  using server = await startServer(folder, serveFlags);
  const readySeconds = (performance.now() - start) / 1000;
  console.log(`warpfuse is ready after ${readySeconds.toFixed(1)} s`);
  await record("warpfuse", server, { server: ["Warpfuse", ...serveFlags].join(" "), readySeconds });
}
if (flags.vllm) {
  const { version } = (await (await fetch(`${flags.vllm}/version`)).json()) as { version: string };
  await record("vllm", { url: flags.vllm, apiKey: undefined }, { server: `vLLM ${version}` });
}
