import { join } from "node:path";
import { saveTensors } from "@warpfuse/core";
import { cpu } from "@warpfuse/testing";

const LAYER = "transformer_blocks.0.attn.to_v";

/** A LoRA of one layer of a Flux transformer with these weights. Gives its path. */
export async function writeLora(folder, weights) {
  const [rows, columns] = weights[`${LAYER}.weight`].shape;
  const path = join(folder, "pencil.safetensors");
  await saveTensors(path, {
    [`transformer.${LAYER}.lora_A.weight`]: cpu.randn([4, columns], "bfloat16", { seed: 1, std: 0.3 }),
    [`transformer.${LAYER}.lora_B.weight`]: cpu.randn([rows, 4], "bfloat16", { seed: 2, std: 0.3 }),
  });
  return path;
}
