// CLIP's text model, of which Flux takes one pooled row.
import { ProjectionRule, TensorRule } from "@warpfuse/layers";
import { erfGelu, layerNorm, quickGelu, scaledAdd } from "@warpfuse/ops";
import { z } from "zod";
import { epsilon, readPart } from "../models/readPart.ts";
import type { PassOf } from "./EncoderMemory.ts";
import { attend, causalRanges, checkedHeads, depth, embedded, numbered, size, width } from "./parts.ts";

const FILE = "text_encoder/config.json";

/** The defaults are transformers'. */
const CONFIG = z.object({
  model_type: z.literal("clip_text_model"),
  vocab_size: size.default(49408),
  hidden_size: width.default(512),
  intermediate_size: width.default(2048),
  num_hidden_layers: depth.default(12),
  num_attention_heads: size.default(8),
  max_position_embeddings: size.min(2).max(1024).default(77),
  eos_token_id: z.int().default(49407),
  hidden_act: z.enum(["quick_gelu", "gelu"]).default("quick_gelu"),
  layer_norm_eps: epsilon.default(1e-5),
});

export function readClipConfig(json: unknown) {
  const it = readPart(CONFIG, json, FILE);
  return {
    ...checkedHeads(FILE, it.num_attention_heads, it.hidden_size / it.num_attention_heads),
    vocabulary: it.vocab_size,
    width: it.hidden_size,
    mlpWidth: it.intermediate_size,
    layers: it.num_hidden_layers,
    tokens: it.max_position_embeddings,
    endToken: it.eos_token_id,
    eps: it.layer_norm_eps,
    activation: it.hidden_act === "gelu" ? erfGelu : quickGelu,
  };
}

type ClipConfig = ReturnType<typeof readClipConfig>;

export const CLIP_UNREAD = /\.position_ids$|^text_projection\b|^logit_scale$/;

/** In the naming that the `stored` tensors show. */
export function clipTable({ vocabulary, tokens, width, mlpWidth, layers }: ClipConfig, stored: readonly string[]) {
  const root = stored.some((it) => it.startsWith("text_model.")) ? "text_model." : "";
  const norm = (name: string): Record<"weight" | "bias", TensorRule> => ({
    weight: new TensorRule(`${root}${name}.weight`, [width]),
    bias: new TensorRule(`${root}${name}.bias`, [width]),
  });
  const linear = (at: string, outputs: Record<string, number>, inputs = width): ProjectionRule =>
    new ProjectionRule(root + at, outputs, inputs, { hasBias: true });
  return {
    first: {
      ofTokens: new TensorRule(`${root}embeddings.token_embedding.weight`, [vocabulary, width]),
      ofPositions: new TensorRule(`${root}embeddings.position_embedding.weight`, [tokens, width]),
    },
    layers: numbered(layers, (i) => `encoder.layers.${i}.`).map((at) => ({
      norms: [norm(`${at}layer_norm1`), norm(`${at}layer_norm2`)],
      input: linear(`${at}self_attn.`, { q_proj: width, k_proj: width, v_proj: width }),
      output: linear(`${at}self_attn.`, { out_proj: width }),
      up: linear(`${at}mlp.`, { fc1: mlpWidth }),
      down: linear(`${at}mlp.`, { fc2: width }, mlpWidth),
    })),
    last: norm("final_layer_norm"),
  };
}

/** Old configs name token 2 as the end, and mean the largest id. */
const LEGACY_END = 2;

/** Gives `[1, width]`: the row of the first end token. */
export function clipPass(
  config: ClipConfig,
  ids: readonly number[],
): PassOf<ReturnType<typeof clipTable>, "keyRanges"> {
  const { eps, endToken, activation } = config;
  const pooled = Math.max(ids.indexOf(endToken === LEGACY_END ? Math.max(...ids) : endToken), 0);
  return {
    first({ ofTokens, ofPositions }, device) {
      const y = ofPositions.narrow(0, 0, ids.length);
      const scale = device.empty([config.width], "float32").fill(1);
      return { x: scaledAdd({ x: embedded(ofTokens, ids), y, scale }), keyRanges: causalRanges(device, ids.length) };
    },
    layer({ norms, input, output, up, down }, { x }, { keyRanges }) {
      const mixed = output.forward(
        attend(input.forward(layerNorm({ x, ...norms[0] }, { eps })), config, { keyRanges }),
        { residual: x },
      );
      return {
        x: down.forward(activation({ x: up.forward(layerNorm({ x: mixed, ...norms[1] }, { eps })) }), {
          residual: mixed,
        }),
      };
    },
    last: (norm, { x }) => layerNorm({ x: x.narrow(0, pooled, 1), ...norm }, { eps }),
  };
}
