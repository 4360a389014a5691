// Qwen2.5-VL's config.json, which has the decoder's fields at its top or under `text_config`.
import { formatError, isRecord, type JsonObject } from "@warpfuse/core/kit";
import { z } from "zod";
import { epsilon, readPart } from "../models/readPart.ts";
import { checkedHeads, depth, size, width } from "./parts.ts";

const FILE = "text_encoder/config.json";
const silu = z.literal("silu").optional();
const theta = z.number().min(1);
const ropeType = z.enum(["default", "mrope"]).optional();
const ROPE = z
  .strictObject({
    type: ropeType,
    rope_type: ropeType,
    rope_theta: theta.optional(),
    mrope_section: z.array(depth).length(3).optional(),
  })
  .nullish();

/** The defaults are transformers'. */
const TEXT = z.object({
  model_type: z.enum(["qwen2_5_vl", "qwen2_5_vl_text"]),
  vocab_size: size,
  hidden_size: width,
  intermediate_size: size,
  num_hidden_layers: depth,
  num_attention_heads: size,
  num_key_value_heads: size,
  head_dim: size.nullish(),
  hidden_act: silu,
  rms_norm_eps: epsilon.default(1e-5),
  use_sliding_window: z.literal(false).optional(),
  layer_types: z.array(z.literal("full_attention")).nullish(),
  rope_theta: theta.default(1e6),
  rope_scaling: ROPE,
  rope_parameters: ROPE,
});

const VISION = z.object({
  depth: depth.default(32),
  hidden_size: width,
  intermediate_size: size.default(3420),
  num_heads: size.default(16),
  in_channels: z.literal(3).optional(),
  in_chans: z.literal(3).optional(),
  hidden_act: silu,
  out_hidden_size: width.default(3584),
  patch_size: size.max(64).default(14),
  temporal_patch_size: size.max(8).default(2),
  spatial_merge_size: size.max(8).default(2),
  window_size: size.default(112),
  fullatt_block_indexes: z.array(depth).default([7, 15, 23, 31]),
  rope_parameters: z
    .strictObject({ rope_type: z.enum(["default", "axial"]).optional(), rope_theta: theta.optional() })
    .nullish(),
});

export function readQwenTextConfig(json: JsonObject) {
  const it = readPart(TEXT, { ...json, ...(isRecord(json.text_config) && json.text_config) }, FILE);
  const { rope_theta: base = it.rope_theta, mrope_section: sections = [16, 24, 24] } =
    it.rope_scaling ?? it.rope_parameters ?? {};
  const heads = checkedHeads(
    FILE,
    it.num_attention_heads,
    it.head_dim ?? it.hidden_size / it.num_attention_heads,
    it.num_key_value_heads,
  );
  if (2 * (sections[0] + sections[1] + sections[2]) !== heads.headSize)
    throw formatError(`${FILE}: mrope_section must add up to ${heads.headSize / 2}, but is ${sections.join(", ")}`);
  return {
    ...heads,
    hasInputBias: true,
    theta: base,
    sections,
    norm: { eps: it.rms_norm_eps },
    vocabulary: it.vocab_size,
    width: it.hidden_size,
    mlpWidth: it.intermediate_size,
    layers: it.num_hidden_layers,
  };
}

export function readQwenVisionConfig({ vision_config: json }: JsonObject) {
  const it = readPart(VISION, json, `${FILE}'s vision_config`);
  const window = Math.floor(it.window_size / it.spatial_merge_size / it.patch_size);
  if (window === 0) throw formatError(`${FILE}: a window_size of ${it.window_size} holds no token`);
  return {
    ...checkedHeads(FILE, it.num_heads, it.hidden_size / it.num_heads),
    width: it.hidden_size,
    mlpWidth: it.intermediate_size,
    hasMlpBias: true,
    outWidth: it.out_hidden_size,
    layers: it.depth,
    patch: it.patch_size,
    frames: it.temporal_patch_size,
    merge: it.spatial_merge_size,
    /** A window's side, in merged tokens. */
    window,
    /** The layers that have no window. */
    fullLayers: it.fullatt_block_indexes,
    theta: it.rope_parameters?.rope_theta,
  };
}

export type QwenTextConfig = ReturnType<typeof readQwenTextConfig>;
export type QwenVisionConfig = ReturnType<typeof readQwenVisionConfig>;
