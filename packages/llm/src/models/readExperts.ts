import { formatError, type JsonObject, parseWith } from "@warpfuse/core/kit";
import { MOST_EXPERTS, MOST_TOP_K } from "@warpfuse/moe";
import { z } from "zod";
import type { ExpertsConfig } from "./DecoderConfig.ts";

const width = z.int().positive().multipleOf(8);
const count = z.int().positive().max(MOST_EXPERTS).optional();
const common = z.object({
  num_experts: count,
  num_experts_per_tok: z.int().positive().max(MOST_TOP_K).default(8),
});

/** The defaults are transformers'. In Qwen3.5 it heeds none of the fields that only Qwen3 has. */
const qwen35 = common.extend({
  moe_intermediate_size: width.default(512),
  shared_expert_intermediate_size: width.default(512),
});
const qwen3 = common.extend({
  // As transformers saves `num_experts`.
  num_local_experts: count,
  moe_intermediate_size: width.default(768),
  norm_topk_prob: z.boolean().default(false),
  decoder_sparse_step: z.int().positive().default(1),
  mlp_only_layers: z.array(z.int()).nullish(),
});

function ofQwen35(text: JsonObject, layers: number): ExpertsConfig {
  const it = parseWith(qwen35, text, "", "ERR_FORMAT");
  return {
    count: it.num_experts ?? 256,
    topK: it.num_experts_per_tok,
    normalize: true,
    width: it.moe_intermediate_size,
    sharedWidth: it.shared_expert_intermediate_size,
    inLayer: Array(layers).fill(true),
  };
}

function ofQwen3(text: JsonObject, layers: number): ExpertsConfig {
  const it = parseWith(qwen3, text, "", "ERR_FORMAT");
  const count = it.num_local_experts ?? it.num_experts ?? 128;
  if ((it.num_experts ?? count) !== count)
    throw formatError(`num_experts is ${it.num_experts}, but num_local_experts is ${count}`);
  return {
    count,
    topK: it.num_experts_per_tok,
    normalize: it.norm_topk_prob,
    width: it.moe_intermediate_size,
    sharedWidth: 0,
    inLayer: Array.from(
      { length: layers },
      (_, i) => (i + 1) % it.decoder_sparse_step === 0 && !it.mlp_only_layers?.includes(i),
    ),
  };
}

/** The mixture of experts of a family that has one. */
export function readExperts(text: JsonObject, layers: number, isQwen35: boolean): ExpertsConfig {
  const experts = (isQwen35 ? ofQwen35 : ofQwen3)(text, layers);
  if (experts.topK <= experts.count) return experts;
  throw formatError(`num_experts_per_tok is ${experts.topK}, but there are ${experts.count} experts`);
}
