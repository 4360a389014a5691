// The config and the weights of Qwen-Image 2.1's autoencoder.
import { formatError } from "@warpfuse/core/kit";
import { type Loaded, TensorRule } from "@warpfuse/layers";
import { z } from "zod";
import { moderate, positive, readPart } from "../readPart.ts";
import { CHANNELS } from "../transformerConfig.ts";
import { convRule } from "../vaeParts.ts";

export const PICTURE_CHANNELS = 4;
const FILE = "vae/config.json";
const LEVELS = 5;
/** Of `pixelNorm`. */
const MOST_CHANNELS = 1280;
const width = z.int().min(8).multipleOf(8);

const widensInSteps = (factors: readonly number[]): boolean =>
  factors.every((it, i) => [1, i < LEVELS - 1 && 2].includes(it / (factors[i - 1] ?? 1)));

/** The defaults are diffusers'. */
const CONFIG = z.strictObject({
  _class_name: z.literal("AutoencoderKLQwenImage21"),
  base_dim: width.default(96),
  decoder_base_dim: width.nullable().default(144),
  z_dim: z.literal(CHANNELS).optional(),
  dim_mult: z
    .array(z.int())
    .length(LEVELS)
    .refine(widensInSteps, "expected each level to keep or double the width, and the last to keep it")
    .default([1, 2, 4, 8, 8]),
  num_res_blocks: z.int().min(1).max(16).default(2),
  temperal_downsample: z
    .array(z.boolean())
    .length(LEVELS - 1)
    .default([false, true, true, true]),
  latents_mean: z.array(moderate).length(CHANNELS),
  latents_std: z.array(positive).length(CHANNELS),
  is_residual: z.literal(true).optional(),
  in_channels: z.literal(PICTURE_CHANNELS).optional(),
  out_channels: z.literal(PICTURE_CHANNELS).optional(),
  patch_size: z.literal(1).nullish(),
  // None of these changes what the residual design makes of one picture.
  attn_scales: z.unknown().optional(),
  dropout: z.unknown().optional(),
  scale_factor_temporal: z.unknown().optional(),
  scale_factor_spatial: z.unknown().optional(),
});

export interface QwenImageVaeConfig {
  /** Of each half: before its first level, and after each. */
  readonly channels: Readonly<Record<"encoder" | "decoder", readonly number[]>>;
  readonly resnets: number;
  /** For each resampling, from the picture's size down, how many frames of a video would become one. */
  readonly frames: readonly number[];
  /** Of each latent channel. */
  readonly means: readonly number[];
  readonly deviations: readonly number[];
}

export function readQwenImageVaeConfig(json: unknown): QwenImageVaeConfig {
  const config = readPart(CONFIG, json, FILE);
  const factors = config.dim_mult;
  const encoder = [1, ...factors].map((it) => it * config.base_dim);
  const decoder = [factors[LEVELS - 1], ...factors.toReversed()].map(
    (it) => it * (config.decoder_base_dim ?? config.base_dim),
  );
  const widest = Math.max(...encoder, ...decoder);
  if (widest > MOST_CHANNELS)
    throw formatError(`${FILE}: a level has ${widest} channels; the most is ${MOST_CHANNELS}`);
  return {
    channels: { encoder, decoder },
    resnets: config.num_res_blocks,
    frames: config.temperal_downsample.map((it) => (it ? 2 : 1)),
    means: config.latents_mean,
    deviations: config.latents_std,
  };
}

const norm = (name: string, channels: number): TensorRule => new TensorRule(`${name}.gamma`, [channels, 1, 1, 1]);

function resnet(at: string, inputs: number, outputs: number) {
  return {
    norm1: norm(`${at}.norm1`, inputs),
    conv1: convRule(`${at}.conv1`, inputs, outputs),
    norm2: norm(`${at}.norm2`, outputs),
    conv2: convRule(`${at}.conv2`, outputs, outputs),
    shortcut: inputs === outputs ? undefined : convRule(`${at}.conv_shortcut`, inputs, outputs, 1),
  };
}

function middle(at: string, channels: number) {
  return {
    resnets: [0, 1].map((i) => resnet(`${at}.resnets.${i}`, channels, channels)),
    norm: new TensorRule(`${at}.attentions.0.norm.gamma`, [channels, 1, 1]),
    qkv: convRule(`${at}.attentions.0.to_qkv`, channels, 3 * channels, 1),
    output: convRule(`${at}.attentions.0.proj`, channels, channels, 1),
  };
}

function half(name: "encoder" | "decoder", { channels, resnets }: QwenImageVaeConfig) {
  const isEncoder = name === "encoder";
  const widths = channels[name];
  const way = isEncoder ? "down" : "up";
  const last = widths[LEVELS];
  return {
    input: convRule(`${name}.conv_in`, isEncoder ? PICTURE_CHANNELS : CHANNELS, widths[0]),
    middle: middle(`${name}.mid_block`, isEncoder ? last : widths[0]),
    levels: widths.slice(1).map((outputs, level) => {
      const at = `${name}.${way}_blocks.${level}`;
      return {
        resnets: Array.from({ length: isEncoder ? resnets : resnets + 1 }, (_, i) =>
          resnet(`${at}.resnets.${i}`, i === 0 ? widths[level] : outputs, outputs),
        ),
        resampler: level < LEVELS - 1 ? convRule(`${at}.${way}sampler.resample.1`, outputs, outputs) : undefined,
      };
    }),
    norm: norm(`${name}.norm_out`, last),
    output: convRule(`${name}.conv_out`, last, isEncoder ? 2 * CHANNELS : PICTURE_CHANNELS),
    /** Next to the latents. */
    mixer: isEncoder
      ? convRule("quant_conv", 2 * CHANNELS, 2 * CHANNELS, 1)
      : convRule("post_quant_conv", CHANNELS, CHANNELS, 1),
  };
}

export function qwenImageVaeTable(config: QwenImageVaeConfig): Record<"encoder" | "decoder", ReturnType<typeof half>> {
  return { encoder: half("encoder", config), decoder: half("decoder", config) };
}

export type VaeHalf = Loaded<ReturnType<typeof half>>;
