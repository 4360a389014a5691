// Checkpoints as they are published, made to look as the weight tables expect them.
import { type DType, scope, type Tensor } from "@warpfuse/core";
import { itemBytes, product } from "@warpfuse/core/kit";
import { tensorsOf, type WeightHeader, type WeightSource, type WeightTable } from "@warpfuse/layers";

/** What a checked table's tensors take in their source. */
export function storedBytes(table: WeightTable, { headers }: WeightSource): number {
  const names = new Set(tensorsOf(table).map((it) => it.name));
  const stored = [...names].flatMap((name) => headers.get(name) ?? []);
  return stored.reduce((sum, { shape, dtype }) => sum + product(shape) * itemBytes(dtype as DType), 0);
}

/** `source` with each tensor changed as it is read. `change` runs in a scope, and gives false to keep the tensor. */
export function changed(source: WeightSource, change: (stored: Tensor, name: string) => Tensor | false): WeightSource {
  return {
    ...source,
    async read(name, device) {
      using stored = await source.read(name, device);
      return scope(() => change(stored, name) || stored.contiguous());
    },
  };
}

/** FP8 files as they are published cast biases and norms too. */
export function withFloatVectors(source: WeightSource): WeightSource {
  const isFp8Vector = ({ dtype, shape }: WeightHeader): boolean => dtype === "float8_e4m3fn" && shape.length === 1;
  const headers = new Map(
    [...source.headers].map(([name, it]) => [name, isFp8Vector(it) ? { ...it, dtype: "bfloat16" } : it]),
  );
  return { ...changed(source, (it) => isFp8Vector(it) && it.cast("bfloat16")), headers };
}

/** Layers that are stored in FP8 then leave their inputs unrounded. */
export function withFloatInputs(source: WeightSource): WeightSource {
  const { formatOf } = source;
  if (!formatOf) return source;
  return {
    ...source,
    formatOf: (layer) => formatOf(layer).then((it) => (it.weightFormat === "fp8" ? { ...it, weightOnly: true } : it)),
  };
}
