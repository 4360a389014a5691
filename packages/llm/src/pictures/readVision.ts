import { formatError, isRecord, type JsonObject, show } from "@warpfuse/core/kit";
import { readProcessor, readQwen3TowerConfig } from "@warpfuse/vision";
import type { DecoderConfig } from "../models/DecoderConfig.ts";
import type { Vision } from "../models/Vision.ts";

/** transformers' default. */
const PAD_TOKEN = 248_056;

/** Why a folder's model sees no pictures, if that is so. */
export function whyBlind(
  json: JsonObject,
  processor: JsonObject | undefined,
  names: readonly string[],
): string | undefined {
  if (!isRecord(json.vision_config) || !String(json.model_type).startsWith("qwen3_5")) return "it has no vision tower";
  if (!names.some((it) => /\bvisual\./.test(it))) return "its checkpoint lacks the vision tower's weights";
  return processor ? undefined : "its folder lacks preprocessor_config.json";
}

/** Reads a `config.json` and a `preprocessor_config.json`, and refuses a tower that does not suit its text model. */
export function readVision(json: JsonObject, processor: unknown, config: DecoderConfig): Vision {
  const { vision_config: given, image_token_id: padToken = PAD_TOKEN } = json;
  const tower = readQwen3TowerConfig(isRecord(given) ? { ...given, model_type: "qwen3_5" } : given, "config.json");
  if (tower.outWidth !== config.width)
    throw formatError(`config.json: out_hidden_size is ${tower.outWidth}, but hidden_size is ${config.width}`);
  if (typeof padToken !== "number" || !Number.isInteger(padToken) || padToken < 0 || padToken >= config.vocabulary)
    throw formatError(`config.json: image_token_id is ${show(padToken)}, which is no token of the vocabulary`);
  return { tower, padToken, processor: readProcessor(processor, tower, "preprocessor_config.json") };
}
