// PEFT keeps a LoRA's alpha in its config: in the file's header as diffusers saves it, or else in a file beside it.
import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { attempt, formatError, isRecord, parseJson, parseWith, readJsonFile, show } from "@warpfuse/core/kit";
import { z } from "zod";
import { moderate } from "../models/readPart.ts";
import { withoutRoot } from "./loraKeys.ts";

const HEADER_KEY = "lora_adapter_metadata";

/** These start by taking their first update out of the weights, so they fit only a model that was changed so. */
const CHANGES_BASE = /^(pissa|olora|corda|loftq|lora_ga)/;

/** The other fields say how it was trained, or show in the tensors. PEFT always writes the alpha. */
const CONFIG = z.looseObject({
  peft_type: z.literal("LORA").optional(),
  alpha_pattern: z.record(z.string(), moderate).nullish(),
  use_rslora: z.boolean().default(false),
  use_dora: z.literal(false).optional(),
  init_lora_weights: z
    .unknown()
    .refine((it) => !(typeof it === "string" && CHANGES_BASE.test(it)), "expected one that leaves the weights alone")
    .optional(),
  lora_alpha: moderate,
});

/** What `up @ down` is multiplied by, for a layer of this name and rank. */
export type Scale = (layer: string, rank: number) => number;

/** PEFT reads a pattern as a regular expression. One from a file could run for hours, so only names are taken. */
function matcherOf(pattern: string): (layer: string) => boolean {
  const [, anchor, name] = pattern.replaceAll("\\.", ".").match(/^(\^?)([\w.-]+)\$?$/) ?? [];
  if (name) return (layer) => layer === name || (!anchor && layer.endsWith(`.${name}`));
  throw formatError(`alpha_pattern has ${show(pattern)}; expected a layer's name, or its ending`);
}

function scaleFrom(json: unknown, source: string): Scale {
  return attempt(source, () => {
    const entries = isRecord(json) && Object.entries(json).map(([key, it]) => [withoutRoot(key), it]);
    const config = parseWith(CONFIG, entries ? Object.fromEntries(entries) : json, "", "ERR_FORMAT");
    const patterns = Object.entries(config.alpha_pattern ?? {}).map(([key, it]) => [matcherOf(key), it] as const);
    return (layer, rank) => {
      if (patterns.length > 0 && layer.startsWith("lora_"))
        throw formatError(`alpha_pattern needs names with dots, but ${show(layer)} has kohya's naming and no alpha`);
      const name = withoutRoot(layer);
      const alpha = patterns.find(([matches]) => matches(name))?.[1] ?? config.lora_alpha;
      return alpha / (config.use_rslora ? Math.sqrt(rank) : rank);
    };
  });
}

/** Without a config, the scale is 1. */
export async function peftScale(path: string, metadata: Readonly<Record<string, string>>): Promise<Scale> {
  const inHeader = metadata[HEADER_KEY];
  const json = inHeader === undefined ? {} : parseJson(Buffer.from(inHeader), HEADER_KEY);
  if (!isRecord(json) || Object.keys(json).length > 0) return scaleFrom(json, HEADER_KEY);
  const beside = join(dirname(path), "adapter_config.json");
  if (!basename(path).startsWith("adapter_model.") || !existsSync(beside)) return () => 1;
  return scaleFrom(await readJsonFile(beside), basename(beside));
}
