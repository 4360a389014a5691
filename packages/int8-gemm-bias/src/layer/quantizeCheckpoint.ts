import {
  Device,
  device as defaultDevice,
  type FloatDType,
  type Tensor,
  type TensorEntry,
  type UnreadableEntry,
  WarpfuseError,
} from "@warpfuse/core";
import {
  Checkpoint,
  convRot,
  expectArguments,
  expectKeys,
  expectPath,
  expectSafetensorsName,
  isAmongFiles,
  listed,
  loadEntries,
  mergedDescriptions,
  rotateRule,
  roundUp,
  show,
  unexpected,
  type WrittenEntry,
  writeSafetensors,
} from "@warpfuse/core/kit";
import { chooseLayers, type Patterns, patternsOf, type SkippedLayer } from "./chooseLayers.ts";
import type { Int8Linear } from "./Int8Linear.ts";
import { quantizeInBands } from "./quantizeInBands.ts";

export interface QuantizeCheckpointOptions {
  /** Default: `device()`. */
  readonly device?: Device;
  /** Layers whose columns it does not divide are left unrotated. */
  readonly rotate?: number;
  /** Tests a layer's name. Default: every matrix but embedding tables and the language-model head. */
  readonly include?: Patterns;
  /** Layers to leave as they are, even if `include` matches them. */
  readonly exclude?: Patterns;
  /** Told of each matrix that is copied and not converted. */
  readonly onSkip?: (layer: SkippedLayer) => void;
  readonly onProgress?: (name: string, done: number, total: number) => void;
}

export interface QuantizedLayer {
  readonly name: string;
  readonly shape: readonly number[];
  readonly rotate?: number;
  /** `|quantised - float| / |float|`, over evenly spaced rows. */
  readonly error: number;
}

interface Part extends WrittenEntry {
  make(): Tensor | Promise<Tensor>;
}

const WEIGHT = ".weight";
const SAMPLED_ROWS = 32;

async function errorOf(floats: Tensor, { weight, weightScale, rotate, outFeatures }: Int8Linear): Promise<number> {
  const scales = await weightScale.toArray();
  let [error, size] = [0, 0];
  for (let row = 0; row < outFeatures; row += Math.ceil(outFeatures / SAMPLED_ROWS)) {
    using original = floats.select(0, row);
    using quantized = weight.select(0, row);
    const [values, codes] = [convRot((await original.toArray()) as Float32Array, rotate), await quantized.toArray()];
    for (const [i, value] of values.entries())
      [error, size] = [error + (codes[i] * scales[row] - value) ** 2, size + value ** 2];
  }
  return size === 0 ? 0 : Math.sqrt(error / size);
}

/** Converts a checkpoint's float matrices to ComfyUI's INT8 form, one tensor at a time. Everything else is copied. */
export async function quantizeCheckpoint(
  source: string,
  target: string,
  options: QuantizeCheckpointOptions = {},
): Promise<QuantizedLayer[]> {
  expectArguments("quantizeCheckpoint", arguments, 3);
  expectKeys("options", options as unknown, ["device", "rotate", "include", "exclude", "onSkip", "onProgress"]);
  const { device = defaultDevice(), onSkip, onProgress } = options;
  if (!(device instanceof Device)) throw unexpected("device", "a device", device);
  const [include, exclude] = [patternsOf("include", options.include), patternsOf("exclude", options.exclude)];
  for (const [name, it] of Object.entries({ onSkip, onProgress }))
    if (it !== undefined && typeof it !== "function") throw unexpected(name, "a function", it);
  if (typeof target !== "string") throw unexpected("target", "a path", target);
  const group = rotateRule(options.rotate, "rotate");
  expectSafetensorsName(target);
  const checkpoint = await Checkpoint.open(expectPath(source));
  // Quantising loses precision, so it never replaces the float checkpoint, or a shard of it.
  if (await isAmongFiles(target, checkpoint.paths))
    throw new WarpfuseError("ERR_ARGUMENT", `${target} is the input; write the quantised checkpoint to another file`);
  const listing = checkpoint.list();
  const { chosen, skipped } = await chooseLayers(listing, include, exclude);
  if (chosen.size === 0) {
    const wanted = include.length > 0 ? ` that matches ${listed(include.map(String))}` : "";
    const [example] = skipped.map(({ name, reason }) => `; ${show(name)} is skipped (${reason})`);
    throw new WarpfuseError("ERR_ARGUMENT", `${source} has no float matrix named *.weight${wanted}${example ?? ""}`);
  }
  for (const layer of skipped) onSkip?.(layer);

  const load = async (entry: TensorEntry): Promise<Tensor> => (await loadEntries([entry], device))[0];
  const layers: QuantizedLayer[] = [];

  function partsOf(entry: TensorEntry): Part[] {
    const [name, [rows, columns]] = [entry.name.slice(0, -WEIGHT.length), entry.shape];
    if (!entry.name.endsWith(WEIGHT) || !chosen.has(name)) return [{ ...entry, make: () => load(entry) }];

    const rotate = group && columns % group === 0 ? group : undefined;
    const json = JSON.stringify({
      format: "int8_tensorwise",
      ...(rotate && { convrot: true, convrot_groupsize: rotate }),
    });
    const description = Buffer.from(json.padEnd(roundUp(json.length, 8)));
    let layer: Int8Linear;
    async function makeScales(): Promise<Tensor> {
      using stored = await load(entry);
      using weight = (stored.dtype === "float64" ? stored.cast("float32") : stored.contiguous()) as Tensor<FloatDType>;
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
      {
        name: `${name}.comfy_quant`,
        dtype: "uint8",
        shape: [description.length],
        make: () => device.fromBytes(description, [description.length], "uint8"),
      },
    ];
  }

  function copyOf(entry: UnreadableEntry): Part {
    const bytes = { ...entry, dtype: "uint8", shape: [entry.byteLength] } as const;
    return { ...bytes, copyOf: entry, make: () => load(bytes) };
  }

  const parts = [...listing.entries.flatMap(partsOf), ...(listing.unreadable ?? []).map(copyOf)];
  let done = 0;
  await writeSafetensors(target, parts, mergedDescriptions(listing.metadata), (part) => {
    onProgress?.(part.name, done++, parts.length);
    return part.make();
  });
  return layers;
}
