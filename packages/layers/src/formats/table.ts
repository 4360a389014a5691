import type { FloatDType } from "@warpfuse/core";
import { expectAllowed, type LayerTensors, type LinearFormat, linearFormat, quantizationIn } from "#checkpoint-kit";
import { float } from "./float.ts";
import { mxfp4, nvfp4, w4a16 } from "./fourBit.ts";
import { fp8 } from "./fp8.ts";
import { int4, int8 } from "./integers.ts";
import { mxfp8 } from "./mxfp8.ts";
import { schemesOf, withAdvice } from "./storages/declarations.ts";
import type { Encoding, Matrix, Preferences, WeightFormat } from "./WeightFormat.ts";
import { w8a16 } from "./w8a16.ts";

/** Every format of weights. The first that claims a layer or a config gets it, so a new one goes at the top. */
const TABLE = [
  w8a16,
  w4a16,
  mxfp4,
  nvfp4,
  mxfp8,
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

const METHODS = ["gptq", "awq", "auto-round", "compressed-tensors", "modelopt", "fp8"];

/** The smallest of the formats that a config promises. */
export interface DeclaredFormat {
  readonly tag: string;
  /** The `quantize` that takes about as much memory, and no more. */
  readonly sizedAs: WeightQuantization | undefined;
}

/** From the value of a config.json. A `quantization_config` that would not load is refused. */
export function declaredFormat(config: unknown): DeclaredFormat | undefined {
  const quantization = quantizationIn(config);
  if (!quantization) return undefined;
  const formats = withAdvice(() => {
    expectAllowed(quantization.where, quantization.fields, { quant_method: METHODS });
    return schemesOf(quantization).map((it) => FORMATS.find(({ storage }) => storage.isDeclaredBy?.(it)));
  });
  const sizeOf = (format?: WeightFormat): string | undefined => format?.sizedAs ?? format?.quantizer?.name;
  const sizedAs = QUANTIZATIONS.find((name) => formats.some((it) => sizeOf(it) === name));
  const { tag } = formats.find((it) => sizeOf(it) === sizedAs) as WeightFormat;
  return { tag, sizedAs };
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
  const isSpared = isSensitive && format?.quantizer?.sparesSensitiveLayers;
  const settings = !isSpared && format?.quantizer?.settingsFor(inputs, handling);
  return format && settings ? { format, settings } : { format: float, settings: { dtype: handling.dtype } };
}
