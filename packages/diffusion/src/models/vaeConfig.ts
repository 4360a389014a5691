import { formatError } from "@warpfuse/core/kit";
import { z } from "zod";
import { moderate, positive, readPart } from "./readPart.ts";

export const LATENT_CHANNELS = 16;

export interface VaeConfig {
  /** Of each level, from the picture's size down. */
  readonly channels: readonly number[];
  readonly resnets: number;
  readonly groups: number;
  readonly scale: number;
  readonly shift: number;
}

const FILE = "vae/config.json";
const LEVELS = 4;
const levels = <T extends z.ZodType>(each: T): z.ZodArray<T> => z.array(each).length(LEVELS);

/** The defaults are diffusers'. */
const CONFIG = z.strictObject({
  _class_name: z.literal("AutoencoderKL"),
  in_channels: z.literal(3).optional(),
  out_channels: z.literal(3).optional(),
  act_fn: z.literal("silu").optional(),
  down_block_types: levels(z.literal("DownEncoderBlock2D")),
  up_block_types: levels(z.literal("UpDecoderBlock2D")),
  block_out_channels: levels(z.int().min(8).max(2048).multipleOf(8)),
  layers_per_block: z.int().min(1).max(16).default(1),
  latent_channels: z.literal(LATENT_CHANNELS),
  norm_num_groups: z.int().min(1).default(32),
  scaling_factor: positive.default(0.18215),
  shift_factor: moderate,
  use_quant_conv: z.literal(false),
  use_post_quant_conv: z.literal(false),
  latents_mean: z.null().optional(),
  latents_std: z.null().optional(),
  mid_block_add_attention: z.literal(true).optional(),
  // These two guide diffusers' tiling and its FP16, which we have no use for.
  sample_size: z.unknown().optional(),
  force_upcast: z.boolean().optional(),
});

export function readVaeConfig(json: unknown): VaeConfig {
  const config = readPart(CONFIG, json, FILE);
  const uneven = config.block_out_channels.find((it) => it % config.norm_num_groups !== 0);
  if (uneven)
    throw formatError(`${FILE}: norm_num_groups is ${config.norm_num_groups}: expected a divisor of ${uneven}`);
  return {
    channels: config.block_out_channels,
    resnets: config.layers_per_block,
    groups: config.norm_num_groups,
    scale: config.scaling_factor,
    shift: config.shift_factor,
  };
}
