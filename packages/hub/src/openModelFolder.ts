import { existsSync, statSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { type TensorListing, WarpfuseError } from "@warpfuse/core";
import { attributed, Checkpoint, expectArguments, expectKeys, isRecord, unexpected } from "@warpfuse/core/kit";
import type { DownloadOptions, FileSource } from "./FileSource.ts";
import { type JsonObject, readObject } from "./folderFiles.ts";
import { HubSource } from "./HubSource.ts";
import { loadTokenizer } from "./loadTokenizer.ts";
import type { Tokenizer } from "./Tokenizer.ts";

export interface FolderOptions extends DownloadOptions {
  /** Sees config.json before any other file is downloaded, and throws to refuse the model. */
  readonly checkConfig?: (config: Readonly<Record<string, unknown>>) => unknown;
}

/** A model in Hugging Face's layout. */
export interface ModelFolder {
  readonly path: string;
  /** config.json */
  readonly config: Readonly<Record<string, unknown>>;
  /** generation_config.json, or `{}`. */
  readonly generationConfig: Readonly<Record<string, unknown>>;
  /** Lists the tensors. A Hub model's safetensors files are downloaded now. */
  weights(): Promise<TensorListing>;
  tokenizer(): Promise<Tokenizer>;
}

const SINGLE = "model.safetensors";
const INDEX = "model.safetensors.index.json";
const HUB_ID = /^(?!.*(\.\.|--))(\w[\w.-]*\/)?\w[\w.-]*$/;

async function openSource(model: string, options: DownloadOptions): Promise<FileSource> {
  if (!existsSync(model)) {
    if (HUB_ID.test(model)) return HubSource.open(model, options);
    throw new WarpfuseError("ERR_FILE", "there is no such folder, and it is not a Hub id such as Qwen/Qwen3-0.6B");
  }
  if (!statSync(model).isDirectory()) {
    throw new WarpfuseError("ERR_FILE", "this is a file; give the folder that holds config.json and the safetensors");
  }
  const path = resolve(model);
  return { path, fetch: async () => {}, list: () => readdir(path) };
}

async function lacking(source: FileSource, what: string): Promise<WarpfuseError> {
  const names = await source.list();
  const has = (pattern: RegExp) => names.some((name) => pattern.test(name));
  let hint = "";
  if (!has(/\.safetensors$/)) {
    if (has(/\.gguf$/)) hint = "; GGUF files are not supported, so use the model's safetensors release";
    else if (has(/\.(bin|pth?)$/)) hint = "; PyTorch .bin files are never opened, so convert with save_pretrained";
  }
  return new WarpfuseError("ERR_FILE", `the model has no ${what}${hint}`);
}

async function listWeights(source: FileSource): Promise<TensorListing> {
  const present = () => [SINGLE, INDEX].find((name) => existsSync(join(source.path, name)));
  for (const name of [SINGLE, INDEX]) if (!present()) await source.fetch([name], "required");
  const name = present();
  if (!name) throw await lacking(source, `${SINGLE} or ${INDEX}`);
  const map = name === INDEX && (await readObject(source.path, INDEX))?.weight_map;
  if (isRecord(map)) {
    // Reading the index refuses a name that leaves the folder; until then none may be written.
    const shards = [...new Set(Object.values(map))].map(String).filter((shard) => !/\.\.|\0/.test(shard));
    await source.fetch(shards, "required");
  }
  return (await Checkpoint.open(join(source.path, name))).list();
}

async function readConfig(source: FileSource): Promise<JsonObject> {
  await source.fetch(["config.json"], "required");
  const config = await readObject(source.path, "config.json");
  if (!config) throw await lacking(source, "config.json");
  return config;
}

/** Opens a folder, or else a Hub id such as "Qwen/Qwen3-0.6B", whose files are downloaded as they are needed. */
export async function openModelFolder(model: string | URL, options: FolderOptions = {}): Promise<ModelFolder> {
  expectArguments("openModelFolder", arguments, 2);
  expectKeys("options", options as unknown, ["onProgress", "signal", "checkConfig"]);
  const name = model instanceof URL && model.protocol === "file:" ? fileURLToPath(model) : model;
  if (typeof name !== "string" || name === "") throw unexpected("model", "a folder or a Hub id", model);
  const named = <T>(step: () => Promise<T>): Promise<T> => {
    return step().catch((error) => {
      if (error?.syscall) throw new WarpfuseError("ERR_FILE", `${name}: ${error.message}`, { cause: error });
      throw error?.message?.startsWith(resolve(name)) ? error : attributed(name, error);
    });
  };
  options.signal?.throwIfAborted();
  const source = await named(() => openSource(name, options));
  const config = await named(() => readConfig(source));
  await options.checkConfig?.(config);
  await named(() => source.fetch(["generation_config.json"], "optional"));
  return {
    path: source.path,
    config,
    generationConfig: (await readObject(source.path, "generation_config.json")) ?? {},
    async weights() {
      expectArguments("weights", arguments, 0);
      return named(() => listWeights(source));
    },
    async tokenizer() {
      expectArguments("tokenizer", arguments, 0);
      return named(() => loadTokenizer(source));
    },
  };
}
