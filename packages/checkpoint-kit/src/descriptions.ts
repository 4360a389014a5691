// ComfyUI describes each quantised layer in JSON: in a tensor beside its weight, or in the file's header.
import { isDeepStrictEqual } from "node:util";
import { Checkpoint, formatError, isRecord, type JsonObject, parseJson, show, warn } from "@warpfuse/core/kit";
import { describedName, HEADER_KEY, headerDescriptions } from "./headerDescriptions.ts";
import { type Allowed, expectAllowed } from "./quantizationConfig.ts";
import { hasWeightScale } from "./scaleNames.ts";
import type { LayerTensors } from "./tensorsUnder.ts";

export interface Description {
  readonly fields: JsonObject;
  /** How messages name it. */
  readonly where: string;
}

const MOST_DESCRIPTION_BYTES = 2 ** 16;

/** `orig_dtype` is history, and the scale's shape tells what `per_row` does. */
const HARMLESS_FIELDS = ["orig_dtype", "per_row"];

/** ComfyUI takes a field from the top level, or else from `params`. */
function flattened(description: unknown, where: string): Description {
  const { params, ...top } = isRecord(description) ? description : { params: false };
  if (!isRecord(params ?? {})) throw formatError(`${where} must be a JSON object, as must its params`);
  const fields = [...Object.entries(params ?? {}), ...Object.entries(top)].filter(([, value]) => value !== null);
  return { fields: Object.fromEntries(fields), where };
}

function inHeader({ file }: LayerTensors, name: string): Description | undefined {
  const layers = headerDescriptions(file.metadata);
  return layers.has(name) ? flattened(layers.get(name), `${HEADER_KEY} for ${show(name)}`) : undefined;
}

async function inTensor(layer: LayerTensors): Promise<Description | undefined> {
  if (!layer.names.includes("comfy_quant")) return undefined;
  const { dtype, byteLength } = layer.headerOf("comfy_quant");
  const where = show(layer.nameOf("comfy_quant"));
  if (dtype !== "uint8" || byteLength > MOST_DESCRIPTION_BYTES)
    throw formatError(`${where} must be at most 64 KiB of uint8`);
  return flattened(parseJson(await layer.bytesOf("comfy_quant"), where), where);
}

export async function descriptionOf(layer: LayerTensors): Promise<Description | undefined> {
  const own = await inTensor(layer);
  const exact = inHeader(layer, layer.prefix);
  if (own && exact) {
    const lost = Object.keys(exact.fields).find(
      (it) => !HARMLESS_FIELDS.includes(it) && exact.fields[it] && !isDeepStrictEqual(exact.fields[it], own.fields[it]),
    );
    if (lost) warn(`${own.where} is used, though ${exact.where} differs from it in ${show(lost)}`);
  }
  if (own || exact || !hasWeightScale(layer) || headerDescriptions(layer.file.metadata).size === 0) return own ?? exact;
  return inHeader(layer, describedName(layer.file, layer.prefix));
}

/** Checks the fields of a description of the format `name`. */
export function checkDescription({ fields, where }: Description, name: string, allowed: Allowed): void {
  const known = ["format", ...Object.keys(allowed), ...HARMLESS_FIELDS];
  const unknown = Object.keys(fields).find((it) => !known.includes(it));
  if (unknown !== undefined)
    throw formatError(`${where}: ${show(unknown)} is unknown in ${name}, and may change the result`);
  expectAllowed(`${where}: `, fields, allowed);
}

/** A layer that was renamed after it was loaded has lost its description, and any of `scales` that was not loaded. */
export function refuseLostParts(layer: LayerTensors, scales: readonly string[]): void {
  const checkpoint = Checkpoint.of(layer.file.metadata);
  if (checkpoint?.holds(layer.nameOf("weight"))) return;
  const lost = ["comfy_quant", ...(hasWeightScale(layer) ? [] : scales)];
  const stray = checkpoint?.others.find((name) => lost.some((it) => name.endsWith(it)));
  if (stray) throw formatError(`${show(layer.prefix)} was renamed, and tensors such as ${show(stray)} were not loaded`);
}
