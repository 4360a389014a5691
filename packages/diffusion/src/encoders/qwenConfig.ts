// The config.json of Qwen2.5-VL and Qwen3-VL, which has the decoder's fields at its top or under `text_config`.
import { formatError, isRecord, type JsonObject } from "@warpfuse/core/kit";
import { z } from "zod";
import { epsilon, readPart } from "../models/readPart.ts";
import { checkedHeads, depth, type Heads, numbered, size, width } from "./parts.ts";

const FILE = "text_encoder/config.json";
const silu = z.literal("silu").optional();
const theta = z.number().min(1);
const ropeType = z.enum(["default", "mrope"]).optional();
const ROPE = z.strictObject({
  type: ropeType,
  rope_type: ropeType,
  rope_theta: theta.optional(),
  mrope_section: z.array(depth).length(3).optional(),
});

/** The defaults are transformers'. */
const QWEN25 = z.object({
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
  rope_scaling: ROPE.nullish(),
  rope_parameters: ROPE.nullish(),
});

const INTERLEAVED_ROPE = ROPE.extend({ mrope_interleaved: z.literal(true).optional() }).nullish();

const QWEN3 = QWEN25.extend({
  model_type: z.enum(["qwen3_vl", "qwen3_vl_text"]),
  head_dim: size.default(128),
  attention_bias: z.literal(false).optional(),
  rms_norm_eps: epsilon.default(1e-6),
  rope_theta: theta.default(5e5),
  rope_scaling: INTERLEAVED_ROPE,
  rope_parameters: INTERLEAVED_ROPE,
});

export interface QwenTextConfig extends Heads {
  readonly vocabulary: number;
  readonly width: number;
  readonly mlpWidth: number;
  readonly layers: number;
  readonly norm: { readonly eps: number };
  readonly theta: number;
  /** For each of RoPE's frequencies, the coordinate that it turns by. */
  readonly axes: readonly number[];
  readonly hasInputBias: boolean;
  readonly normedHeads: readonly ("q" | "k")[];
  /** Whether the image model reads the states after the last norm, or before it. */
  readonly givesNormedStates: boolean;
}

type Fields = Omit<z.infer<typeof QWEN25>, "model_type">;

function readSizes(schema: z.ZodType<Fields>, json: JsonObject, usualSections: readonly number[]) {
  const it = readPart(schema, { ...json, ...(isRecord(json.text_config) && json.text_config) }, FILE);
  const { rope_theta: base = it.rope_theta, mrope_section: sections = usualSections } =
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
    theta: base,
    sections,
    norm: { eps: it.rms_norm_eps },
    vocabulary: it.vocab_size,
    width: it.hidden_size,
    mlpWidth: it.intermediate_size,
    layers: it.num_hidden_layers,
  };
}

/** Qwen2.5-VL, as LongCat reads it. Each coordinate has a run of the frequencies. */
export function readQwenTextConfig(json: JsonObject): QwenTextConfig {
  const { sections, ...sizes } = readSizes(QWEN25, json, [16, 24, 24]);
  const axes = sections.flatMap((length, axis) => numbered(length, () => axis));
  return { ...sizes, axes, hasInputBias: true, normedHeads: [], givesNormedStates: true };
}

/** Qwen3-VL, as Qwen-Image reads it. The coordinates take turns, and time has the frequencies that are left. */
export function readQwen3TextConfig(json: JsonObject): QwenTextConfig {
  const { sections, ...sizes } = readSizes(QWEN3, json, [24, 20, 20]);
  const axes = numbered(sizes.headSize / 2, (i) => (i < 3 * sections[i % 3] ? i % 3 : 0));
  return { ...sizes, axes, hasInputBias: false, normedHeads: ["q", "k"], givesNormedStates: false };
}
