import { stat } from "node:fs/promises";
import {
  Device,
  device as defaultDevice,
  type FloatDType,
  listTensors,
  type Tensor,
  type TensorEntry,
  WarpfuseError,
} from "@warpfuse/core";
import {
  convRot,
  expectKeys,
  FLOATS,
  itemBytes,
  loadEntries,
  rotateRule,
  roundUp,
  show,
  type TensorSpec,
  unexpected,
  writeSafetensors,
} from "@warpfuse/core/kit";
import { type Int8Linear, quantizeLinear } from "./Int8Linear.ts";

export interface QuantizeCheckpointOptions {
  /** Default: `device()`. */
  readonly device?: Device;
  /** Layers whose columns it does not divide are left unrotated. */
  readonly rotate?: number;
  /** Tests a layer's name. Default: every matrix but embedding tables and the language-model head. */
  readonly include?: RegExp;
  readonly onProgress?: (name: string, done: number, total: number) => void;
}

export interface QuantizedLayer {
  readonly name: string;
  readonly shape: readonly number[];
  readonly rotate?: number;
  /** `|quantised - float| / |float|`, over evenly spaced rows. */
  readonly error: number;
}

interface Part extends TensorSpec {
  readonly name: string;
  make(): Tensor | Promise<Tensor>;
}

const WEIGHT = ".weight";
const SAMPLED_ROWS = 32;

/** These are looked up by row, or tied to a table that is. */
const NOT_LINEAR =
  /(^|\.)(embed_(tokens|in|out|positions)|\w*emb(ed|eddings?)?|wte|wpe|shared|lm_head|relative_attention_bias)$/;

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

/** Quantising loses precision, so it never replaces the float checkpoint, or a shard of it. */
async function expectOtherFile(target: string, sources: readonly string[]): Promise<void> {
  const [written, ...read] = await Promise.all(
    [target, ...new Set(sources)].map((path) => stat(path).catch(() => undefined)),
  );
  if (!written || !read.some((it) => it?.dev === written.dev && it.ino === written.ino)) return;
  throw new WarpfuseError("ERR_ARGUMENT", `${target} is the input; write the quantised checkpoint to another file`);
}

/** Converts a checkpoint's float matrices to ComfyUI's INT8 form, one tensor at a time. Everything else is copied. */
export async function quantizeCheckpoint(
  source: string,
  target: string,
  options: QuantizeCheckpointOptions = {},
): Promise<QuantizedLayer[]> {
  expectKeys("options", options as unknown, ["device", "rotate", "include", "onProgress"]);
  const { device = defaultDevice(), include, onProgress } = options;
  if (!(device instanceof Device)) throw unexpected("device", "a device", device);
  if (include !== undefined && !(include instanceof RegExp))
    throw unexpected("include", "a regular expression", include);
  if (typeof target !== "string") throw unexpected("target", "a path", target);
  const group = rotateRule(options.rotate, "rotate");
  const { entries, metadata } = await listTensors(source);
  await expectOtherFile(target, [source, ...entries.map(({ path }) => path)]);
  const taken = new Set(entries.map(({ name }) => name));
  const load = async (entry: TensorEntry): Promise<Tensor> => (await loadEntries([entry], device))[0];
  const layers: QuantizedLayer[] = [];

  function partsOf(entry: TensorEntry): Part[] {
    const [name, [rows, columns]] = [entry.name.slice(0, -WEIGHT.length), entry.shape];
    const isMatrix =
      entry.name.endsWith(WEIGHT) && entry.shape.length === 2 && FLOATS.includes(entry.dtype as FloatDType);
    const isFree = !taken.has(`${name}.weight_scale`) && !taken.has(`${name}.comfy_quant`);
    if (!isMatrix || !isFree || !(include ? name.search(include) >= 0 : !NOT_LINEAR.test(name)))
      return [{ ...entry, make: () => load(entry) }];

    const rotate = group && columns % group === 0 ? group : undefined;
    const json = JSON.stringify({
      format: "int8_tensorwise",
      ...(rotate && { convrot: true, convrot_groupsize: rotate }),
    });
    const description = Buffer.from(json.padEnd(roundUp(json.length, 8)));
    let layer: Int8Linear;
    async function makeScales(): Promise<Tensor> {
      using weight = (await load(entry)) as Tensor<FloatDType>;
      layer = quantizeLinear({ weight }, { rotate });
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

  // Wide elements go first, which keeps tensors aligned for readers that map the file.
  const groups = entries.map(partsOf).sort((a, b) => itemBytes(b[0].dtype) - itemBytes(a[0].dtype));
  if (groups.every((parts) => parts.length === 1)) {
    throw new WarpfuseError(
      "ERR_ARGUMENT",
      `${source} has no float matrix named *.weight${include ? ` that matches ${include}` : ""}`,
    );
  }
  const parts = groups.flat();
  let done = 0;
  await writeSafetensors(target, parts, metadata, (part) => {
    onProgress?.(part.name, done++, parts.length);
    return part.make();
  });
  return layers;
}
