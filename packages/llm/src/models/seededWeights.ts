import { crc32 } from "node:zlib";
import { product } from "@warpfuse/core/kit";
import type { WeightSource } from "@warpfuse/layers";
import type { DecoderConfig } from "./DecoderConfig.ts";

/** How many of a matrix's values add up to one result. */
function inputsOf(name: string, shape: readonly number[]): number {
  if (name.includes("patch_embed")) return product(shape.slice(1));
  return name.includes("pos_embed") ? 1 : shape[shape.length - 1];
}

/**
 * Random weights made on the device from each tensor's name, for tests and benchmarks at any size. Products keep their
 * inputs' size, no norm is neutral and states forget at many rates. tools/oracle/seeded_llm.py has the same formula.
 */
export function seededWeights(
  tensors: readonly { readonly name: string; readonly shape: readonly number[] }[],
  { norm }: Pick<DecoderConfig, "norm">,
): WeightSource {
  const headers = new Map(tensors.map(({ name, shape }) => [name, { dtype: "bfloat16" as const, shape }]));
  function meanOf(name: string, share: number): number {
    if (name.endsWith("A_log")) return 5 * share - 5;
    if (/(linear_attn\.norm|visual\..*norm\d?)\.weight$/.test(name)) return 1;
    return name.endsWith("norm.weight") ? 1 - norm.weightOffset : 0;
  }
  return {
    headers,
    async read(name, device) {
      const [shape, seed] = [headers.get(name)?.shape ?? [], crc32(name)];
      if (shape.length > 1) return device.randn(shape, "bfloat16", { seed, std: inputsOf(name, shape) ** -0.5 });
      using noise = device.randn(shape, "float32", { seed, std: 0.3 });
      const values = (await noise.toArray()).map((it, i) => it + meanOf(name, i / shape[0]));
      return device.tensor(values, shape, "bfloat16");
    },
  };
}
