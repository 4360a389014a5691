/** Of several variants, the first of these is taken: models compute in BF16, and FP32 rounds to it best. */
const PREFERRED = ["bf16", "fp32", "fp16"];

/** The file or index that `save_pretrained(variant=...)` wrote for `stem`, unless there is none or no telling which. */
export function variantOf(names: readonly string[], stem: string): string | undefined {
  const pattern = new RegExp(`^${stem}\\.(?:(\\w+)\\.safetensors|safetensors\\.index\\.(\\w+)\\.json)$`);
  const variants = new Map<string, string>();
  for (const name of names) {
    const match = name.match(pattern);
    if (match) variants.set(match[1] ?? match[2], name);
  }
  const choices = variants.size === 1 ? [...variants.keys()] : PREFERRED;
  return choices.map((it) => variants.get(it)).find((it) => it !== undefined);
}
