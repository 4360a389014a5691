// The model that a program measures: Qwen3.5-27B, or with --moe Qwen3.5-35B-A3B.
import { qwen27b } from "./qwen27b.ts";

const FULL = {
  hidden_size: 2048,
  num_attention_heads: 16,
  num_key_value_heads: 2,
  linear_num_value_heads: 32,
  num_experts: 256,
  num_experts_per_tok: 8,
  moe_intermediate_size: 512,
  shared_expert_intermediate_size: 512,
};
const TINY = {
  num_experts: 6,
  num_experts_per_tok: 2,
  moe_intermediate_size: 128,
  shared_expert_intermediate_size: 128,
};

function qwen35b(layers: number, isTiny: boolean): Record<string, unknown> {
  const { intermediate_size: _, ...common } = qwen27b(layers, isTiny);
  return { ...common, model_type: "qwen3_5_moe_text", ...(isTiny ? TINY : FULL) };
}

export interface Subject {
  readonly name: string;
  readonly layers: number;
  /** The config.json of its text model. */
  readonly config: Record<string, unknown>;
  /** Of its reports' names. */
  readonly ending: string;
}

interface Flags {
  readonly moe: boolean;
  /** Shrinks it, to rehearse on a CPU. */
  readonly tiny: boolean;
  readonly layers?: string | number;
}

export function subjectOf({ moe, tiny, layers: asked }: Flags): Subject {
  const layers = Number(asked ?? (tiny ? 4 : moe ? 40 : 64));
  return moe
    ? { name: "Qwen3.5-35B-A3B", layers, config: qwen35b(layers, tiny), ending: "-moe" }
    : { name: "Qwen3.5-27B", layers, config: qwen27b(layers, tiny), ending: "" };
}
