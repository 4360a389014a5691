// The flow-matching schedule: the noise levels that the steps go through.
import { formatError } from "@warpfuse/core/kit";
import { z } from "zod";
import { positive, readPart } from "../models/readPart.ts";
import { MOST_TOKENS } from "./sizes.ts";

const FILE = "scheduler/scheduler_config.json";
const off = z.literal(false).optional();

/** The defaults are diffusers'. */
const CONFIG = z.strictObject({
  _class_name: z.literal("FlowMatchEulerDiscreteScheduler"),
  num_train_timesteps: z.literal(1000).optional(),
  shift: positive.default(1),
  use_dynamic_shifting: z.boolean().default(false),
  base_shift: z.number().default(0.5),
  max_shift: z.number().default(1.15),
  base_image_seq_len: z.int().default(256),
  max_image_seq_len: z.int().default(4096),
  time_shift_type: z.literal("exponential").optional(),
  shift_terminal: z.number().min(0).lt(1).nullish(),
  invert_sigmas: off,
  use_karras_sigmas: off,
  use_exponential_sigmas: off,
  use_beta_sigmas: off,
  stochastic_sampling: off,
});

/** Moves the last level to `terminal`, and the others in proportion. A sole level of 1 has nowhere to go. */
function stretched(levels: readonly number[], terminal: number | null | undefined): readonly number[] {
  const range = 1 - levels[levels.length - 1];
  return terminal && range > 0 ? levels.map((it) => 1 - ((1 - it) / range) * (1 - terminal)) : levels;
}

/** Gives `steps + 1` levels, from 1 down to 0, for an image of that many noisy tokens. */
export type Schedule = (steps: number, tokens: number) => number[];

/** `listed` are a model's own levels before the shift, in place of evenly spaced ones. */
export function readSchedule(json: unknown, listed?: readonly number[]): Schedule {
  const config = readPart(CONFIG, json, FILE);
  const slope = (config.max_shift - config.base_shift) / (config.max_image_seq_len - config.base_image_seq_len);
  const shiftFor = (tokens: number): number =>
    config.use_dynamic_shifting
      ? Math.exp(config.base_shift + slope * (tokens - config.base_image_seq_len))
      : config.shift;
  if (![1, MOST_TOKENS].map(shiftFor).every((it) => it > 0 && it < 1e300))
    throw formatError(`${FILE}: base_shift, max_shift and their image_seq_len give no finite shift`);
  return (steps, tokens) => {
    const shift = shiftFor(tokens);
    const plain = listed ?? Array.from({ length: steps }, (_, i) => (steps - i) / steps);
    const shifted = plain.map((it) => (shift * it) / (shift * it + (1 - it)));
    return [...stretched(shifted, config.shift_terminal), 0];
  };
}
