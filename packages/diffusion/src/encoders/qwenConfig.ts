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

export type QwenTextConfig = ReturnType<typeof readQwenTextConfig>;
