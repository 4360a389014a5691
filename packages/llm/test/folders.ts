// Model folders for tests.
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { loadTensors, saveTensors, type Tensor } from "@warpfuse/core";
import { cpu, temporaryFolder } from "@warpfuse/testing";
import { readConfig } from "../dist/models/readConfig.js";
import { seededWeights } from "../dist/models/seededWeights.js";

type Json = Record<string, unknown>;

export const QWEN_CHAT = fileURLToPath(new URL("fixtures/qwen-chat", import.meta.url));

/** transformers' replies to 16 conversations, and the steps that they take with three drafts. */
export const CHATS = JSON.parse(readFileSync(join(QWEN_CHAT, "expected.json"), "utf8"));

/** The greedy request of one of `CHATS`. */
export const requestOf = ({ messages, tools, enable_thinking: thinking }, more = {}) => ({
  messages,
  tools,
  thinking,
  temperature: 0,
  ...more,
});

export interface SeededCase {
  readonly config: Json;
  readonly weights: Record<string, Tensor>;
  readonly ids: number[];
  /** transformers', in FP32. */
  readonly logits: Tensor;
}

async function readCase(name: string): Promise<SeededCase> {
  const file = await loadTensors(new URL(`fixtures/${name}.safetensors`, import.meta.url), { device: cpu });
  const { config, tensors, ids } = JSON.parse(file.metadata.case);
  const source = seededWeights(tensors, readConfig(config));
  const { logits, ...weights }: Record<string, Tensor> = file.tensors;
  for (const { name } of tensors) weights[name] = await source.read(name, cpu);
  return { config, weights, ids, logits };
}

const cases = new Map<string, SeededCase>();

/** A case is kept for the next test. */
async function keptCase(name: string): Promise<SeededCase> {
  const found = cases.get(name) ?? (await readCase(name));
  cases.set(name, found);
  return found;
}

/** A case of tools/oracle/make_llm_cases.py, with the weights that its names give. */
export const seededCase = (name: string): Promise<SeededCase> => keptCase(`seeded/${name}`);

/** A case of tools/oracle/make_packed_cases.py: what a library packed, and seeded weights for the rest. */
export const packedCase = (name: string): Promise<SeededCase> => keptCase(`packed/${name}`);

/** A folder with qwen-chat's tokenizer, until the test ends. */
export async function writeFolder({ config, weights }: Pick<SeededCase, "config" | "weights">): Promise<string> {
  const folder = temporaryFolder();
  writeFileSync(join(folder, "config.json"), JSON.stringify(config));
  for (const file of ["tokenizer.json", "tokenizer_config.json"])
    copyFileSync(join(QWEN_CHAT, file), join(folder, file));
  await saveTensors(join(folder, "model.safetensors"), weights);
  return folder;
}
