import type { LinearFormat } from "@warpfuse/core/kit";
import type { WeightSource } from "./WeightSource.ts";
import { rulesOf, TensorRule, type WeightTable } from "./WeightTable.ts";

/** The formats of the linear layers that are stored quantised, by their weights' names. */
export type StoredFormats = ReadonlyMap<string, LinearFormat>;

/** The name of a tensor of the linear layer whose weight is named `weight`. */
export function beside(weight: string, name: string): string {
  return weight.slice(0, -"weight".length) + name;
}

export async function storedFormats(table: WeightTable, source: WeightSource): Promise<StoredFormats> {
  const formats = new Map<string, LinearFormat>();
  for (const { name } of rulesOf(table).flatMap((rule) => (rule instanceof TensorRule ? [] : rule.weights))) {
    const format = source.headers.has(name) && (await source.formatOf?.(name.slice(0, -".weight".length)));
    if (format && format.weightFormat !== "float") formats.set(name, format);
  }
  return formats;
}
