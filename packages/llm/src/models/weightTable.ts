import {
  attentionRules,
  columnShare,
  deltaNetRules,
  expertsRule,
  type Loaded,
  layerRules,
  normRules,
  ProjectionRule,
  rangeOfHeads,
  rowShare,
  TensorRule,
} from "@warpfuse/layers";
import type { DecoderConfig } from "./DecoderConfig.ts";
import { type Shard, shardOf } from "./shard.ts";

/** Not read: the vision tower, a value head, RoPE's frequencies, scales for a quantised KV cache, ComfyUI's mark. */
const HARMLESS = /(^|\.)visual\.|^v_head\.|\.(inv_freq|(k|v|kv)_scale)$|(^|\.)scaled_fp8$/;

/** Captures where the text model lies. Some versions of transformers repeat `language_model.` as they save. */
const FIRST_LAYER = /^((?:model\.)?(?:language_model\.)*)layers\.0\./;

/** A float `lm_head` stays a plain tensor, which `quantize` leaves alone and drafts make their copy from. */
const QUANTIZED_HEAD = /^lm_head\.(?!weight$|bias$)/;

/** The tensors that a checkpoint may hold besides the table's. */
export function harmlessTensors(hasDrafts: boolean): RegExp {
  return hasDrafts ? HARMLESS : new RegExp(`(^|\\.)mtp\\.|${HARMLESS.source}`);
}

function attentionTable(at: string, { width, attention }: DecoderConfig, shard: Shard) {
  const { headSize, hasGate, hasHeadNorms } = attention;
  const ofQueries = rowShare(rangeOfHeads(shard.queryHeads, hasGate ? 2 * headSize : headSize));
  const ofKeys = rowShare(rangeOfHeads(shard.kvHeads, headSize));
  return {
    ...attentionRules(at, width, attention, {
      q_proj: ofQueries,
      k_proj: ofKeys,
      v_proj: ofKeys,
      o_proj: columnShare(shard.attended),
    }),
    qNorm: hasHeadNorms ? new TensorRule(`${at}q_norm.weight`, [headSize]) : undefined,
    kNorm: hasHeadNorms ? new TensorRule(`${at}k_norm.weight`, [headSize]) : undefined,
  };
}

/** What all layers' tables go by. */
interface Layout {
  readonly config: DecoderConfig;
  readonly shard: Shard;
  readonly names: readonly string[];
}

function layerTable(at: string, isAttention: boolean, hasExperts: boolean, { config, shard, names }: Layout) {
  const { width, experts } = config;
  const mixer = isAttention
    ? attentionTable(`${at}self_attn.`, config, shard)
    : deltaNetRules(`${at}linear_attn.`, width, config.deltaNet, shard);
  if (!experts || !hasExperts) return layerRules(at, mixer, config, shard.mlp);
  return { ...normRules(at, width), mixer, experts: expertsRule(`${at}mlp.`, width, experts, shard.experts, names) };
}

function draftTable(layout: Layout) {
  const { width, experts } = layout.config;
  return {
    embeddingNorm: new TensorRule("mtp.pre_fc_norm_embedding.weight", [width]),
    hiddenNorm: new TensorRule("mtp.pre_fc_norm_hidden.weight", [width]),
    join: new ProjectionRule("mtp.", { fc: width }, 2 * width, { floatInFp8: ["fc"] }),
    layer: layerTable("mtp.layers.0.", true, experts !== undefined, layout),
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
  const layout = { config, shard, names };
  const at = names.map((name) => FIRST_LAYER.exec(name)?.[1]).find((it) => it !== undefined) ?? "model.";
  // Of two tied tensors, either may be the one that was saved.
  const tied = [`${at}embed_tokens.weight`, "lm_head.weight"].filter((it) => names.includes(it));
  const embeddings = (isTied && tied[0]) || `${at}embed_tokens.weight`;
  const ownTokens = rowShare(shard.tokens);
  function headRule(): ProjectionRule | TensorRule | undefined {
    if (names.some((it) => QUANTIZED_HEAD.test(it)))
      return new ProjectionRule("", { lm_head: vocabulary }, width, { shares: { lm_head: ownTokens } });
    return !isTied || tied.length === 2 ? new TensorRule("lm_head.weight", [vocabulary, width], ownTokens) : undefined;
  }
  return {
    embeddings: new TensorRule(embeddings, [vocabulary, width], ownTokens),
    head: headRule(),
    layers: layers.map((kind, i) =>
      layerTable(`${at}layers.${i}.`, kind === "full_attention", config.experts?.inLayer[i] === true, layout),
    ),
    norm: new TensorRule(`${at}norm.weight`, [width]),
    draft: hasDrafts ? draftTable(layout) : undefined,
  };
}

export type AttentionWeights = Loaded<ReturnType<typeof attentionTable>>;
export type LayerWeights = Loaded<ReturnType<typeof layerTable>>;
export type DraftWeights = Loaded<ReturnType<typeof draftTable>>;
export type DecoderWeights = Loaded<ReturnType<typeof weightTable>>;
