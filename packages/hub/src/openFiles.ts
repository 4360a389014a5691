// What a transformers folder and a diffusers one share: where their files come from.
import { existsSync, statSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { type TensorListing, WarpfuseError } from "@warpfuse/core";
import {
  attributed,
  Checkpoint,
  expectCallback,
  expectSignal,
  isRecord,
  type JsonObject,
  listed,
  show,
  unexpected,
} from "@warpfuse/core/kit";
import { HubSource } from "./download/HubSource.ts";
import type { DownloadOptions, FileSource } from "./FileSource.ts";
import { readObject } from "./folderFiles.ts";
import { isGguf, lacking, NOT_GGUF } from "./otherFormats.ts";
import { variantOf } from "./variantOf.ts";

const HUB_ID = /^(?!.*(\.\.|--))(\w[\w.-]*\/)?\w[\w.-]*$/;

async function openSource(model: string, options: DownloadOptions): Promise<FileSource> {
  if (!existsSync(model)) {
    if (HUB_ID.test(model) && !/\.gguf$/i.test(model)) return HubSource.open(model, options);
    // As llama.cpp and Ollama name a model: org/name-GGUF:Q4_K_M.
    if (/gguf/i.test(model)) throw new WarpfuseError("ERR_FILE", `there is no such folder, and ${NOT_GGUF}`);
    throw new WarpfuseError("ERR_FILE", "there is no such folder, and it is not a Hub id such as Qwen/Qwen3-0.6B");
  }
  if (!statSync(model).isDirectory()) {
    if (await isGguf(model)) throw new WarpfuseError("ERR_FILE", `this is a GGUF file, and ${NOT_GGUF}`);
    throw new WarpfuseError("ERR_FILE", "this is a file; give the folder that holds the configs and the safetensors");
  }
  const path = resolve(model);
  return { path, fetch: async () => {}, list: () => readdir(path) };
}

export async function requiredObject(source: FileSource, name: string): Promise<JsonObject> {
  await source.fetch([name], "required");
  const json = await readObject(source.path, name);
  if (json) return json;
  throw await lacking(source, name);
}

/** An image processor's settings, which newer versions of transformers keep inside the whole processor's. */
export async function imageProcessorOf(source: FileSource, prefix = ""): Promise<JsonObject | undefined> {
  const [whole, own] = ["processor_config.json", "preprocessor_config.json"].map((it) => prefix + it);
  await source.fetch([whole, own], "optional");
  const nested = (await readObject(source.path, whole))?.image_processor;
  return isRecord(nested) ? nested : readObject(source.path, own);
}

/** The tensors of `STEM.safetensors`, or of the shards that its index names; failing both, those of a variant. */
export async function listWeights(source: FileSource, stem: string): Promise<TensorListing> {
  const [single, index] = [`${stem}.safetensors`, `${stem}.safetensors.index.json`];
  const present = () => [single, index].find((name) => existsSync(join(source.path, name)));
  for (const name of [single, index]) if (!present()) await source.fetch([name], "required");
  const name = present() ?? variantOf(await source.list(), stem);
  if (!name) {
    const others = (await source.list()).filter((it) => it.includes(".safetensors")).slice(0, 5);
    const advice = others.length > 0 ? `it holds ${listed(others.map(show), "and")}` : undefined;
    throw await lacking(source, `${single} or ${index}`, advice);
  }
  await source.fetch([name], "required");
  const map = name.endsWith(".json") && (await readObject(source.path, name))?.weight_map;
  if (isRecord(map)) {
    // Reading the index refuses a name that leaves the folder; until then none may be written.
    const shards = [...new Set(Object.values(map))].filter(
      (it): it is string => typeof it === "string" && !/\.\.|\0/.test(it),
    );
    await source.fetch(shards, "required");
  }
  return (await Checkpoint.open(join(source.path, name))).list();
}

export interface Opened {
  readonly source: FileSource;
  /** Runs a step, and puts the model's name in its errors. */
  named<T>(step: () => Promise<T>): Promise<T>;
}

export async function openFiles(model: string | URL, options: DownloadOptions): Promise<Opened> {
  const name = model instanceof URL && model.protocol === "file:" ? fileURLToPath(model) : model;
  if (typeof name !== "string" || name === "") throw unexpected("model", "a folder or a Hub id", model);
  const named = <T>(step: () => Promise<T>): Promise<T> => {
    return step().catch((error) => {
      if (error?.syscall) throw new WarpfuseError("ERR_FILE", `${name}: ${error.message}`, { cause: error });
      throw error?.message?.startsWith(resolve(name)) ? error : attributed(name, error);
    });
  };
  expectCallback("onProgress", options.onProgress);
  expectSignal(options.signal);
  options.signal?.throwIfAborted();
  const source = await named(() => openSource(name, options));
  return { source, named };
}
