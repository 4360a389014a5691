// Whole models on the portable programs, from what the programs in tools/gpu recorded under WARPFUSE_PORTABLE=1.
import { table } from "./markdownTable.ts";
import { readJson } from "./shell.ts";

export function portableModels(): string {
  const llm = readJson<{ tokenMilliseconds: { sampled: number }; firstTokenMilliseconds: Record<string, number> }>(
    "packages/llm/bench/llm-fp8.portable.json",
  );
  const { denoising } = readJson<{ denoising: { model: string; mode: string; steps: number; milliseconds: number }[] }>(
    "packages/diffusion/bench/images.portable.json",
  );
  return table(
    ["Work", "ms"],
    [
      ["Qwen3.5-27B in FP8, a token", llm.tokenMilliseconds.sampled.toFixed(1)],
      ["The first token of 8192", llm.firstTokenMilliseconds[8192].toFixed(0)],
      ...denoising.map((it) => [`${it.model} in ${it.mode}, ${it.steps} steps`, it.milliseconds.toFixed(0)]),
    ],
  );
}
