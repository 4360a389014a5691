// Compares folders from tools/oracle/make_qwen.py with the logits that transformers left in them.
// Usage: checkQwenFolders.ts [--device NAME] FOLDER...
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { loadTensors } from "../packages/core/dist/index.js";
import { relativeError } from "../packages/core/dist/kit.js";
import { loadModel } from "../packages/llm/dist/index.js";

const { values: flags, positionals } = parseArgs({ allowPositionals: true, options: { device: { type: "string" } } });

for (const folder of positionals) {
  const jsonOf = <T>(name: string): T => JSON.parse(readFileSync(join(folder, name), "utf8"));
  const cases = jsonOf<{ ids: number[]; greedy: number[] }[]>("expected.json");
  // transformers leaves an FP8 model's activations unrounded, and we do not.
  const allowed = "quantization_config" in jsonOf<object>("config.json") ? 0.15 : 0.03;
  const { tensors } = await loadTensors(join(folder, "expected.safetensors"), { device: "cpu" });
  using model = await loadModel(folder, { ...flags, maxContext: 512 });
  const errors: number[] = [];
  for (const [n, want] of Object.entries(tensors)) {
    using logits = await model.logits([...cases[Number(n)].ids, ...cases[Number(n)].greedy]);
    errors.push(await relativeError(logits, want));
  }
  const isClose = errors.length > 0 && errors.every((it) => it < allowed);
  console.log(`${folder}: ${errors.map((it) => `${(100 * it).toFixed(1)}%`).join(", ")}${isClose ? "" : ": FAILED"}`);
  if (!isClose) process.exitCode = 1;
}
