import { type Loaded, ProjectionRule, TensorRule } from "@warpfuse/layers";
import type { DecoderConfig } from "./DecoderConfig.ts";

/** Not read: the draft head, the vision tower, RoPE's frequencies, scales for a quantised KV cache, ComfyUI's mark. */
export const HARMLESS = /^(mtp|model\.visual)\.|\.(inv_freq|(k|v|kv)_scale)$|(^|\.)scaled_fp8$/;

function attentionTable(at: string, { width, attention }: DecoderConfig) {
  const { heads, kvHeads, headSize, hasGate, hasHeadNorms, hasInputBias, hasOutputBias } = attention;
  const [queries, keys] = [heads * headSize, kvHeads * headSize];
  const inputs = { q_proj: hasGate ? 2 * queries : queries, k_proj: keys, v_proj: keys };
  return {
    input: new ProjectionRule(at, inputs, width, hasInputBias),
    qNorm: hasHeadNorms ? new TensorRule(`${at}q_norm.weight`, [headSize]) : undefined,
    kNorm: hasHeadNorms ? new TensorRule(`${at}k_norm.weight`, [headSize]) : undefined,
    output: new ProjectionRule(at, { o_proj: width }, queries, hasOutputBias),
  };
}

function deltaNetTable(at: string, { width, deltaNet: { heads, valueSize, channels, taps } }: DecoderConfig) {
  // The gates b and a share an INT8 product, which adds no error that shows in the logits. FP8 releases leave them out.
  const inputs = { in_proj_qkv: channels, in_proj_z: heads * valueSize, in_proj_b: heads, in_proj_a: heads };
  return {
    input: new ProjectionRule(at, inputs, width, false, ["in_proj_b", "in_proj_a"]),
    filters: new TensorRule(`${at}conv1d.weight`, [channels, 1, taps]),
    aLog: new TensorRule(`${at}A_log`, [heads]),
    dtBias: new TensorRule(`${at}dt_bias`, [heads]),
    norm: new TensorRule(`${at}norm.weight`, [valueSize]),
    output: new ProjectionRule(at, { out_proj: width }, heads * valueSize),
  };
}

function layerTable(at: string, isAttention: boolean, config: DecoderConfig) {
  const { width, mlpWidth, hasMlpBias } = config;
  return {
    mixerNorm: new TensorRule(`${at}input_layernorm.weight`, [width]),
    mixer: isAttention ? attentionTable(`${at}self_attn.`, config) : deltaNetTable(`${at}linear_attn.`, config),
    mlpNorm: new TensorRule(`${at}post_attention_layernorm.weight`, [width]),
    gateUp: new ProjectionRule(`${at}mlp.`, { gate_proj: mlpWidth, up_proj: mlpWidth }, width, hasMlpBias),
    down: new ProjectionRule(`${at}mlp.`, { down_proj: width }, mlpWidth, hasMlpBias),
  };
}

/** The weights in the naming of a checkpoint that holds `names`. The largest load first, while there is most room. */
export function weightTable(config: DecoderConfig, names: readonly string[] = []) {
  const { vocabulary, width, isTied, layers } = config;
  const at = names.some((name) => name.startsWith("model.language_model.")) ? "model.language_model." : "model.";
  const hasHead = !isTied || names.includes("lm_head.weight");
  return {
    embeddings: new TensorRule(`${at}embed_tokens.weight`, [vocabulary, width]),
    head: hasHead ? new TensorRule("lm_head.weight", [vocabulary, width]) : undefined,
    layers: layers.map((kind, i) => layerTable(`${at}layers.${i}.`, kind === "full_attention", config)),
    norm: new TensorRule(`${at}norm.weight`, [width]),
  };
}

export type AttentionWeights = Loaded<ReturnType<typeof attentionTable>>;
export type DeltaNetWeights = Loaded<ReturnType<typeof deltaNetTable>>;
export type LayerWeights = Loaded<ReturnType<typeof layerTable>>;
export type DecoderWeights = Loaded<ReturnType<typeof weightTable>>;
