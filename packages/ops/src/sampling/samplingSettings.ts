import { attempt, expectArguments, expectInteger, expectKeys, unexpected } from "@warpfuse/core/kit";

export interface SamplingSettings {
  /** 0 is greedy. Default: 1. */
  readonly temperature?: number | undefined;
  /** Keeps this many of the likeliest tokens. Default: 0, which keeps all. */
  readonly topK?: number | undefined;
  /** Keeps the fewest tokens whose share of what `topK` left reaches this. Default: 1. */
  readonly topP?: number | undefined;
  /** Drops tokens less likely than this share of the likeliest. Default: 0. */
  readonly minP?: number | undefined;
  /** Subtracted from the logit of a token that was generated before. Default: 0. */
  readonly presencePenalty?: number | undefined;
  /** Subtracted once for each time that it was. Default: 0. */
  readonly frequencyPenalty?: number | undefined;
  /** Divides a positive logit, and multiplies a negative one, of a token in the prompt or the reply. Default: 1. */
  readonly repetitionPenalty?: number | undefined;
}

export const SETTINGS_PER_ROW = 8;

/** Keeps the sampler's FP32 arithmetic far from overflow. */
const LARGE = 1e6;

/** In the order of `Settings` in native/sampling.cuh. */
const RANGES: Record<keyof SamplingSettings, readonly [fallback: number, least: number, most: number]> = {
  temperature: [1, 0, LARGE],
  topK: [0, 0, Number.MAX_SAFE_INTEGER],
  topP: [1, 0, 1],
  minP: [0, 0, 1],
  presencePenalty: [0, -LARGE, LARGE],
  frequencyPenalty: [0, -LARGE, LARGE],
  repetitionPenalty: [1, 1 / LARGE, LARGE],
};

/** The 8 numbers of one row of `sample`'s `settings`. */
export function samplingSettings(settings: SamplingSettings = {}): number[] {
  expectArguments("samplingSettings", arguments, 1);
  return attempt("samplingSettings", () => {
    expectKeys("settings", settings as unknown, Object.keys(RANGES));
    if (settings.topK !== undefined) expectInteger("topK", settings.topK, 0);
    const numbers = Object.entries(RANGES).map(([name, [fallback, least, most]]) => {
      const { [name as keyof SamplingSettings]: value = fallback } = settings;
      if (typeof value === "number" && value >= least && value <= most) return value;
      throw unexpected(name, `a number from ${least} to ${most}`, value);
    });
    return [...numbers, 0];
  });
}
