import { readConfig } from "../../packages/llm/dist/models/readConfig.js";
import type { Vision } from "../../packages/llm/dist/models/Vision.js";
import { readVision } from "../../packages/llm/dist/pictures/readVision.js";
import { qwen27bTower } from "./qwen27b.ts";

/** The 27B's vision tower, for the model of a `text` config. */
export function visionOf(text: Record<string, unknown>, isTiny: boolean): Vision {
  const json = qwen27bTower(text, isTiny);
  return readVision(json, json.processor, readConfig(text));
}
