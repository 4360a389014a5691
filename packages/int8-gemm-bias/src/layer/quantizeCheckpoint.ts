import { type Tensor, type TensorEntry, WarpfuseError } from "@warpfuse/core";
import {
  Checkpoint,
  convRot,
  expectArguments,
  expectPath,
  expectSafetensorsName,
  rotateRule,
  show,
} from "@warpfuse/core/kit";
import { Conversion, type ConversionOptions, checkConversion, type Part, sampledError } from "#checkpoint-kit";
import type { Int8Linear } from "./Int8Linear.ts";
import { quantizeInBands } from "./quantizeInBands.ts";

export interface QuantizeCheckpointOptions extends ConversionOptions {
  /** Layers whose columns it does not divide are left unrotated. */
  readonly rotate?: number;
}

export interface QuantizedLayer {
  readonly name: string;
  readonly shape: readonly number[];
  readonly rotate?: number;
  /** `|quantised - float| / |float|`, over evenly spaced rows. */
  readonly error: number;
}

async function errorOf(floats: Tensor, { weight, weightScale, rotate, outFeatures }: Int8Linear): Promise<number> {
  const scales = await weightScale.toArray();
  return sampledError(outFeatures, async (row) => {
    using original = floats.select(0, row);
    using quantized = weight.select(0, row);
    const codes = await quantized.toArray();
    return [convRot((await original.toArray()) as Float32Array, rotate), (i) => codes[i] * scales[row]];
  });
}

/** Converts a checkpoint's float matrices to ComfyUI's INT8 form, one tensor at a time. Everything else is copied. */
export async function quantizeCheckpoint(
  source: string,
  target: string,
  options: QuantizeCheckpointOptions = {},
): Promise<QuantizedLayer[]> {
  expectArguments("quantizeCheckpoint", arguments, 3);
  checkConversion(target, options, ["rotate"]);
  const group = rotateRule(options.rotate, "rotate");
  expectSafetensorsName(target);
  const checkpoint = await Checkpoint.open(expectPath(source));
  const conversion = await Conversion.plan({ source, target, checkpoint }, { format: "int8" }, options);
  const layers: QuantizedLayer[] = [];

  function partsOf(name: string, entry: TensorEntry): Part[] {
    const [rows, columns] = entry.shape;
    const rotate = group && columns % group === 0 ? group : undefined;
    let layer: Int8Linear;
    async function makeScales(): Promise<Tensor> {
      using weight = await conversion.floatsOf(entry);
      layer = await quantizeInBands(weight, rotate);
      using scales = layer.weightScale;
      if (!(await scales.toArray()).every(Number.isFinite))
        throw new WarpfuseError("ERR_FORMAT", `${show(entry.name)} holds Inf or NaN`);
      layers.push({ name, shape: entry.shape, rotate, error: await errorOf(weight, layer) });
      return scales.reshape([rows, 1]);
    }
    return [
      { name: `${name}.weight_scale`, dtype: "float32", shape: [rows, 1], make: makeScales },
      { name: entry.name, dtype: "int8", shape: entry.shape, make: () => layer.weight },
      conversion.description(name, {
        format: "int8_tensorwise",
        ...(rotate && { convrot: true, convrot_groupsize: rotate }),
      }),
    ];
  }

  await conversion.write(target, conversion.parts(partsOf).flat());
  return layers;
}
