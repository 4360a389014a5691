// Serves a Qwen3.5 on seeded weights, and runs `warpfuse bench` against it. Flags go on to that.
// With --schema it makes two runs with schemas between two without, and compares their steps a second.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { device } from "../../packages/core/dist/index.js";
import { serve } from "../../packages/server/dist/index.js";
import { saveReport } from "./saveReport.ts";
import { seededModel } from "./seeded27b.ts";
import { subjectOf } from "./subjectOf.ts";

interface Run {
  readonly rows: readonly { readonly requests: number; readonly stepsPerSecond: number }[];
}

const flags = process.argv.slice(2).filter((it) => !["--tiny", "--schema", "--moe"].includes(it));
const isTiny = process.argv.includes("--tiny");
const gpu = device(isTiny ? undefined : "cuda");
const { name, config, ending } = subjectOf({ moe: process.argv.includes("--moe"), tiny: isTiny });
const { model } = await seededModel(config, { device: gpu, quantize: "fp8", drafts: 3 });
const server = await serve(model, { name: `${name}-FP8`, port: 0 });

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
  if (process.argv.includes("--schema")) saveReport(`serverSchemas${ending}`, gpu, await compareSchemas());
  else saveReport(`server${ending}`, gpu, await bench());
} finally {
  await server.close();
  model.dispose();
}
