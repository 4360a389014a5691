import type { Tensor } from "@warpfuse/core";
import { cpu } from "@warpfuse/testing";
import { moeRoute } from "../dist/index.js";

/** Each format, with sizes that end inside a block and a chunk where it allows that, and go round the ring of stages. */
export const FORMS = {
  bf16: { width: 296, inner: 136 },
  "fp8 rows": { width: 336, inner: 48 },
  "fp8 blocks": { width: 384, inner: 128 },
};

type Sizes = Record<"tokens" | "topK" | "experts" | "width" | "inner", number>;

function weightOf(form: string, name: string, [experts, rows, depth]: number[]): Record<string, Tensor> {
  const std = depth ** -0.5;
  const seed = rows;
  if (form === "bf16") return { [name]: cpu.randn([experts, rows, depth], "bfloat16", { seed, std }) };
  const blocks = form === "fp8 rows" ? [rows, 1] : [rows / 128, depth / 128];
  return {
    [name]: cpu.randn([experts, rows, depth], "float8_e4m3fn", { seed }),
    [`${name}Scale`]: cpu.randn([experts, ...blocks], "float32", { seed: seed + 1, std }),
  };
}

/** Seeded inputs of `moeExperts` on the CPU. */
export function operands(form: string, { tokens, topK, experts, width, inner }: Sizes): Record<string, Tensor> {
  return {
    x: cpu.randn([tokens, width], "bfloat16", { seed: 1 }),
    ...moeRoute({ logits: cpu.randn([tokens, experts], "float32", { seed: 2 }) }, { topK }),
    ...weightOf(form, "gateUp", [experts, 2 * inner, width]),
    ...weightOf(form, "down", [experts, width, inner]),
  };
}
