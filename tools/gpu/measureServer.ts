// Serves a Qwen3.5 of the 27B's size on seeded weights, and runs `warpfuse bench` against it. Flags go on to that.
// With --schema it runs without, with, with and without schemas, and reports the share of the steps a second that they keep.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { device } from "../../packages/core/dist/index.js";
import { serve } from "../../packages/server/dist/index.js";
import { saveReport } from "./saveReport.ts";
import { seeded27b } from "./seeded27b.ts";

interface Run {
  readonly rows: readonly { readonly requests: number; readonly stepsPerSecond: number }[];
}

const flags = process.argv.slice(2).filter((it) => it !== "--tiny" && it !== "--schema");
const isTiny = process.argv.includes("--tiny");
const gpu = device(isTiny ? undefined : "cuda");
const { model } = await seeded27b(isTiny ? 4 : 64, isTiny, { device: gpu, quantize: "fp8", drafts: 3 });
const server = await serve(model, { name: "Qwen3.5-27B-FP8", port: 0 });

async function bench(...more: string[]): Promise<Run> {
  const command = ["packages/cli/bin/warpfuse.js", "bench", server.url, "--json", ...flags, ...more];
  return JSON.parse((await promisify(execFile)(process.execPath, command)).stdout);
}

async function compareSchemas(): Promise<object> {
  const runs = [await bench(), await bench("--schema"), await bench("--schema"), await bench()];
  const shares = runs[0].rows.map(({ requests }, row) => {
    const [before, first, second, after] = runs.map(({ rows }) => rows[row].stepsPerSecond);
    return { requests, stepsKept: (first + second) / (before + after) };
  });
  return { runs, shares };
}

try {
  if (process.argv.includes("--schema")) saveReport("serverSchemas", gpu, await compareSchemas());
  else saveReport("server", gpu, await bench());
} finally {
  await server.close();
  model.dispose();
}
