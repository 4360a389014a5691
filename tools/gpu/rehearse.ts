import { join } from "node:path";
import { run } from "../shell.ts";

/** Each program, with the flags that make it short. */
const PROGRAMS = [
  ["checkSmallCard"],
  ["compareServers", "tiny", "--workloads=1-client,mixed"],
  ["measureEngine", "--requests=1"],
  ["measureImageRequests"],
  ["measureImageRequests", "--qwen"],
  ["measureImages", "--alone"],
  ["measureImages", "--alone", "--qwen"],
  ["measureLlm", "--quantize=int4"],
  ["measureLlm", "--quantize=fp8", "--moe"],
  ["measureLoras", "--only=INT8"],
  ["measureSchemas", "--requests=2"],
  ["measureServer", "--requests=1", "--input=8", "--output=8", "--schema"],
  ["measureVision", "--alone"],
];

/** Runs the programs that measure whole models on tiny ones, so that a broken one shows before a GPU is hired. */
export function rehearse(): void {
  const env = { ...process.env, WARPFUSE_DEVICE: "cpu", OUT: ".reports/rehearsal" };
  for (const [name, ...flags] of PROGRAMS) {
    console.log(`Rehearsing ${name}.`);
    run("node", [join(import.meta.dirname, `${name}.ts`), "--tiny", ...flags], {
      env,
      stdio: ["ignore", "ignore", "inherit"],
    });
  }
}
