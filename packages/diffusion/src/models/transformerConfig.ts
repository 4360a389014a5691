import { z } from "zod";
import { readPart } from "./readPart.ts";

export const HEAD_SIZE = 128;
export const CHANNELS = 64;
export const TIME_WIDTH = 256;

/** One of diffusers' classes with Flux's blocks, and what its config.json leaves unsaid. */
export interface TransformerClass {
  readonly className: string;
  /** The default of `joint_attention_dim`. */
  readonly textWidth: number;
  /** The module that holds the embedders of the conditioning vector. */
  readonly embedders: string;
  /** Whether that vector also has the pooled text and any guidance. If not, their config fields are idle. */
  readonly embedsMoreThanTime: boolean;
}

export interface TransformerConfig extends Pick<TransformerClass, "textWidth" | "embedders"> {
  readonly width: number;
  readonly jointBlocks: number;
  readonly singleBlocks: number;
  readonly pooledWidth: number | undefined;
  readonly embedsGuidance: boolean;
  readonly ropeAxes: readonly number[];
}

const size = z.int().min(1).max(65_536);
const count = z.int().min(0).max(1024);

/** Those of every family. The defaults are diffusers'. */
export const SHARED_FIELDS = {
  patch_size: z.literal(1).optional(),
  in_channels: z.literal(CHANNELS).optional(),
  out_channels: z.literal(CHANNELS).nullish(),
  attention_head_dim: z.literal(HEAD_SIZE).optional(),
  axes_dims_rope: z
    .array(count.multipleOf(2))
    .length(3)
    .refine((axes) => axes[0] + axes[1] + axes[2] === HEAD_SIZE, `expected a sum of ${HEAD_SIZE}`)
    .default([16, 56, 56]),
};

const FIELDS = {
  ...SHARED_FIELDS,
  num_attention_heads: count.min(1).default(24),
  num_layers: count.default(19),
  num_single_layers: count.default(38),
  joint_attention_dim: size.optional(),
  pooled_projection_dim: size.default(768),
  guidance_embeds: z.boolean().default(false),
};

export function readTransformerConfig(
  json: unknown,
  { className, textWidth, embedders, embedsMoreThanTime }: TransformerClass,
): TransformerConfig {
  const schema = z.strictObject({ _class_name: z.literal(className), ...FIELDS });
  const config = readPart(schema, json, "transformer/config.json");
  return {
    width: config.num_attention_heads * HEAD_SIZE,
    jointBlocks: config.num_layers,
    singleBlocks: config.num_single_layers,
    textWidth: config.joint_attention_dim ?? textWidth,
    pooledWidth: embedsMoreThanTime ? config.pooled_projection_dim : undefined,
    embedsGuidance: embedsMoreThanTime && config.guidance_embeds,
    embedders,
    ropeAxes: config.axes_dims_rope,
  };
}
