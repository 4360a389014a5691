// Serves a Qwen3.5 of the 27B's size on seeded weights, and runs `warpfuse bench` against it. Flags go on to that.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { device } from "../../packages/core/dist/index.js";
import { serve } from "../../packages/server/dist/index.js";
import { saveReport } from "./saveReport.ts";
import { seeded27b } from "./seeded27b.ts";

const flags = process.argv.slice(2).filter((it) => it !== "--tiny");
const isTiny = process.argv.includes("--tiny");
const gpu = device(isTiny ? undefined : "cuda");
const { model } = await seeded27b(isTiny ? 4 : 64, isTiny, { device: gpu, quantize: "fp8", drafts: 3 });
const server = await serve(model, { name: "Qwen3.5-27B-FP8", port: 0 });
try {
  const command = ["packages/cli/bin/warpfuse.js", "bench", server.url, "--json", ...flags];
  saveReport("server", gpu, JSON.parse((await promisify(execFile)(process.execPath, command)).stdout));
} finally {
  await server.close();
  model.dispose();
}
