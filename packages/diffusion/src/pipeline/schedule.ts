// The flow-matching schedule: the noise levels that the steps go through.
import { z } from "zod";
import { readPart } from "../models/readPart.ts";

const off = z.literal(false).optional();

/** The defaults are diffusers'. */
const CONFIG = z
  .strictObject({
    _class_name: z.literal("FlowMatchEulerDiscreteScheduler"),
    num_train_timesteps: z.literal(1000).optional(),
    shift: z.number().positive().default(1),
    use_dynamic_shifting: z.boolean().default(false),
    ...{ base_shift: z.number().default(0.5), max_shift: z.number().default(1.15) },
    ...{ base_image_seq_len: z.int().default(256), max_image_seq_len: z.int().default(4096) },
    time_shift_type: z.literal("exponential").optional(),
    shift_terminal: z.null().optional(),
    ...{ invert_sigmas: off, use_karras_sigmas: off, use_exponential_sigmas: off, use_beta_sigmas: off },
    stochastic_sampling: off,
  })
  .refine((it) => it.base_image_seq_len !== it.max_image_seq_len, {
    path: ["max_image_seq_len"],
    error: "expected another length than the base",
  });

/** Gives `steps + 1` levels, from 1 down to 0, for an image of that many noisy tokens. */
export type Schedule = (steps: number, tokens: number) => number[];

export function readSchedule(json: unknown): Schedule {
  const config = readPart(CONFIG, json, "scheduler/scheduler_config.json");
  const slope = (config.max_shift - config.base_shift) / (config.max_image_seq_len - config.base_image_seq_len);
  return (steps, tokens) => {
    const shift = config.use_dynamic_shifting
      ? Math.exp(config.base_shift + slope * (tokens - config.base_image_seq_len))
      : config.shift;
    return Array.from({ length: steps + 1 }, (_, i) => (shift * (steps - i)) / (shift * (steps - i) + i));
  };
}
