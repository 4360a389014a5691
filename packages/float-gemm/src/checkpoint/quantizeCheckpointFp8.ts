import { stat } from "node:fs/promises";
import { type Tensor, type TensorEntry, WarpfuseError } from "@warpfuse/core";
import {
  Checkpoint,
  expectArguments,
  expectInteger,
  expectPath,
  expectSafetensorsName,
  formatError,
  SCALE_BLOCK,
  show,
} from "@warpfuse/core/kit";
import {
  Conversion,
  type ConversionOptions,
  checkConversion,
  expectFloatModel,
  familyLayers,
  type Part,
  sampledError,
  writeModelFolder,
} from "#checkpoint-kit";
import { FP8 } from "../contract.ts";
import { quantizeBlocks, quantizeWhole } from "./quantizeInBands.ts";

export interface QuantizeCheckpointFp8Options extends ConversionOptions {
  /** The most bytes in one of a folder's shards, unless a single tensor has more. Default: 5e9. */
  readonly shardBytes?: number;
}

export interface Fp8Layer {
  readonly name: string;
  readonly shape: readonly number[];
  /** Set where each 128 x 128 block has a scale, and not the whole layer one. */
  readonly block?: 128;
  /** `|quantised - float| / |float|`, over evenly spaced rows. */
  readonly error: number;
}

function errorOf(floats: Tensor, codes: Tensor, scaleAt: (row: number, column: number) => number): Promise<number> {
  return sampledError(floats.shape[0], async (row) => {
    using original = floats.select(0, row) as Tensor<"float32">;
    using quantized = codes.select(0, row) as Tensor<typeof FP8>;
    const rounded = await quantized.toArray();
    return [await original.toArray(), (i) => rounded[i] * scaleAt(row, i)];
  });
}

/** Makes each layer's scale and then its codes, which wait here in between. */
class LayerWriter implements Disposable {
  readonly layers: Fp8Layer[] = [];
  readonly #conversion: Conversion;
  #codes?: Tensor<typeof FP8>;

  constructor(conversion: Conversion) {
    this.#conversion = conversion;
  }

  partsOf(name: string, entry: TensorEntry, scaleName: string, block?: 128): Part[] {
    const { device } = this.#conversion;
    const { shape } = entry;
    const scaleShape = block ? shape.map((it) => it / block) : [];
    const makeScale = async (): Promise<Tensor> => {
      using floats = await this.#conversion.floatsOf(entry);
      this.#codes = device.empty(shape, FP8);
      const scales = await (block ? quantizeBlocks : quantizeWhole)(floats, this.#codes);
      if (!scales.every(Number.isFinite)) throw formatError(`${show(entry.name)} holds Inf or NaN`);
      const error = await errorOf(floats, this.#codes, (row, column) =>
        block ? scales[Math.floor(row / block) * scaleShape[1] + Math.floor(column / block)] : scales[0],
      );
      this.layers.push({ name, shape, block, error });
      return device.tensor(scales, scaleShape, "float32");
    };
    return [
      { name: `${name}.${scaleName}`, dtype: "float32", shape: scaleShape, make: makeScale },
      { name: entry.name, dtype: FP8, shape, make: () => this.#codes as Tensor },
    ];
  }

  [Symbol.dispose](): void {
    this.#codes?.dispose();
  }
}

type Job = Parameters<typeof Conversion.plan>[0];

async function writeFile(job: Job, options: QuantizeCheckpointFp8Options): Promise<Fp8Layer[]> {
  if (options.shardBytes !== undefined)
    throw new WarpfuseError("ERR_ARGUMENT", `shardBytes is for folders, and ${job.target} is to be one file`);
  expectSafetensorsName(job.target);
  const conversion = await Conversion.plan(job, { format: "fp8" }, options);
  using writer = new LayerWriter(conversion);
  const groups = conversion.parts((name, entry) => [
    ...writer.partsOf(name, entry, "weight_scale"),
    conversion.description(name, { format: FP8 }),
  ]);
  await conversion.write(job.target, groups.flat());
  return writer.layers;
}

async function writeFolder(job: Job, options: QuantizeCheckpointFp8Options): Promise<Fp8Layer[]> {
  const { source, target, checkpoint } = job;
  const shardBytes = expectInteger("shardBytes", options.shardBytes ?? 5e9, 1);
  const conversion = await Conversion.plan(job, { format: "fp8", within: familyLayers(checkpoint) }, options);
  expectFloatModel(checkpoint);
  // One setting holds for a whole model, and transformers cannot dequantise partial blocks.
  const isEven = [...conversion.chosen].every(({ shape }) => shape.every((it) => it % SCALE_BLOCK === 0));
  const block = isEven ? SCALE_BLOCK : undefined;
  const quantization_config = {
    quant_method: "fp8",
    activation_scheme: "dynamic",
    weight_block_size: block ? [block, block] : null,
    modules_to_not_convert: [...new Set(["lm_head", ...conversion.skipped.map(({ name }) => name)])],
  };
  using writer = new LayerWriter(conversion);
  const groups = conversion.parts((name, entry) => writer.partsOf(name, entry, "weight_scale_inv", block));
  const config = { ...(checkpoint.config as object), quantization_config };
  await writeModelFolder(target, conversion, { source, config, groups, shardBytes });
  return writer.layers;
}

/**
 * Converts a checkpoint's float matrices to FP8, one tensor at a time. A model's folder becomes a folder in
 * transformers' form, unless `target` ends in .safetensors; anything else becomes one file in ComfyUI's.
 */
export async function quantizeCheckpointFp8(
  source: string,
  target: string,
  options: QuantizeCheckpointFp8Options = {},
): Promise<Fp8Layer[]> {
  expectArguments("quantizeCheckpointFp8", arguments, 3);
  checkConversion(target, options, ["shardBytes"]);
  const path = expectPath(source);
  const checkpoint = await Checkpoint.open(path);
  const isModel = checkpoint.config !== undefined && (await stat(path)).isDirectory();
  const write = isModel && !/\.safetensors$/i.test(target) ? writeFolder : writeFile;
  return write({ source: path, target, checkpoint }, options);
}
