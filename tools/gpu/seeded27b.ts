// A Qwen3.5 on seeded weights, by default of the 27B's size, behind the public API.
import { join } from "node:path";
import { type Device, scope, type Tensor } from "../../packages/core/dist/index.js";
import { openModelFolder, type Tokenizer } from "../../packages/hub/dist/index.js";
import { tensorsOf, type WeightSource } from "../../packages/layers/dist/index.js";
import { BatchingEngine } from "../../packages/llm/dist/engine/BatchingEngine.js";
import { loadRunner, type RunnerOptions } from "../../packages/llm/dist/engine/loadRunner.js";
import type { Runner } from "../../packages/llm/dist/engine/Runner.js";
import { LanguageModel } from "../../packages/llm/dist/LanguageModel.js";
import type { DecoderConfig } from "../../packages/llm/dist/models/DecoderConfig.js";
import { readConfig } from "../../packages/llm/dist/models/readConfig.js";
import { seededWeights } from "../../packages/llm/dist/models/seededWeights.js";
import { weightTable } from "../../packages/llm/dist/models/weightTable.js";
import { qwen3TowerTable } from "../../packages/vision/dist/index.js";
import { qwen27b } from "./qwen27b.ts";
import { seededTokenizer } from "./seededTokenizer.ts";

export const TOY = join(import.meta.dirname, "../../packages/llm/test/fixtures/qwen-chat");

/** Beside the layers' results, which add up to about 10. Sized for about three tokens a step with three drafts. */
const EMBEDDING_SIZE = 125;

/** Random weights accept no drafts. Here the last token weighs most in the trunk, and `mtp.fc` passes it on. */
function agreeing(source: WeightSource, { vocabulary, width }: DecoderConfig, size: number): WeightSource {
  function identityBesideZeros(device: Device): Tensor {
    const padded = device.zeros([width, 2 * width + 1], "bfloat16");
    padded.select(1, 0).fill(size);
    return padded
      .reshape([-1])
      .narrow(0, 0, 2 * width * width)
      .reshape([width, 2 * width]);
  }
  return {
    headers: source.headers,
    async read(name, device) {
      if (name.endsWith("embed_tokens.weight"))
        return device.randn([vocabulary, width], "bfloat16", { seed: 1, std: size });
      if (name === "mtp.pre_fc_norm_embedding.weight") return device.zeros([width], "bfloat16");
      if (name === "mtp.fc.weight") return scope(() => identityBesideZeros(device));
      return source.read(name === "mtp.norm.weight" ? "model.norm.weight" : name, device);
    },
  };
}

interface Chatting {
  /** Default: the toy's, grown to the model's vocabulary, which takes seconds. */
  readonly tokenizer?: Tokenizer;
  readonly chatTemplate?: string;
}

interface Seeded {
  readonly model: LanguageModel;
  readonly engine: BatchingEngine;
  readonly runner: Runner;
}

export function seeded27b(layers: number, isTiny: boolean, options: RunnerOptions): Promise<Seeded> {
  return seededModel(qwen27b(layers, isTiny), options);
}

export async function seededModel(
  json: Record<string, unknown>,
  options: RunnerOptions,
  { tokenizer, chatTemplate }: Chatting = {},
): Promise<Seeded> {
  const config = readConfig(json);
  const hasDrafts = options.drafts !== 0;
  const tower = options.vision && qwen3TowerTable(options.vision.tower, ["model.visual.patch_embed.proj.weight"]);
  const plain = seededWeights(tensorsOf([weightTable(config, { hasDrafts }), tower]), config);
  const runner = await loadRunner(config, hasDrafts ? agreeing(plain, config, EMBEDDING_SIZE) : plain, options);
  const folder = await openModelFolder(TOY);
  const engine = new BatchingEngine(runner);
  const model = new LanguageModel({
    engine,
    tokenizer: tokenizer ?? (await seededTokenizer(TOY, config.vocabulary)),
    folder,
    template: { chatTemplate },
  });
  return { model, engine, runner };
}

let prompts = 0;

/** No two begin alike, so the prefix cache saves nothing. */
export function freshPrompt(length: number, vocabulary: number): number[] {
  const first = ++prompts;
  return Array.from({ length }, (_, i) => (first + i * 7919) % vocabulary);
}
