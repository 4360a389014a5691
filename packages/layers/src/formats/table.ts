import type { FloatDType } from "@warpfuse/core";
import { type LayerTensors, type LinearFormat, linearFormat, quantizationIn } from "#checkpoint-kit";
import { float } from "./float.ts";
import { fp8 } from "./fp8.ts";
import { int4, int8 } from "./integers.ts";
import type { Encoding, Matrix, Preferences, WeightFormat } from "./WeightFormat.ts";

/** Every format of weights. The first that claims a layer or a config gets it, so a new one goes at the top. */
const TABLE = [
  int4,
  int8,
  // The last of the quantised ones, because it refuses any config that is left.
  fp8,
  float,
] as const;

/** What float weights can be quantised to. */
export type WeightQuantization = NonNullable<(typeof TABLE)[number]["quantizer"]>["name"];

export const FORMATS: readonly WeightFormat<object, Matrix["tensors"], WeightQuantization>[] = TABLE;

export const QUANTIZATIONS: readonly WeightQuantization[] = FORMATS.flatMap(({ quantizer }) => quantizer?.name ?? []);

export function findFormat(layer: LayerTensors): Promise<LinearFormat> {
  return linearFormat(
    layer,
    FORMATS.map(({ storage }) => storage),
  );
}

/** The `quantize` that the value of a config.json amounts to. A `quantization_config` that would not load is refused. */
export function declaredFormat(config: unknown): WeightQuantization | undefined {
  const quantization = quantizationIn(config);
  return quantization && FORMATS.find(({ storage }) => storage.isDeclaredBy?.(quantization))?.quantizer?.name;
}

export function storedEncoding({ weightFormat, shape, tensors, ...settings }: LinearFormat): Encoding {
  return { format: FORMATS.find(({ tag }) => tag === weightFormat) as WeightFormat, settings };
}

/** What is to become of float weights. */
export interface FloatHandling extends Preferences {
  readonly quantize?: WeightQuantization;
  /** Of those that stay float. */
  readonly dtype: FloatDType;
}

export function encodingOfFloats(inputs: number, handling: FloatHandling, isSensitive = false): Encoding {
  const format = FORMATS.find(({ quantizer }) => quantizer && quantizer.name === handling.quantize);
  if (!format?.quantizer || (isSensitive && format.quantizer.sparesSensitiveLayers))
    return { format: float, settings: { dtype: handling.dtype } };
  return { format, settings: format.quantizer.settingsFor(inputs, handling) };
}
