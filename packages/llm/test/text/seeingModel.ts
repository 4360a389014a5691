import { cpSync } from "node:fs";
import { join } from "node:path";
import { openModelFolder } from "@warpfuse/hub";
import { temporaryFolder } from "@warpfuse/testing";
import { LanguageModel } from "../../dist/index.js";
import { readVisionOptions } from "../../dist/pictures/VisionOptions.js";
import { QWEN_CHAT } from "../folders.ts";
import { teachPictures } from "../pictureFolders.ts";

const PAD = 437;

async function openSeeing() {
  const path = temporaryFolder();
  for (const file of ["config.json", "tokenizer.json", "tokenizer_config.json"])
    cpSync(join(QWEN_CHAT, file), join(path, file));
  teachPictures(path);
  const folder = await openModelFolder(path);
  return { folder, tokenizer: await folder.tokenizer() };
}

let opening: ReturnType<typeof openSeeing> | undefined;

/** A model that takes pictures, and ends its turn at once. */
export async function seeingModel({
  maxContext = 400,
  least = 4096,
  most = 32_768,
  chatTemplate = undefined,
  ...limits
} = {}) {
  opening ??= openSeeing();
  const { folder, tokenizer } = await opening;
  const jobs = [];
  const engine = {
    vocabulary: 448,
    maxContext,
    maxRequests: 2,
    vision: { padToken: PAD, processor: { side: 32, least, most } },
    load: { running: 0, waiting: 0, pages: 0, slots: 0 },
    failure: new Promise(() => {}),
    async run(job, take) {
      jobs.push(job);
      take({ tokens: [2], cachedTokens: 0 });
    },
  };
  /** With each picture as its number of tokens in brackets. */
  const promptOf = ({ prompt }) =>
    tokenizer
      .decode(prompt)
      .replace(/<\|vision_start\|>(.*?)<\|vision_end\|>/g, (_, pads) => `[${pads.split("pad").length - 1}]`);
  const fileLimits = readVisionOptions(limits);
  return {
    model: new LanguageModel({ engine, tokenizer, folder, fileLimits, template: { chatTemplate } }),
    jobs,
    promptOf,
  };
}
