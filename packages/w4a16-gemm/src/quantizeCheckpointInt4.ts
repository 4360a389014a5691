import { stat } from "node:fs/promises";
import { setImmediate } from "node:timers/promises";
import { type FloatDType, scope, type Tensor, type TensorEntry, WarpfuseError } from "@warpfuse/core";
import {
  Checkpoint,
  ceilDiv,
  expectArguments,
  expectInteger,
  expectPath,
  formatError,
  oneOf,
  shapeError,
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
import { quantizeW4 } from "./quantizeW4.ts";
import { unpackW4 } from "./repack.ts";

const GROUPS = [128, 64, 32] as const;

type Group = (typeof GROUPS)[number];

export interface QuantizeCheckpointInt4Options extends ConversionOptions {
  /** The columns that share a scale. Default: the largest that divides every converted layer's width. */
  readonly group?: Group;
  /** The most bytes in one of the folder's shards, unless a single tensor has more. Default: 5e9. */
  readonly shardBytes?: number;
}

export interface Int4Layer {
  readonly name: string;
  readonly shape: readonly number[];
  readonly group: Group;
  /** `|quantised - float| / |float|`, over evenly spaced rows. */
  readonly error: number;
}

/** The CPU returns to the event loop after some tens of milliseconds, so that a signal is heard. */
const BAND_ELEMENTS = { cpu: 2 ** 18, cuda: 2 ** 26 };

/** Fills `words` and `scales`, a band of rows at a time. */
async function quantizeInto(floats: Tensor<FloatDType>, words: Tensor, scales: Tensor, group: Group): Promise<void> {
  const [rows, columns] = floats.shape;
  const height = ceilDiv(BAND_ELEMENTS[floats.device.kind], columns);
  for (let first = 0; first < rows; first += height) {
    scope(() => {
      const length = Math.min(height, rows - first);
      const band = quantizeW4({ weight: floats.narrow(0, first, length) }, { group });
      words.narrow(0, first, length).copyFrom(unpackW4({ weight: band.weight }));
      scales.narrow(0, first, length).copyFrom(band.scales);
    });
    await setImmediate();
  }
}

/** Makes each layer's scales and then its codes, which wait here in between. */
class PackedWriter implements Disposable {
  readonly layers: Int4Layer[] = [];
  readonly #conversion: Conversion;
  readonly #group: Group;
  #words?: Tensor<"int32">;

  constructor(conversion: Conversion, group: Group) {
    this.#conversion = conversion;
    this.#group = group;
  }

  async #makeScales(name: string, entry: TensorEntry): Promise<Tensor> {
    const { device } = this.#conversion;
    const group = this.#group;
    const [rows, columns] = entry.shape;
    using floats = await this.#conversion.floatsOf(entry);
    using scales = device.empty([rows, columns / group], "bfloat16");
    const words = device.empty([rows, columns / 8], "int32");
    this.#words = words;
    await quantizeInto(floats, words, scales, group);
    const steps = await scales.toArray();
    if (!steps.every(Number.isFinite)) throw formatError(`${show(entry.name)} holds Inf or NaN`);
    const error = await sampledError(rows, async (row) => {
      using original = floats.select(0, row);
      using packed = words.select(0, row);
      const codes = await packed.toArray();
      const stepAt = (i: number): number => steps[Math.floor((row * columns + i) / group)];
      return [await original.toArray(), (i) => (((codes[i >> 3] >> (4 * (i & 7))) & 15) - 8) * stepAt(i)];
    });
    this.layers.push({ name, shape: entry.shape, group, error });
    return scales.contiguous();
  }

  partsOf(name: string, entry: TensorEntry): Part[] {
    const [rows, columns] = entry.shape;
    const makeScales = (): Promise<Tensor> => this.#makeScales(name, entry);
    const makeShape = (): Tensor => this.#conversion.device.tensor([rows, columns], [2], "int64");
    return [
      { name: `${name}.weight_shape`, dtype: "int64", shape: [2], make: makeShape },
      { name: `${name}.weight_scale`, dtype: "bfloat16", shape: [rows, columns / this.#group], make: makeScales },
      { name: `${name}.weight_packed`, dtype: "int32", shape: [rows, columns / 8], make: () => this.#words as Tensor },
    ];
  }

  [Symbol.dispose](): void {
    this.#words?.dispose();
  }
}

/** One group size holds for a whole model, and compressed-tensors takes no short group. */
function groupFor({ chosen }: Conversion, asked: Group | undefined): Group {
  const misfitOf = (group: number): TensorEntry | undefined => [...chosen].find(({ shape }) => shape[1] % group !== 0);
  const group = asked ?? GROUPS.find((it) => !misfitOf(it)) ?? 32;
  const misfit = misfitOf(group);
  if (!misfit) return group;
  const problem = `${show(misfit.name)} has ${misfit.shape[1]} columns, which groups of ${group} do not divide`;
  throw shapeError(`${problem}; ${group > 32 ? "choose a smaller group, or " : ""}exclude it`);
}

function configFor({ skipped }: Conversion, group: Group): object {
  // transformers drops `language_model` from the names when it opens only the text model.
  const floats = skipped.flatMap(({ name }) => [name, name.replace("model.language_model.", "model.")]);
  const weights = { type: "int", num_bits: 4, symmetric: true, strategy: "group", group_size: group };
  return {
    quant_method: "compressed-tensors",
    format: "pack-quantized",
    quantization_status: "compressed",
    config_groups: { group_0: { targets: ["Linear"], weights } },
    // It builds a vision tower from the config even where the source has no tensors for one.
    ignore: [...new Set(["lm_head", "re:.*visual\\..*", ...floats])],
  };
}

/** Converts a language model's folder to INT4, one tensor at a time, as a new folder in compressed-tensors' form. */
export async function quantizeCheckpointInt4(
  source: string,
  target: string,
  options: QuantizeCheckpointInt4Options = {},
): Promise<Int4Layer[]> {
  expectArguments("quantizeCheckpointInt4", arguments, 3);
  checkConversion(target, options, ["group", "shardBytes"]);
  const asked = oneOf<Group | undefined>(undefined, ...GROUPS)(options.group, "group");
  const shardBytes = expectInteger("shardBytes", options.shardBytes ?? 5e9, 1);
  const path = expectPath(source);
  const checkpoint = await Checkpoint.open(path);
  if (checkpoint.config === undefined || !(await stat(path)).isDirectory() || /\.safetensors$/i.test(target))
    throw new WarpfuseError("ERR_ARGUMENT", "INT4 is written from a model's folder, with its config.json, to a folder");
  const choice = { format: "int4", within: familyLayers(checkpoint) } as const;
  expectFloatModel(checkpoint);
  const conversion = await Conversion.plan({ source: path, target, checkpoint }, choice, options);
  const group = groupFor(conversion, asked);
  using writer = new PackedWriter(conversion, group);
  const groups = conversion.parts((name, entry) => writer.partsOf(name, entry));
  const config = { ...(checkpoint.config as object), quantization_config: configFor(conversion, group) };
  await writeModelFolder(target, conversion, { source: path, config, groups, shardBytes });
  return writer.layers;
}
