// Qwen-Image 2.1, which generates and edits in RGBA, behind Qwen3-VL.
import { z } from "zod";
import { qwenImageEncoder } from "../encoders/qwenImageEncoder.ts";
import { positionsOf } from "../models/qwenImage/sequence.ts";
import { qwenImageTransformer } from "../models/qwenImage/transformer.ts";
import { readQwenImageConfig } from "../models/qwenImage/transformerTable.ts";
import { qwenImageVae } from "../models/qwenImage/vae.ts";
import { PICTURE_CHANNELS, readQwenImageVaeConfig } from "../models/qwenImage/vaeTable.ts";
import { readPart } from "../models/readPart.ts";
import { CHANNELS } from "../models/transformerConfig.ts";
import { MOST_STEPS } from "../pipeline/checkRequest.ts";
import { readSchedule } from "../pipeline/schedule.ts";
import type { Family } from "./Family.ts";

const INDEX = z.object({ sample_sigmas: z.array(z.number().min(1e-9).max(1)).min(1).max(MOST_STEPS).nullish() });

export const qwenImage: Family = {
  pipelineClass: "QwenImage21Pipeline",
  async describe(clues) {
    const config = readQwenImageConfig(await clues.config("transformer"));
    const levels = readPart(INDEX, clues.index, "model_index.json").sample_sigmas ?? undefined;
    return {
      rules: {
        name: "Qwen-Image-2.1",
        defaults: { steps: levels?.length ?? 40, guidance: 1, maxTextTokens: 4096 },
        hasFixedSteps: levels !== undefined,
        guidance: "classifier-free",
        edits: true,
        mostImages: 16,
        channels: PICTURE_CHANNELS,
        sideStep: 32,
        textWidth: config.textWidth,
        latentWidth: CHANNELS,
      },
      schedule: readSchedule(await clues.config("scheduler"), levels),
      transformer: (stored) => qwenImageTransformer(config, stored),
      vae: qwenImageVae(readQwenImageVaeConfig(await clues.config("vae"))),
      openEncoder: (files) => qwenImageEncoder(files, config.textWidth),
      positions: positionsOf,
    };
  },
};
