import { type TensorListing, WarpfuseError } from "@warpfuse/core";
import { expectArguments, expectKeys, isRecord, type JsonObject } from "@warpfuse/core/kit";
import type { DownloadOptions, FileSource } from "./FileSource.ts";
import { readObject } from "./folderFiles.ts";
import { loadTokenizer } from "./loadTokenizer.ts";
import { imageProcessorOf, listWeights, openFiles, requiredObject } from "./openFiles.ts";
import { ggufAdvice } from "./otherFormats.ts";
import type { Tokenizer } from "./Tokenizer.ts";

export interface FolderOptions extends DownloadOptions {
  /** Sees config.json before any other file is downloaded, and throws to refuse the model. */
  readonly checkConfig?: (config: JsonObject) => unknown;
}

/** A model in Hugging Face's layout. */
export interface ModelFolder {
  readonly path: string;
  /** config.json, with hf_quant_config.json as its `quantization_config` if it has none of its own. */
  readonly config: JsonObject;
  /** generation_config.json, or `{}`. */
  readonly generationConfig: JsonObject;
  /** Lists the tensors. A Hub model's safetensors files are downloaded now. */
  weights(): Promise<TensorListing>;
  tokenizer(): Promise<Tokenizer>;
  /** The settings of its image processor, if it has one. */
  imageProcessor(): Promise<JsonObject | undefined>;
}

/** Older versions of ModelOpt describe their quantisation only in a file of its own. */
async function readModelConfig(source: FileSource): Promise<JsonObject> {
  const config = await requiredObject(source, "config.json");
  if (config.quantization_config) return config;
  await source.fetch(["hf_quant_config.json"], "optional");
  const { quantization } = (await readObject(source.path, "hf_quant_config.json")) ?? {};
  return isRecord(quantization) && quantization.quant_algo ? { ...config, quantization_config: quantization } : config;
}

/** Opens a folder, or else a Hub id such as "Qwen/Qwen3-0.6B", whose files are downloaded as they are needed. */
export async function openModelFolder(model: string | URL, options: FolderOptions = {}): Promise<ModelFolder> {
  expectArguments("openModelFolder", arguments, 2);
  expectKeys("options", options as unknown, ["onProgress", "signal", "checkConfig"]);
  const { source, named } = await openFiles(model, options);
  const config = await named(() => readModelConfig(source));
  try {
    await options.checkConfig?.(config);
  } catch (error) {
    // Beside GGUF files there is often a stub of a config, whose faults are beside the point.
    const advice = ggufAdvice(await source.list().catch(() => []));
    throw advice ? new WarpfuseError("ERR_FILE", `${model}: ${advice}`) : error;
  }
  await named(() => source.fetch(["generation_config.json"], "optional"));
  return {
    path: source.path,
    config,
    generationConfig: (await readObject(source.path, "generation_config.json")) ?? {},
    async weights() {
      expectArguments("weights", arguments, 0);
      return named(() => listWeights(source, "model"));
    },
    async tokenizer() {
      expectArguments("tokenizer", arguments, 0);
      return named(() => loadTokenizer(source));
    },
    async imageProcessor() {
      expectArguments("imageProcessor", arguments, 0);
      return named(() => imageProcessorOf(source));
    },
  };
}
