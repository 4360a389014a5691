// Folders with mixtures of experts, for tests.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { loadTensors, type Tensor } from "@warpfuse/core";
import { cpu } from "@warpfuse/testing";
import { QWEN_CHAT, type SeededCase, writeFolder } from "./folders.ts";

type Model = Pick<SeededCase, "config" | "weights">;

/** The same model, with a tensor for each expert's each layer in place of the fused ones under `prefix`. */
export function withExpertsApart({ config, weights }: Model, prefix = ""): Model {
  const entries = Object.entries(weights).flatMap(([name, fused]): [string, Tensor][] => {
    const [, at, product] = /^(.*\.experts)\.(gate_up|down)_proj$/.exec(name) ?? [];
    if (!at?.startsWith(prefix)) return [[name, fused]];
    const layers = product.split("_");
    const rows = fused.shape[1] / layers.length;
    return Array.from({ length: fused.shape[0] }, (_, expert) =>
      layers.map((it, i): [string, Tensor] => [
        `${at}.${expert}.${it}_proj.weight`,
        fused.select(0, expert).narrow(0, i * rows, rows),
      ]),
    ).flat();
  });
  return { config, weights: Object.fromEntries(entries) };
}

const EXPERTS = 4;
const HALF = 128;

/**
 * qwen-chat as Qwen3.5 MoE lays it out, with fused experts in the trunk and single ones in the draft head. Every routed
 * expert is the first half of the dense MLP. The shared one is twice the second half, behind a gate of one half.
 */
export async function chatWithExperts(): Promise<string> {
  const dense = JSON.parse(readFileSync(join(QWEN_CHAT, "config.json"), "utf8"));
  const { tensors: weights } = await loadTensors(QWEN_CHAT, { device: cpu });
  const ending = "gate_proj.weight";
  for (const [seed, name] of Object.keys(weights)
    .filter((it) => it.endsWith(ending))
    .entries()) {
    const at = name.slice(0, -ending.length);
    const [gate, up, down] = ["gate", "up", "down"].map((it) => weights[`${at}${it}_proj.weight`]);
    for (const it of ["gate", "up", "down"]) delete weights[`${at}${it}_proj.weight`];
    const [, width] = gate.shape;
    const gateUps = cpu.empty([EXPERTS, 2 * HALF, width], "bfloat16");
    const downs = cpu.empty([EXPERTS, width, HALF], "bfloat16");
    for (let expert = 0; expert < EXPERTS; expert++) {
      for (const [i, it] of [gate, up].entries())
        gateUps
          .select(0, expert)
          .narrow(0, i * HALF, HALF)
          .copyFrom(it.narrow(0, 0, HALF));
      downs.select(0, expert).copyFrom(down.narrow(1, 0, HALF));
    }
    const doubled = (await down.narrow(1, HALF, HALF).toArray()).map((it) => 2 * it);
    Object.assign(weights, {
      [`${at}gate.weight`]: cpu.randn([EXPERTS, width], "bfloat16", { seed, std: 0.1 }),
      [`${at}experts.gate_up_proj`]: gateUps,
      [`${at}experts.down_proj`]: downs,
      [`${at}shared_expert_gate.weight`]: cpu.zeros([1, width], "bfloat16"),
      [`${at}shared_expert.gate_proj.weight`]: gate.narrow(0, HALF, HALF),
      [`${at}shared_expert.up_proj.weight`]: up.narrow(0, HALF, HALF),
      [`${at}shared_expert.down_proj.weight`]: cpu.tensor(doubled, [width, HALF], "bfloat16"),
    });
  }
  const sizes = {
    num_experts: EXPERTS,
    num_experts_per_tok: 2,
    moe_intermediate_size: HALF,
    shared_expert_intermediate_size: HALF,
  };
  const text_config = { ...dense.text_config, ...sizes, model_type: "qwen3_5_moe_text", intermediate_size: undefined };
  const config = {
    ...dense,
    architectures: ["Qwen3_5MoeForConditionalGeneration"],
    model_type: "qwen3_5_moe",
    text_config,
  };
  return writeFolder(withExpertsApart({ config, weights }, "mtp."));
}

/** A Llama of one layer as a Qwen3, and as a Qwen3-MoE whose experts are each a copy of its MLP, in whatever format. */
export function copiedIntoExperts({ config, weights }: Model): Record<"dense" | "mixture", Model> {
  const at = "model.layers.0.";
  const ones = cpu.empty([config.head_dim as number], "bfloat16").fill(1);
  const dense = { ...weights, [`${at}self_attn.q_norm.weight`]: ones, [`${at}self_attn.k_norm.weight`]: ones };
  const copies = Object.entries(dense).flatMap(([name, it]) =>
    Array.from({ length: EXPERTS }, (_, expert) => [name.replace(".mlp.", `.mlp.experts.${expert}.`), it]),
  );
  const router = cpu.randn([EXPERTS, config.hidden_size as number], "bfloat16", { seed: 0, std: 0.1 });
  const sizes = { num_experts: EXPERTS, num_experts_per_tok: 2, moe_intermediate_size: config.intermediate_size };
  return {
    dense: { config: { ...config, model_type: "qwen3" }, weights: dense },
    mixture: {
      config: { ...config, ...sizes, model_type: "qwen3_moe", norm_topk_prob: true },
      weights: { ...Object.fromEntries(copies), [`${at}mlp.gate.weight`]: router },
    },
  };
}
