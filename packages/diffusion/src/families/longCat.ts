// LongCat-Image and its Edit: Flux's transformer and VAE behind Qwen2.5-VL, with classifier-free guidance.
import { longCatEncoder } from "../encoders/longCatEncoder.ts";
import { fluxTransformer } from "../models/transformer.ts";
import { CHANNELS, readTransformerConfig } from "../models/transformerConfig.ts";
import { fluxVae } from "../models/vae.ts";
import { readVaeConfig } from "../models/vaeConfig.ts";
import { gridPositions } from "../pipeline/Grid.ts";
import { readSchedule } from "../pipeline/schedule.ts";
import type { Family, ImageModel, ModelClues } from "./Family.ts";

/** What LongCat pads its prompts to. */
const TEXT_TOKENS = 512;

const DEFAULTS = { steps: 50, guidance: 4.5, maxTextTokens: TEXT_TOKENS };
const TURBO_DEFAULTS = { steps: 8, guidance: 1, maxTextTokens: TEXT_TOKENS };

const textPositions = (length: number): number[][] => Array.from({ length }, (_, i) => [0, i, i]);

async function describe(clues: ModelClues, edits: boolean, positions: ImageModel["positions"]): Promise<ImageModel> {
  const config = readTransformerConfig(await clues.config("transformer"), {
    className: "LongCatImageTransformer2DModel",
    textWidth: 3584,
    embedders: "time_embed",
    embedsMoreThanTime: false,
  });
  // No config marks the distilled Turbo.
  const isTurbo = clues.names.some((it) => /turbo/i.test(it));
  return {
    rules: {
      name: edits ? "LongCat-Image-Edit" : "LongCat-Image",
      defaults: isTurbo ? TURBO_DEFAULTS : DEFAULTS,
      guidance: "classifier-free",
      boundsGuidance: !edits,
      edits,
      textWidth: config.textWidth,
      latentWidth: CHANNELS,
    },
    schedule: readSchedule(await clues.config("scheduler")),
    transformer: (stored) => fluxTransformer(config, stored),
    vae: fluxVae(readVaeConfig(await clues.config("vae"))),
    openEncoder: (files) => longCatEncoder(files, config, edits),
    positions,
  };
}

export const longCat: Family = {
  pipelineClass: "LongCatImagePipeline",
  // The picture's rows and columns count from the padded length, however long the embeddings are.
  describe: (clues) =>
    describe(clues, false, (textTokens, grid) => [
      ...textPositions(textTokens),
      ...gridPositions(grid, 1, TEXT_TOKENS),
    ]),
};

export const longCatEdit: Family = {
  pipelineClass: "LongCatImageEditPipeline",
  describe: (clues) =>
    describe(clues, true, (textTokens, grid) => [
      ...textPositions(textTokens),
      ...gridPositions(grid, 1, textTokens),
      ...gridPositions(grid, 2, textTokens),
    ]),
};
