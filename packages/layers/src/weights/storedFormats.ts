import type { LinearFormat } from "#checkpoint-kit";
import type { WeightSource } from "./WeightSource.ts";
import { linearsOf, type WeightTable } from "./WeightTable.ts";

/** The formats of the linear layers that are stored quantised, by the names that their float weights would have. */
export type StoredFormats = ReadonlyMap<string, LinearFormat>;

/** The name of the layer that a tensor lies directly under. */
export function layerOf(tensor: string): string {
  return tensor.slice(0, Math.max(tensor.lastIndexOf("."), 0));
}

export async function storedFormats(table: WeightTable, source: WeightSource): Promise<StoredFormats> {
  // Packed formats have no tensor named `weight`, so any tensor but a bias shows that a layer is there.
  const present = new Set([...source.headers.keys()].filter((it) => !it.endsWith(".bias")).map(layerOf));
  const formats = new Map<string, LinearFormat>();
  for (const { name, weight } of linearsOf(table)) {
    const format = present.has(name) && (await source.formatOf?.(name));
    if (format && format.weightFormat !== "float") formats.set(weight.name, format);
  }
  return formats;
}
