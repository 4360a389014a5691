// The config and the weights of Qwen-Image 2.1's transformer, which has no biases.
import { type Loaded, ProjectionRule, TensorRule } from "@warpfuse/layers";
import { z } from "zod";
import { epsilon, readPart } from "../readPart.ts";
import { CHANNELS, HEAD_SIZE, SHARED_FIELDS, TIME_WIDTH } from "../transformerConfig.ts";

/** The defaults are diffusers'. */
const CONFIG = z.strictObject({
  _class_name: z.literal("QwenImage21Transformer2DModel"),
  ...SHARED_FIELDS,
  num_attention_heads: z.int().min(1).max(128).default(32),
  num_layers: z.int().min(1).max(1024).default(32),
  context_in_dim: z.int().min(8).max(32_768).multipleOf(8).default(4096),
  mlp_ratio: z.int().min(1).max(16).default(3),
  eps: epsilon.default(1e-6),
  causal_condition: z.literal(true).optional(),
});

export interface QwenImageConfig {
  readonly width: number;
  readonly mlpWidth: number;
  readonly textWidth: number;
  readonly blocks: number;
  readonly ropeAxes: readonly number[];
  readonly eps: number;
}

export function readQwenImageConfig(json: unknown): QwenImageConfig {
  const config = readPart(CONFIG, json, "transformer/config.json");
  const width = config.num_attention_heads * HEAD_SIZE;
  return {
    width,
    mlpWidth: config.mlp_ratio * width,
    textWidth: config.context_in_dim,
    blocks: config.num_layers,
    ropeAxes: config.axes_dims_rope,
    eps: config.eps,
  };
}

export interface Naming {
  /** What every name begins with. */
  readonly root: string;
  /** Whether the MLP's gate and up are one layer, as in ComfyUI's files. */
  readonly isJoined: boolean;
}

export function qwenImageTable({ width, mlpWidth, textWidth, blocks }: QwenImageConfig, { root, isJoined }: Naming) {
  const linear = (name: string, inputs: number, outputs: number): ProjectionRule =>
    new ProjectionRule(root, { [name]: outputs }, inputs);
  const gateUp: Record<string, number> = isJoined
    ? { gate_up: 2 * mlpWidth }
    : { gate_layer: mlpWidth, proj: mlpWidth };
  return {
    blocks: Array.from({ length: blocks }, (_, i) => `transformer_blocks.${i}.`).map((at) => ({
      qkv: new ProjectionRule(`${root}${at}attn.`, { to_q: width, to_k: width, to_v: width }, width),
      qNorm: new TensorRule(`${root}${at}attn.norm_q.weight`, [HEAD_SIZE]),
      kNorm: new TensorRule(`${root}${at}attn.norm_k.weight`, [HEAD_SIZE]),
      output: linear(`${at}attn.to_out.0`, width, width),
      gateUp: new ProjectionRule(`${root}${at}img_mlp.`, gateUp, width),
      down: linear(`${at}img_mlp.out`, mlpWidth, width),
    })),
    floats: {
      image: linear("img_in", CHANNELS, width),
      textNorm: new TensorRule(`${root}txt_in.text_norm.weight`, [textWidth]),
      text: [linear("txt_in.in_layer", textWidth, width), linear("txt_in.out_layer", width, width)],
      time: [TIME_WIDTH, width].map((it, i) => linear(`time_text_embed.timestep_embedder.linear_${i + 1}`, it, width)),
      modulation: linear("modulation.1", width, 4 * width),
      finalModulation: linear("norm_out.linear", width, width),
      output: linear("proj_out", width, CHANNELS),
    },
  };
}

type Table = ReturnType<typeof qwenImageTable>;
export type Block = Loaded<Table["blocks"][number]>;
export type QwenImageWeights = Loaded<Table["floats"]> & { readonly blocks: readonly Block[] };
