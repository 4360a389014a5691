import { attempt, formatError, isRecord, type JsonObject, listed, parseWith, show } from "@warpfuse/core/kit";
import { type DeltaNetSizes, declaredFormat } from "@warpfuse/layers";
import { z } from "zod";
import { FAMILIES, type Family } from "#checkpoint-kit";
import type { DecoderConfig } from "./DecoderConfig.ts";
import { readExperts } from "./readExperts.ts";
import { readRope } from "./readRope.ts";

/** Fields that ask for other arithmetic than ours, unless they are absent, null or one of these values. */
const FIXED: Readonly<Record<string, readonly unknown[]>> = {
  hidden_act: ["silu", "swish"],
  output_gate_type: ["silu", "swish"],
  mamba_ssm_dtype: ["float32"],
  is_causal: [true],
  rope_interleaved: [false],
  use_sliding_window: [false],
  attention_chunk_size: [],
  attn_logit_softcapping: [],
  final_logit_softcapping: [],
  dual_chunk_attention_config: [],
  per_layer_config: [],
};

/** An architecture with another head than a language model's, such as LlamaForSequenceClassification. */
const OTHER_TASK = /For(?!CausalLM|ConditionalGeneration)[A-Z]/;

const size = z.int().positive();
const headSize = size.max(256).multipleOf(16).default(128);
const fields = z.object({
  vocab_size: size,
  hidden_size: size.multipleOf(8),
  num_hidden_layers: size.max(1024),
  num_attention_heads: size,
  num_key_value_heads: size.nullish(),
  head_dim: size.nullish(),
  max_position_embeddings: size,
  rms_norm_eps: z.number().positive().max(1).default(1e-6),
  tie_word_embeddings: z.boolean().nullish(),
  attention_bias: z.boolean().nullish(),
  mlp_bias: z.boolean().nullish(),
  layer_types: z.array(z.enum(["full_attention", "linear_attention"])).nullish(),
  full_attention_interval: size.default(4),
  linear_num_key_heads: size.default(16),
  linear_num_value_heads: size.default(32),
  linear_key_head_dim: headSize,
  linear_value_head_dim: headSize,
  linear_conv_kernel_dim: z.int().min(2).max(8).default(4),
  mtp_num_hidden_layers: z.int().min(0).nullish(),
  mtp_use_dedicated_embeddings: z.boolean().nullish(),
});
const denseFields = z.object({ intermediate_size: size.multipleOf(8) });
type Fields = z.infer<typeof fields>;

function expectOneOf(name: string, value: unknown, supported: readonly unknown[]): void {
  if (supported.includes(value)) return;
  const choices = supported.length > 0 ? `; it must be ${listed(supported.map(show))}` : "";
  throw formatError(`${name} is ${show(value)}, which is not supported${choices}`);
}

function expectMultiple(it: Fields, many: keyof Fields, few: keyof Fields): void {
  if (Number(it[many]) % Number(it[few]) === 0) return;
  throw formatError(`${many} is ${it[many]}, which is no multiple of the ${it[few]} of ${few}`);
}

function refuseOtherArithmetic(text: JsonObject, { name: family, hasExperts }: Family): void {
  const fixed = {
    ...FIXED,
    ...(!hasExperts && { num_experts: [0], num_local_experts: [0] }),
    attn_output_gate: [family === "Qwen3_5"],
    // Qwen2 and Qwen3 name a window even where `use_sliding_window` turns it off.
    ...(!["Qwen2", "Qwen3"].includes(family) && { sliding_window: [] }),
    ...(family !== "Llama" && { mlp_bias: [false] }),
  };
  for (const [name, values] of Object.entries(fixed)) if (text[name] != null) expectOneOf(name, text[name], values);
}

