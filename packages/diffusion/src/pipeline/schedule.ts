// The flow-matching schedule: the noise levels that the steps go through.
import { formatError } from "@warpfuse/core/kit";
import { z } from "zod";
import { positive, readPart } from "../models/readPart.ts";
import { MOST_TOKENS } from "./ImageRequest.ts";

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
  shift_terminal: z.null().optional(),
  invert_sigmas: off,
  use_karras_sigmas: off,
  use_exponential_sigmas: off,
  use_beta_sigmas: off,
  stochastic_sampling: off,
});

/** Gives `steps + 1` levels, from 1 down to 0, for an image of that many noisy tokens. */
export type Schedule = (steps: number, tokens: number) => number[];

export function readSchedule(json: unknown): Schedule {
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
    return Array.from({ length: steps + 1 }, (_, i) => (shift * (steps - i)) / (shift * (steps - i) + i));
  };
}
