import { z } from "zod";
import { readPart } from "./readPart.ts";

export const [HEAD_SIZE, CHANNELS, TIME_WIDTH] = [128, 64, 256];

export interface TransformerConfig {
  readonly family: "flux" | "longcat";
  readonly width: number;
  readonly jointBlocks: number;
  readonly singleBlocks: number;
  readonly textWidth: number;
  /** Flux alone reads a pooled text, and FLUX.1-dev also the guidance. */
  readonly pooledWidth: number | undefined;
  readonly embedsGuidance: boolean;
  readonly ropeAxes: readonly number[];
}

const CLASSES = { FluxTransformer2DModel: "flux", LongCatImageTransformer2DModel: "longcat" } as const;
const [size, count] = [
  z
    .int()
    .min(1)
    .max(2 ** 16),
  z.int().min(0).max(1024),
];

/** The defaults are diffusers'. */
const CONFIG = z.strictObject({
  _class_name: z.enum(Object.keys(CLASSES) as (keyof typeof CLASSES)[]),
  patch_size: z.literal(1).optional(),
  in_channels: z.literal(CHANNELS).optional(),
  out_channels: z.literal(CHANNELS).nullish(),
  attention_head_dim: z.literal(HEAD_SIZE).optional(),
  num_attention_heads: count.min(1).default(24),
  num_layers: count.default(19),
  num_single_layers: count.default(38),
  joint_attention_dim: size.optional(),
  pooled_projection_dim: size.default(768),
  guidance_embeds: z.boolean().default(false),
  axes_dims_rope: z
    .array(count.multipleOf(2))
    .length(3)
    .refine((axes) => axes[0] + axes[1] + axes[2] === HEAD_SIZE, `expected a sum of ${HEAD_SIZE}`)
    .default([16, 56, 56]),
});

export function readTransformerConfig(json: unknown): TransformerConfig {
  const config = readPart(CONFIG, json, "transformer/config.json");
  const family = CLASSES[config._class_name];
  return {
    ...{ family, width: config.num_attention_heads * HEAD_SIZE, ropeAxes: config.axes_dims_rope },
    ...{ jointBlocks: config.num_layers, singleBlocks: config.num_single_layers },
    textWidth: config.joint_attention_dim ?? (family === "flux" ? 4096 : 3584),
    pooledWidth: family === "flux" ? config.pooled_projection_dim : undefined,
    embedsGuidance: family === "flux" && config.guidance_embeds,
  };
}
