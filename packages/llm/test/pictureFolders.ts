// Folders of models that see pictures.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Tensor } from "@warpfuse/core";
import { tensorsOf } from "@warpfuse/layers";
import { cpu } from "@warpfuse/testing";
import { readConfig } from "../dist/models/readConfig.js";
import { seededWeights } from "../dist/models/seededWeights.js";
import { weightTable } from "../dist/models/weightTable.js";
import { writeFolder } from "./folders.ts";
import { TEMPLATE, visionCase } from "./pictureChats.ts";

const CONTROLS = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>"];

/** Gives a folder with qwen-chat's tokenizer the tokens and the template for pictures. */
export function teachPictures(folder: string): void {
  const path = join(folder, "tokenizer.json");
  const tokenizer = JSON.parse(readFileSync(path, "utf8"));
  const added = tokenizer.added_tokens;
  for (const content of CONTROLS) added.push({ ...added[0], id: added.at(-1).id + 1, content });
  writeFileSync(path, JSON.stringify(tokenizer));
  writeFileSync(join(folder, "chat_template.jinja"), TEMPLATE);
}

async function withWeights(name: string) {
  const seen = await visionCase(name);
  const config = readConfig(seen.config);
  const tensors = [...seen.tensors, ...tensorsOf(weightTable(config, { hasDrafts: true }).draft)];
  const source = seededWeights(tensors, config);
  const weights: Record<string, Tensor> = {};
  for (const { name } of tensors) weights[name] = await source.read(name, cpu);
  return { ...seen, weights };
}

const cases = new Map<string, Awaited<ReturnType<typeof withWeights>>>();

/** A case with a draft head, in a folder that lasts until the test ends. `change` may replace its config or weights. */
export async function visionFolder(name: string, change = (seen) => seen) {
  const kept = cases.get(name) ?? (await withWeights(name));
  cases.set(name, kept);
  const seen = change(kept);
  const folder = await writeFolder(seen);
  teachPictures(folder);
  if (seen.processor) writeFileSync(join(folder, "preprocessor_config.json"), JSON.stringify(seen.processor));
  return { ...seen, folder };
}
