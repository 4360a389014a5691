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
export function changed(source: WeightSource, change: (stored: Tensor) => Tensor | false): WeightSource {
  return {
    ...source,
    async read(name, device) {
      using stored = await source.read(name, device);
      return scope(() => change(stored) || stored.contiguous());
    },
  };
}

/** `source` with the chosen tensors in BF16, which holds every FP8 value exactly. */
function widened(source: WeightSource, isChosen: (header: WeightHeader) => boolean): WeightSource {
  const headers = new Map(
    [...source.headers].map(([name, it]) => [name, isChosen(it) ? { ...it, dtype: "bfloat16" } : it]),
  );
  return { ...changed(source, (it) => isChosen(it) && it.cast("bfloat16")), headers };
}

/**
 * Many published FP8 files are plain casts of every tensor, norms and embedding tables too. Such tensors are read as
 * floats. The matrices of a file with scales stay as they are; with `keepsCodes`, so do any that the FP8 kernels take.
 */
export function withCastsUndone(source: WeightSource, { keepsCodes }: { keepsCodes: boolean }): WeightSource {
  const isFp8 = ({ dtype }: WeightHeader): boolean => dtype.startsWith("float8_e");
  const dtypes = new Set([...source.headers.values()].filter(isFp8).map((it) => it.dtype));
  if (dtypes.size === 0) return source;
  const hasScales = [...source.headers.keys()].some((it) => /\.(scale_weight|weight_scale\w*)$/.test(it));
  if (hasScales || (keepsCodes && !dtypes.has("float8_e5m2")))
    return widened(source, (it) => isFp8(it) && it.shape.length === 1);
  const { headers, read } = widened(source, isFp8);
  return { headers, read };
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
