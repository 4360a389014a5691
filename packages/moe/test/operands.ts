import type { Tensor } from "@warpfuse/core";
import { cpu, seeded } from "@warpfuse/testing";
import { moeRoute } from "../dist/index.js";

/**
 * Each format, with sizes that end inside a block and a chunk where it allows that, and go round the ring of stages.
 */
export const FORMS = {
  bf16: { width: 296, inner: 136 },
  "fp8 rows": { width: 336, inner: 48 },
  "fp8 blocks": { width: 384, inner: 128 },
  int4: { width: 544, inner: 32 },
  "int4 zeros": { width: 160, inner: 96 },
  nvfp4: { width: 416, inner: 96 },
  mxfp4: { width: 96, inner: 160 },
};

type Sizes = Record<"tokens" | "topK" | "experts" | "width" | "inner", number>;

function fourBitWeight(form: string, name: string, [experts, rows, depth]: number[]): Record<string, Tensor> {
  const choose = seeded(rows);
  const bytes = (columns: number, least: number, most: number): Tensor =>
    cpu.tensor(
      Array.from({ length: experts * rows * columns }, () => choose.integer(least, most)),
      [experts, rows, columns],
      "uint8",
    );
  const floats = (shape: number[], dtype): Tensor =>
    cpu.randn([experts, rows, ...shape], dtype, { seed: rows, std: depth ** -0.5 / 4 });
  const extras = {
    int4: () => ({ Scale: floats([Math.ceil(depth / 128)], "bfloat16") }),
    "int4 zeros": () => ({ Scale: floats([depth / 32], "float16"), Zeros: bytes(depth / 32, 0, 15) }),
    nvfp4: () => ({ Scale: bytes(depth / 16, 0x30, 0x40).view("float8_e4m3fn"), RowScale: floats([], "float32") }),
    mxfp4: () => ({ Scale: bytes(depth / 32, 121, 123).view("float8_e8m0fnu") }),
  }[form]();
  return Object.fromEntries(
    Object.entries({ "": bytes(depth / 2, 0, 255), ...extras }).map(([role, it]) => [name + role, it]),
  );
}

function weightOf(form: string, name: string, [experts, rows, depth]: number[]): Record<string, Tensor> {
  if (form.includes("4")) return fourBitWeight(form, name, [experts, rows, depth]);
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