function layersOf(it: Fields, isHybrid: boolean): DecoderConfig["layers"] {
  const isFull = (i: number): boolean => !isHybrid || (i + 1) % it.full_attention_interval === 0;
  const layers =
    it.layer_types ??
    Array.from({ length: it.num_hidden_layers }, (_, i) => (isFull(i) ? "full_attention" : "linear_attention"));
  if (layers.length !== it.num_hidden_layers) {
    throw formatError(`layer_types names ${layers.length} layers, but num_hidden_layers is ${it.num_hidden_layers}`);
  }
  if (!isHybrid) for (const kind of layers) expectOneOf("one of layer_types", kind, ["full_attention"]);
  return layers;
}

function deltaNetOf(it: Fields): DeltaNetSizes {
  expectMultiple(it, "linear_num_value_heads", "linear_num_key_heads");
  const [keyHeads, keySize] = [it.linear_num_key_heads, it.linear_key_head_dim];
  const [heads, valueSize] = [it.linear_num_value_heads, it.linear_value_head_dim];
  const channels = 2 * keyHeads * keySize + heads * valueSize;
  return { keyHeads, keySize, heads, valueSize, channels, taps: it.linear_conv_kernel_dim };
}

function familyOf({ model_type, architectures }: JsonObject): Family {
  expectOneOf("model_type", model_type, [...FAMILIES.keys()]);
  const family = FAMILIES.get(model_type) as Family;
  // Trainers save the name of their own wrapper, so as in transformers only `model_type` chooses the arithmetic.
  const otherTask = [architectures].flat().find((it) => typeof it === "string" && OTHER_TASK.test(it));
  if (otherTask) throw formatError(`the architecture is ${show(otherTask)}, which does not generate text`);
  return family;
}

/** Reads a `config.json`, and refuses one whose model we would not compute as transformers does. */
export function readConfig(json: JsonObject): DecoderConfig {
  return attempt("config.json", () => {
    const record = familyOf(json);
    const { name: family, defaults, hasExperts } = record;
    const text = { ...defaults, ...json, ...(isRecord(json.text_config) && json.text_config) };
    refuseOtherArithmetic(text, record);
    const storedAs = declaredFormat(json);
    const tie_word_embeddings = json.tie_word_embeddings ?? text.tie_word_embeddings;
    const it = parseWith(fields, { ...text, tie_word_embeddings }, "", "ERR_FORMAT");
    it.num_key_value_heads ??= it.num_attention_heads;
    it.head_dim ??= Math.floor(it.hidden_size / it.num_attention_heads);
    expectOneOf("head_dim", it.head_dim, [64, 128, 256]);
    expectMultiple(it, "num_attention_heads", "num_key_value_heads");
    const isQwen35 = family === "Qwen3_5";
    const rope = readRope(text, it.head_dim, isQwen35);
    const experts = hasExperts ? readExperts(text, it.num_hidden_layers, isQwen35) : undefined;
    const hasDenseMlp = !experts || experts.inLayer.includes(false);
    return {
      vocabulary: it.vocab_size,
      width: it.hidden_size,
      mlpWidth: hasDenseMlp ? parseWith(denseFields, text, "", "ERR_FORMAT").intermediate_size : 0,
      experts,
      hasMlpBias: Boolean(it.mlp_bias),
      maxPositions: Math.max(it.max_position_embeddings, rope.context),
      isTied: Boolean(it.tie_word_embeddings),
      norm: { eps: it.rms_norm_eps, weightOffset: isQwen35 ? 1 : 0 },
      layers: layersOf(it, isQwen35),
      attention: {
        heads: it.num_attention_heads,
        kvHeads: it.num_key_value_heads,
        headSize: it.head_dim,
        frequencies: rope.frequencies,
        ropeGain: rope.gain,
        hasHeadNorms: family.startsWith("Qwen3"),
        hasGate: isQwen35,
        hasInputBias: family === "Qwen2" || Boolean(it.attention_bias),
        hasOutputBias: family !== "Qwen2" && Boolean(it.attention_bias),
      },
      deltaNet: deltaNetOf(it),
      canDraft: isQwen35 && (it.mtp_num_hidden_layers ?? 1) === 1 && !it.mtp_use_dedicated_embeddings,
      storedAs,
    };
  });
}
