import type { JsonObject } from "@warpfuse/core/kit";

/** A family of language models. */
export interface Family {
  /** As in transformers' class names. Several values of `model_type` may share it. */
  readonly name: string;
  /** What transformers assumes for a field that the config leaves out. */
  readonly defaults: JsonObject;
  /** The linear layers of a decoder layer that FP8 releases quantise, as a regular expression. */
  readonly quantizedLayers: string;
  /** Whether mixtures of experts take the place of dense MLPs. */
  readonly hasExperts?: boolean;
}

const DECODER = "self_attn\\.[qkvo]_proj|mlp\\.(gate|up|down)_proj";
const QWEN = { max_position_embeddings: 32768, num_key_value_heads: 32 };

const QWEN3_5: Family = {
  name: "Qwen3_5",
  defaults: { ...QWEN, num_key_value_heads: 4, head_dim: 256, partial_rotary_factor: 0.25 },
  quantizedLayers: `${DECODER}|linear_attn\\.(in_proj_qkv|in_proj_z|out_proj)`,
};

const QWEN3: Family = { name: "Qwen3", defaults: { ...QWEN, head_dim: 128 }, quantizedLayers: DECODER };

function withExperts({ name, quantizedLayers }: Family, defaults: JsonObject): Family {
  const experts = "mlp\\.(experts\\.\\d+|shared_expert)\\.(gate|up|down)_proj";
  return { name, defaults, quantizedLayers: `${quantizedLayers}|${experts}`, hasExperts: true };
}

const QWEN3_5_MOE = withExperts(QWEN3_5, { ...QWEN3_5.defaults, num_key_value_heads: 2 });

/** By `model_type`. The loader and the converter both go by this table. */
export const FAMILIES: ReadonlyMap<unknown, Family> = new Map([
  ["qwen3_5", QWEN3_5],
  ["qwen3_5_text", QWEN3_5],
  ["qwen3_5_moe", QWEN3_5_MOE],
  ["qwen3_5_moe_text", QWEN3_5_MOE],
  ["qwen3", QWEN3],
  ["qwen3_moe", withExperts(QWEN3, { ...QWEN, num_key_value_heads: 4, intermediate_size: 6144 })],
  ["qwen2", { name: "Qwen2", defaults: QWEN, quantizedLayers: DECODER }],
  ["llama", { name: "Llama", defaults: { max_position_embeddings: 2048 }, quantizedLayers: DECODER }],
]);
