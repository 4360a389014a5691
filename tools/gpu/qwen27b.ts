const FULL = {
  vocab_size: 248320,
  hidden_size: 5120,
  intermediate_size: 17408,
  num_attention_heads: 24,
  num_key_value_heads: 4,
  linear_num_key_heads: 16,
  linear_num_value_heads: 48,
};
const TINY = {
  vocab_size: 448,
  hidden_size: 128,
  intermediate_size: 256,
  num_attention_heads: 2,
  num_key_value_heads: 1,
  linear_num_key_heads: 1,
  linear_num_value_heads: 4,
};

/** The config.json of Qwen3.5-27B's text model. `isTiny` shrinks it, to rehearse on a CPU. */
export function qwen27b(layers: number, isTiny: boolean): Record<string, unknown> {
  return {
    model_type: "qwen3_5_text",
    ...(isTiny ? TINY : FULL),
    num_hidden_layers: layers,
    max_position_embeddings: 262144,
    rope_parameters: {
      rope_type: "default",
      rope_theta: 1e7,
      partial_rotary_factor: 0.25,
      mrope_interleaved: true,
      mrope_section: [11, 11, 10],
    },
  };
}

/** What a `text` config needs to have the 27B's vision tower, and the `processor` that goes with it. */
export function qwen27bTower(text: Record<string, unknown>, isTiny: boolean): Record<string, unknown> {
  const tiny = { depth: 1, hidden_size: 72, num_heads: 1, intermediate_size: 8 };
  return {
    ...text,
    // The toy's tokenizer has no tokens for pictures, so its first stands in.
    image_token_id: 0,
    vision_config: { out_hidden_size: text.hidden_size, ...(isTiny && tiny) },
    processor: {
      patch_size: 16,
      image_mean: [0.5, 0.5, 0.5],
      image_std: [0.5, 0.5, 0.5],
      size: { shortest_edge: isTiny ? 1024 : 65_536, longest_edge: isTiny ? 65_536 : 2 ** 24 },
    },
  };
}
