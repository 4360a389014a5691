import { WarpfuseError } from "@warpfuse/core";
import { attempt, formatError, isRecord, type JsonObject, parseWith, show, warn } from "@warpfuse/core/kit";
import type { ModelFolder } from "@warpfuse/hub";
import type { WeightSource } from "@warpfuse/layers";
import { readProcessor, readQwen3TowerConfig } from "@warpfuse/vision";
import { z } from "zod";
import { checkTower } from "../engine/loadTower.ts";
import type { DecoderConfig } from "../models/DecoderConfig.ts";
import type { Vision } from "../models/Vision.ts";

/** The defaults are transformers'. */
const PAD_TOKEN = 248_056;
const MROPE = z.object({
  mrope_section: z.array(z.int().min(0).max(128)).length(3).default([11, 11, 10]),
  mrope_interleaved: z.literal(true).optional(),
});

function sectionsOf(json: JsonObject): number[] {
  const text = { ...json, ...(isRecord(json.text_config) && json.text_config) };
  const name = text.rope_scaling == null ? "rope_parameters" : "rope_scaling";
  return attempt("config.json", () => parseWith(MROPE, text[name] ?? {}, name, "ERR_FORMAT").mrope_section);
}

/** Reads a `config.json` and a `preprocessor_config.json`, and refuses a tower that does not suit its text model. */
export function readVision(json: JsonObject, processor: unknown, config: DecoderConfig): Vision {
  const { vision_config: given, image_token_id: padToken = PAD_TOKEN } = json;
  const tower = readQwen3TowerConfig(isRecord(given) ? { ...given, model_type: "qwen3_5" } : given, "config.json");
  if (tower.outWidth !== config.width)
    throw formatError(`config.json: out_hidden_size is ${tower.outWidth}, but hidden_size is ${config.width}`);
  if (typeof padToken !== "number" || !Number.isInteger(padToken) || padToken < 0 || padToken >= config.vocabulary)
    throw formatError(`config.json: image_token_id is ${show(padToken)}, which is no token of the vocabulary`);
  return {
    tower,
    padToken,
    sections: sectionsOf(json),
    processor: readProcessor(processor, tower, "preprocessor_config.json"),
  };
}

/** A folder's tower, or why it has none to load. `asked` is `loadModel`'s option. */
export async function findVision(
  folder: ModelFolder,
  config: DecoderConfig,
  source: WeightSource,
  asked: unknown,
): Promise<{ vision?: Vision; blindness?: string }> {
  function blind(blindness: string): { blindness: string } {
    if (asked)
      throw new WarpfuseError("ERR_ARGUMENT", `vision is asked for, but the model takes only text: ${blindness}`);
    return { blindness };
  }
  const json = folder.config;
  if (asked === false) return blind("it was loaded without its vision tower");
  if (!isRecord(json.vision_config) || !/^qwen3_5/.test(String(json.model_type)))
    return blind("it has no vision tower");
  if (![...source.headers.keys()].some((it) => /\bvisual\./.test(it)))
    return blind("its checkpoint lacks the vision tower's weights");
  try {
    const processor = await folder.imageProcessor();
    if (!processor) return blind("its folder lacks preprocessor_config.json");
    const vision = readVision(json, processor, config);
    await checkTower(vision, source);
    return { vision };
  } catch (error) {
    if (asked || !(error instanceof WarpfuseError)) throw error;
    warn(
      `The model takes only text, as its vision tower cannot be loaded: ${error.message}. vision: false silences this.`,
    );
    // A server's clients read this, so it names no file.
    return blind("its vision tower could not be loaded");
  }
}
