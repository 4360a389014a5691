import { scope, type Tensor, WarpfuseError } from "@warpfuse/core";
import { roundUp, showBytes } from "@warpfuse/core/kit";
import {
  checkWeights,
  type LoadWeightsOptions,
  loadedBytes,
  loadWeights,
  roomOn,
  type WeightHeader,
  type WeightSource,
  type WeightTable,
} from "@warpfuse/layers";
import type { Transformer } from "./transformer.ts";
import { HEAD_SIZE, type TransformerConfig } from "./transformerConfig.ts";
import { transformerTable } from "./transformerTable.ts";
import type { Vae } from "./vae.ts";
import type { VaeConfig } from "./vaeConfig.ts";
import { vaeTable } from "./vaeTable.ts";

export interface Models {
  readonly transformer: Transformer;
  readonly vae: Vae;
  readonly owned: readonly Disposable[];
}

export interface ModelOptions extends Pick<LoadWeightsOptions, "device" | "quantize" | "onProgress" | "signal"> {
  readonly attention?: "fp8" | undefined;
}

/** ComfyUI's mark of an FP8 file, and the other models of its all-in-one checkpoints. */
const HARMLESS = /(^|\.)scaled_fp8$|^(vae|text_encoders)\./;

/** `source` with each tensor changed as it is read. `change` runs in a scope. */
function changed(source: WeightSource, change: (stored: Tensor) => Tensor | false): WeightSource {
  return {
    ...source,
    async read(name, device) {
      using stored = await source.read(name, device);
      return scope(() => change(stored) || stored.contiguous());
    },
  };
}

/** Filters come in BF16 with their channels last, padded to whole vectors. */
function withChannelsLast(filters: Tensor): Tensor | false {
  if (filters.shape.length !== 4) return false;
  const [outputs, channels, side] = filters.shape;
  const padded = filters.device.zeros([outputs, side, side, roundUp(channels, 8)], "bfloat16");
  padded.narrow(3, 0, channels).copyFrom(filters.permute(0, 2, 3, 1).cast("bfloat16"));
  return padded;
}

/** Attention reads its norms in FP32. */
const withWideNorms = (it: Tensor): Tensor | false => it.shape.join() === `${HEAD_SIZE}` && it.cast("float32");

/** FP8 files as they are published cast biases and norms too. */
function withFloatVectors(source: WeightSource): WeightSource {
  const isFp8Vector = ({ dtype, shape }: WeightHeader): boolean => dtype === "float8_e4m3fn" && shape.length === 1;
  const headers = new Map(
    [...source.headers].map(([name, it]) => [name, isFp8Vector(it) ? { ...it, dtype: "bfloat16" } : it]),
  );
  return { ...changed(source, (it) => isFp8Vector(it) && it.cast("bfloat16")), headers };
}

/** Layers that are stored in FP8 then leave their inputs unrounded. */
function withFloatInputs(source: WeightSource): WeightSource {
  const { formatOf } = source;
  if (!formatOf) return source;
  return {
    ...source,
    formatOf: (layer) => formatOf(layer).then((it) => (it.weightFormat === "fp8" ? { ...it, weightOnly: true } : it)),
  };
}

/** Both checkpoints are checked before a weight is read, and a failure frees everything. */
export async function loadModels(
  transformer: { readonly config: TransformerConfig; readonly source: WeightSource },
  vae: { readonly config: VaeConfig; readonly source: WeightSource },
  { device, quantize, attention, onProgress, signal }: ModelOptions,
): Promise<Models> {
  const source = withFloatVectors(transformer.source);
  const { blocks, floats, isShiftFirst } = transformerTable(transformer.config, [...source.headers.keys()]);
  const stored = await checkWeights({ blocks, floats }, source, HARMLESS);
  const halves = vaeTable(vae.config);
  await checkWeights(halves, vae.source);
  const [bytes, room] = [
    loadedBytes(blocks, quantize, stored) + loadedBytes({ floats, halves }, undefined, stored),
    roomOn(device),
  ];
  if (bytes > room.bytes) {
    const advice = quantize || stored.size > 0 ? "" : '; try quantize: "int8"';
    const sizes = `its weights take ${showBytes(bytes)}, and ${room.name} has room for ${showBytes(room.bytes)}`;
    throw new WarpfuseError("ERR_OUT_OF_MEMORY", `the model is too large: ${sizes}${advice}`);
  }

  const owned: Disposable[] = [];
  const own = <T>(it: { weights: T } & Disposable): T => {
    owned.push(it);
    return it.weights;
  };
  const all = loadedBytes({ blocks, floats, halves });
  /** Tells of a table's load as its share of all three. */
  const optionsFor = (table: WeightTable, before: WeightTable): LoadWeightsOptions => {
    const [first, own] = [loadedBytes(before), loadedBytes(table)];
    return { device, signal, onProgress: (done, total) => onProgress?.(first + Math.round((own * done) / total), all) };
  };
  try {
    const large = own(
      await loadWeights(blocks, changed(source, withWideNorms), {
        ...optionsFor(blocks, undefined),
        quantize,
        fp8Scales: "rows",
      }),
    );
    const small = own(await loadWeights(floats, withFloatInputs(source), optionsFor(floats, blocks)));
    const autoencoder = own(
      await loadWeights(halves, changed(vae.source, withChannelsLast), optionsFor(halves, { blocks, floats })),
    );
    return {
      transformer: { config: transformer.config, precision: attention ?? "float", isShiftFirst, ...large, ...small },
      vae: { config: vae.config, ...autoencoder },
      owned,
    };
  } catch (error) {
    for (const it of owned) it[Symbol.dispose]();
    throw error;
  } finally {
    // The blocks that tensors passed through have sizes that nothing will ask for again.
    device.trim();
  }
}
