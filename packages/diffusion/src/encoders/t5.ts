// The encoder of T5 v1.1. Flux gives it no mask, so padding is attended.
import { formatError } from "@warpfuse/core/kit";
import { floatGemm } from "@warpfuse/float-gemm";
import type { Tokenizer } from "@warpfuse/hub";
import { normedBranch, ProjectionRule, split, TensorRule } from "@warpfuse/layers";
import { addRmsNorm, geglu } from "@warpfuse/ops";
import { z } from "zod";
import type { Half } from "../models/networks.ts";
import { epsilon, readPart } from "../models/readPart.ts";
import type { PassOf } from "./EncoderMemory.ts";
import { attend, checkedHeads, depth, embedded, numbered, size, width } from "./parts.ts";
import { framed, namedToken } from "./prompts.ts";

const FILE = "text_encoder_2/config.json";

/** The defaults are transformers'. */
const CONFIG = z.object({
  model_type: z.literal("t5"),
  feed_forward_proj: z.literal("gated-gelu"),
  dense_act_fn: z.literal("gelu_new").optional(),
  is_gated_act: z.literal(true).optional(),
  vocab_size: size.default(32128),
  d_model: width.default(512),
  d_ff: width.default(2048),
  d_kv: size.default(64),
  num_layers: depth.min(1).default(6),
  num_heads: size.default(8),
  layer_norm_epsilon: epsilon.default(1e-6),
  relative_attention_num_buckets: size.multipleOf(4).max(1024).default(32),
  relative_attention_max_distance: size.default(128),
});

export function readT5Config(json: unknown) {
  const it = readPart(CONFIG, json, FILE);
  const { relative_attention_num_buckets: buckets, relative_attention_max_distance: farthest } = it;
  if (farthest <= buckets / 4)
    throw formatError(`${FILE}: relative_attention_max_distance is ${farthest}: expected more than ${buckets / 4}`);
  return {
    ...checkedHeads(FILE, it.num_heads, it.d_kv),
    vocabulary: it.vocab_size,
    width: it.d_model,
    mlpWidth: it.d_ff,
    layers: it.num_layers,
    norm: { eps: it.layer_norm_epsilon },
    buckets,
    farthest,
  };
}

type T5Config = ReturnType<typeof readT5Config>;

/** A whole T5's other half, and the embeddings' second name. */
export const T5_UNREAD = /^(decoder|lm_head)\.|^encoder\.embed_tokens\./;

/** In the naming that the `stored` tensors show. */
export function t5Table(
  { vocabulary, width, mlpWidth, layers, heads, headSize, buckets }: T5Config,
  stored: readonly string[],
) {
  const inner = heads * headSize;
  const isShared = stored.includes("shared.weight") || !stored.includes("encoder.embed_tokens.weight");
  return {
    first: {
      embeddings: new TensorRule(isShared ? "shared.weight" : "encoder.embed_tokens.weight", [vocabulary, width]),
      biases: new TensorRule("encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight", [buckets, heads]),
    },
    layers: numbered(layers, (i) => `encoder.block.${i}.layer.`).map((at) => ({
      norms: [0, 1].map((half) => new TensorRule(`${at}${half}.layer_norm.weight`, [width])),
      input: new ProjectionRule(`${at}0.SelfAttention.`, { q: inner, k: inner, v: inner }, width),
      output: new ProjectionRule(`${at}0.SelfAttention.`, { o: width }, inner),
      gateUp: new ProjectionRule(`${at}1.DenseReluDense.`, { wi_0: mlpWidth, wi_1: mlpWidth }, width),
      down: new ProjectionRule(`${at}1.DenseReluDense.`, { wo: width }, mlpWidth),
    })),
    last: new TensorRule("encoder.final_layer_norm.weight", [width]),
  };
}

/** SentencePiece drops the space around a text, which its tokenizer.json would keep at the end. */
export function t5Tokens(tokenizer: Tokenizer, prompt: string, length: number): number[] {
  return framed(tokenizer, tokenizer.encodeText(prompt.trim()), {
    reader: "T5",
    length,
    after: [namedToken(tokenizer, "endToken")],
  }).ids;
}

/** Each direction has half of the buckets: one for each near distance, and the others spaced by the logarithm. */
export function bucketOf(distance: number, { buckets, farthest }: Pick<T5Config, "buckets" | "farthest">): number {
  const near = buckets / 4;
  const apart = Math.abs(distance);
  const far = near + Math.floor((near * Math.log2(apart / near)) / Math.log2(farthest / near));
  return (distance > 0 ? 2 * near : 0) + (apart < near ? apart : Math.min(far, 2 * near - 1));
}

/** Gives `[T, width]`. */
export function t5Pass(config: T5Config, ids: readonly number[]): PassOf<ReturnType<typeof t5Table>, "bias"> {
  const { norm, mlpWidth, buckets } = config;
  return {
    first({ embeddings, biases }, device) {
      const distances = 2 * ids.length - 1;
      const picks = new Float32Array(distances * buckets);
      for (let i = 0; i < distances; i++) picks[i * buckets + bucketOf(i + 1 - ids.length, config)] = 1;
      const weight = device.tensor(picks, [distances, buckets], "bfloat16");
      return {
        x: embedded(embeddings, ids),
        bias: floatGemm({ a: biases.permute(1, 0) as Half, weight }, { outDtype: "float32" }),
      };
    },
    layer({ norms, input, output, gateUp, down }, stream, { bias }) {
      const mixed = normedBranch(stream, norms[0], norm, input, (x) =>
        output.forward(attend(input.forward(x), config, { bias, scale: 1 })),
      );
      return normedBranch(mixed, norms[1], norm, gateUp, (normed) => {
        const [x, y] = split(gateUp.forward(normed), 1, [mlpWidth, mlpWidth]);
        return down.forward(geglu({ x, y }));
      });
    },
    last: (weight, stream) => addRmsNorm({ ...stream, weight }, norm).data as Half,
  };
}
