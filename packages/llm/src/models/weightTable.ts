import {
  attentionRules,
  type Loaded,
  layerRules,
  ProjectionRule,
  type Share,
  type Stretch,
  TensorRule,
} from "@warpfuse/layers";
import type { DecoderConfig } from "./DecoderConfig.ts";
import { type Shard, shardOf } from "./shard.ts";

/** Not read: the vision tower, a value head, RoPE's frequencies, scales for a quantised KV cache, ComfyUI's mark. */
const HARMLESS = /(^|\.)visual\.|^v_head\.|\.(inv_freq|(k|v|kv)_scale)$|(^|\.)scaled_fp8$/;

/** Captures where the text model lies. Some versions of transformers repeat `language_model.` as they save. */
const FIRST_LAYER = /^((?:model\.)?(?:language_model\.)*)layers\.0\./;

/** The tensors that a checkpoint may hold besides the table's. */
export function harmlessTensors(hasDrafts: boolean): RegExp {
  return hasDrafts ? HARMLESS : new RegExp(`(^|\\.)mtp\\.|${HARMLESS.source}`);
}

const rows = (...stretches: Stretch[]): Share => ({ dim: 0, stretches });
const columns = (stretch: Stretch): Share => ({ dim: 1, stretches: [stretch] });
const ofHeads = ([first, count]: Stretch, size: number, offset = 0): Stretch => [offset + first * size, count * size];

function attentionTable(at: string, { width, attention }: DecoderConfig, shard: Shard) {
  const { headSize, hasGate, hasHeadNorms } = attention;
  const [ofQueries, ofKeys] = [
    rows(ofHeads(shard.queryHeads, hasGate ? 2 * headSize : headSize)),
    rows(ofHeads(shard.kvHeads, headSize)),
  ];
  return {
    ...attentionRules(at, width, attention, {
      q_proj: ofQueries,
      k_proj: ofKeys,
      v_proj: ofKeys,
      o_proj: columns(shard.attended),
    }),
    qNorm: hasHeadNorms ? new TensorRule(`${at}q_norm.weight`, [headSize]) : undefined,
    kNorm: hasHeadNorms ? new TensorRule(`${at}k_norm.weight`, [headSize]) : undefined,
  };
}

function deltaNetTable(at: string, { width, deltaNet }: DecoderConfig, shard: Shard) {
  const { keyHeads, keySize, heads, valueSize, channels, taps } = deltaNet;
  const [keys, values, ofGates] = [keyHeads * keySize, ofHeads(shard.valueHeads, valueSize), rows(shard.valueHeads)];
  const ofChannels = rows(
    ofHeads(shard.keyHeads, keySize),
    ofHeads(shard.keyHeads, keySize, keys),
    ofHeads(shard.valueHeads, valueSize, 2 * keys),
  );
  // The gates b and a share an INT8 product, which adds no error that shows in the logits. FP8 releases leave them out.
  const inputs = { in_proj_qkv: channels, in_proj_z: heads * valueSize, in_proj_b: heads, in_proj_a: heads };
  return {
    input: new ProjectionRule(at, inputs, width, {
      floatInFp8: ["in_proj_b", "in_proj_a"],
      shares: { in_proj_qkv: ofChannels, in_proj_z: rows(values), in_proj_b: ofGates, in_proj_a: ofGates },
    }),
    filters: new TensorRule(`${at}conv1d.weight`, [channels, 1, taps], ofChannels),
    aLog: new TensorRule(`${at}A_log`, [heads], ofGates),
    dtBias: new TensorRule(`${at}dt_bias`, [heads], ofGates),
    norm: new TensorRule(`${at}norm.weight`, [valueSize]),
    output: new ProjectionRule(at, { out_proj: width }, heads * valueSize, { shares: { out_proj: columns(values) } }),
  };
}

function layerTable(at: string, isAttention: boolean, config: DecoderConfig, shard: Shard) {
  const mixer = isAttention
    ? attentionTable(`${at}self_attn.`, config, shard)
    : deltaNetTable(`${at}linear_attn.`, config, shard);
  return layerRules(at, mixer, config, shard.mlp);
}

function draftTable(config: DecoderConfig, shard: Shard) {
  const { width } = config;
  return {
    embeddingNorm: new TensorRule("mtp.pre_fc_norm_embedding.weight", [width]),
    hiddenNorm: new TensorRule("mtp.pre_fc_norm_hidden.weight", [width]),
    join: new ProjectionRule("mtp.", { fc: width }, 2 * width, { floatInFp8: ["fc"] }),
    layer: layerTable("mtp.layers.0.", true, config, shard),
    norm: new TensorRule("mtp.norm.weight", [width]),
  };
}

export interface TableOptions {
  /** The checkpoint's tensors, which show its naming. */
  readonly names?: readonly string[];
  readonly hasDrafts?: boolean;
  readonly shard?: Shard;
}

/** The largest weights load first, while there is most room. */
export function weightTable(config: DecoderConfig, options: TableOptions = {}) {
  const { vocabulary, width, isTied, layers } = config;
  const { names = [], hasDrafts, shard = shardOf(config) } = options;
  const at = names.map((name) => FIRST_LAYER.exec(name)?.[1]).find((it) => it !== undefined) ?? "model.";
  // Of two tied tensors, either may be the one that was saved.
  const tied = [`${at}embed_tokens.weight`, "lm_head.weight"].filter((it) => names.includes(it));
  const embeddings = (isTied && tied[0]) || `${at}embed_tokens.weight`;
  const hasHead = !isTied || tied.length === 2;
  return {
    embeddings: new TensorRule(embeddings, [vocabulary, width], rows(shard.tokens)),
    head: hasHead ? new TensorRule("lm_head.weight", [vocabulary, width], rows(shard.tokens)) : undefined,
    layers: layers.map((kind, i) => layerTable(`${at}layers.${i}.`, kind === "full_attention", config, shard)),
    norm: new TensorRule(`${at}norm.weight`, [width]),
    draft: hasDrafts ? draftTable(config, shard) : undefined,
  };
}

export type AttentionWeights = Loaded<ReturnType<typeof attentionTable>>;
export type DeltaNetWeights = Loaded<ReturnType<typeof deltaNetTable>>;
export type LayerWeights = Loaded<ReturnType<typeof layerTable>>;
export type DraftWeights = Loaded<ReturnType<typeof draftTable>>;
export type DecoderWeights = Loaded<ReturnType<typeof weightTable>>;
