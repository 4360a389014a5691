import { Checkpoint, formatError, listed, show } from "@warpfuse/core/kit";
import { type Description, descriptionOf } from "./descriptions.ts";
import { foreignTensor } from "./foreignTensors.ts";
import { refuseOnlineTransforms } from "./quantizationConfig.ts";
import { type LinearFormat, refuseOtherTensors, type Storage, weightDtypeError } from "./Storage.ts";
import { WEIGHT_SCALES } from "./scaleNames.ts";
import { floatStorage } from "./storages/float.ts";
import { type Fp8Format, fp8Storage } from "./storages/fp8.ts";
import { type IntegerFormat, int4Storage, int8Storage } from "./storages/integers.ts";
import type { LayerTensors } from "./tensorsUnder.ts";

export type ComfyFormat = IntegerFormat | Fp8Format | (LinearFormat & { readonly weightFormat: "float" });

/** The formats that one file in ComfyUI's form may hold, which are all that the kernel packages know. */
export const COMFY_STORAGES: readonly Storage<ComfyFormat>[] = [int8Storage, int4Storage, fp8Storage, floatStorage];

/** Says what is wrong with a layer that no format claims. Other tensors name a foreign format better than a dtype. */
function refuseUnclaimed(layer: LayerTensors, description: Description | undefined): never {
  if (layer.names.includes("weight")) refuseOtherTensors(layer, ["weight", "weight_scale"]);
  else if (layer.names.some(foreignTensor)) refuseOtherTensors(layer, WEIGHT_SCALES);
  throw weightDtypeError(layer, ["int8"], description);
}

function storageOf<Format extends LinearFormat>(
  layer: LayerTensors,
  description: Description | undefined,
  storages: readonly Storage<Format>[],
): Storage<Format> {
  const name = description?.fields.format;
  if (name === undefined)
    return storages.find((it) => it.claims(layer, description)) ?? refuseUnclaimed(layer, description);
  const storage = storages.find(({ describedAs }) => describedAs === name);
  if (storage) return storage;
  const supported = storages.flatMap(({ describedAs }) => (describedAs ? show(describedAs) : []));
  const problem = `has the format ${show(name)}; only ${listed(supported, "and")} are supported`;
  throw formatError(`${description?.where} ${problem}`);
}

/** Decides a linear layer's format from all that its checkpoint holds, loaded or not. The first claim wins. */
export async function linearFormat<Format extends LinearFormat>(
  layer: LayerTensors,
  storages: readonly Storage<Format>[],
): Promise<Format> {
  const description = await descriptionOf(layer);
  const format = await storageOf(layer, description, storages).read(layer, description);
  refuseOnlineTransforms(Checkpoint.of(layer.file.metadata));
  return format;
}
