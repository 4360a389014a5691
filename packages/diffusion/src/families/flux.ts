// FLUX.1-dev and FLUX.1-schnell, which differ in whether the transformer is told the guidance.
import { warn } from "@warpfuse/core/kit";
import { fluxEncoder } from "../encoders/fluxEncoder.ts";
import { fluxTransformer } from "../models/transformer.ts";
import { CHANNELS, readTransformerConfig, type TransformerConfig } from "../models/transformerConfig.ts";
import { fluxVae } from "../models/vae.ts";
import { readVaeConfig } from "../models/vaeConfig.ts";
import { gridPositions } from "../pipeline/Grid.ts";
import { readSchedule } from "../pipeline/schedule.ts";
import type { Family, ModelClues } from "./Family.ts";

const DEV = {
  name: "FLUX.1-dev",
  guidance: "embedded",
  defaults: { steps: 28, guidance: 3.5, maxTextTokens: 512 },
} as const;

const SCHNELL = {
  name: "FLUX.1-schnell",
  guidance: "none",
  defaults: { steps: 4, guidance: 0, maxTextTokens: 256 },
} as const;

const variantOf = (embedsGuidance: boolean): typeof DEV | typeof SCHNELL => (embedsGuidance ? DEV : SCHNELL);

/** A single file says for itself whether it is dev or schnell, whichever folder it comes with. */
async function configOf(clues: ModelClues): Promise<TransformerConfig> {
  const config = readTransformerConfig(await clues.config("transformer"), {
    className: "FluxTransformer2DModel",
    textWidth: 4096,
    embedders: "time_text_embed",
    embedsMoreThanTime: true,
  });
  const embedsGuidance = clues.singleFile?.some((it) => /(^|\.)guidance_(in|embedder)\./.test(it));
  if (embedsGuidance === undefined || embedsGuidance === config.embedsGuidance) return config;
  const { name } = variantOf(embedsGuidance);
  warn(
    `The transformer file is of ${name}'s kind, and the folder of ${variantOf(config.embedsGuidance).name}'s. ` +
      `It runs with ${name}'s defaults, but with this folder's noise schedule.`,
  );
  return { ...config, embedsGuidance };
}

export const flux: Family = {
  pipelineClass: "FluxPipeline",
  async describe(clues) {
    const config = await configOf(clues);
    return {
      rules: {
        ...variantOf(config.embedsGuidance),
        edits: false,
        textWidth: config.textWidth,
        pooledWidth: config.pooledWidth,
        latentWidth: CHANNELS,
      },
      schedule: readSchedule(await clues.config("scheduler")),
      transformer: (stored) => fluxTransformer(config, stored),
      vae: fluxVae(readVaeConfig(await clues.config("vae"))),
      openEncoder: (files) => fluxEncoder(files, config),
      positions: (textTokens, grid) => [
        ...Array.from({ length: textTokens }, () => [0, 0, 0]),
        ...gridPositions(grid, 0, 0),
      ],
    };
  },
};
