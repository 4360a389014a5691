import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import type { TensorListing } from "@warpfuse/core";
import { expectArguments, expectKeys, type JsonObject, unexpected } from "@warpfuse/core/kit";
import type { DownloadOptions, FileSource } from "./FileSource.ts";
import { loadTokenizer } from "./loadTokenizer.ts";
import { imageProcessorOf, listWeights, openFiles, requiredObject } from "./openFiles.ts";
import type { Tokenizer } from "./Tokenizer.ts";

/** A pipeline in diffusers' layout, with a folder for each part. */
export interface PipelineFolder {
  /** model_index.json */
  readonly index: JsonObject;
  /** A part's config.json, or the scheduler's scheduler_config.json. */
  config(part: string): Promise<JsonObject>;
  /** Lists a part's tensors. A Hub model's safetensors files are downloaded now. */
  weights(part: string): Promise<TensorListing>;
  tokenizer(part: string): Promise<Tokenizer>;
  /** The settings of a processor's image processor. */
  imageProcessor(part: string): Promise<JsonObject>;
}

function prefixOf(part: string): string {
  if (typeof part === "string" && /^\w+$/.test(part)) return `${part}/`;
  throw unexpected("part", "a folder's name", part);
}

function partOf(source: FileSource, part: string): FileSource {
  const prefix = prefixOf(part);
  return {
    path: join(source.path, part),
    fetch: (names, need) =>
      source.fetch(
        names.map((it) => prefix + it),
        need,
      ),
    async list() {
      // A folder's own listing does not go into its parts.
      const local = await readdir(join(source.path, part)).catch(() => []);
      const listed = (await source.list()).filter((it) => it.startsWith(prefix));
      return [...new Set([...local, ...listed.map((it) => it.slice(prefix.length))])];
    },
  };
}

/** Whether a folder or a Hub id holds a pipeline, and not a single model. It downloads no more than the index. */
export async function isPipelineFolder(model: string | URL): Promise<boolean> {
  expectArguments("isPipelineFolder", arguments, 1);
  const { source, named } = await openFiles(model, {});
  const has = (name: string): boolean => existsSync(join(source.path, name));
  // Only a single model has a tokenizer at its top, so one that was downloaded before opens without the Hub.
  if (!has("tokenizer.json")) await named(() => source.fetch(["model_index.json"], "optional"));
  return has("model_index.json");
}

/** Opens a folder, or else a Hub id, whose parts are downloaded as they are needed. */
export async function openPipelineFolder(model: string | URL, options: DownloadOptions = {}): Promise<PipelineFolder> {
  expectArguments("openPipelineFolder", arguments, 2);
  expectKeys("options", options as unknown, ["onProgress", "signal"]);
  const { source, named } = await openFiles(model, options);
  return {
    index: await named(() => requiredObject(source, "model_index.json")),
    config: (part) =>
      named(async () =>
        requiredObject(source, `${prefixOf(part)}${part === "scheduler" ? "scheduler_config" : "config"}.json`),
      ),
    // Text encoders are transformers' models, and are named its way.
    weights: (part) =>
      named(async () =>
        listWeights(partOf(source, part), /^text_encoder/.test(part) ? "model" : "diffusion_pytorch_model"),
      ),
    tokenizer: (part) => named(async () => loadTokenizer(partOf(source, part))),
    imageProcessor: (part) =>
      named(
        async () =>
          (await imageProcessorOf(source, prefixOf(part))) ??
          requiredObject(source, `${part}/preprocessor_config.json`),
      ),
  };
}
