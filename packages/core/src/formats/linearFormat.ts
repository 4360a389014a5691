import { isDeepStrictEqual } from "node:util";
import { isRecord, type JsonObject, listed, show } from "../expectations.ts";
import { Checkpoint } from "../files/Checkpoint.ts";
import { formatError } from "../files/InputFile.ts";
import { parseJson } from "../files/json.ts";
import type { LayerTensors } from "../files/tensorsUnder.ts";
import { ROTATE_GROUPS } from "../quantize/convRot.ts";
import { WarpfuseError, warn } from "../WarpfuseError.ts";
import { foreignTensor, unexpectedTensors } from "./foreignTensors.ts";
import { FP8_SCALES, type Fp8Scaling, fp8Scaling, INPUT_SCALES } from "./fp8Scaling.ts";
import { describedName, HEADER_KEY, headerDescriptions } from "./headerDescriptions.ts";
import { type Allowed, expectAllowed, readScheme, refuseOnlineTransforms } from "./quantizationConfig.ts";

/** How a linear layer's weights are stored. */
export interface LinearFormat extends Fp8Scaling {
  readonly weightFormat: "float" | "int8" | "int4" | "fp8";
  /** The ConvRot group that the weights were rotated by, if any. */
  readonly rotate?: number;
}

/** One way to store a quantised layer. */
interface Storage {
  /** The `format` of ComfyUI's description. */
  readonly name: string;
  readonly dtypes: readonly string[];
  /** The names that its scale goes by. */
  readonly scales: readonly string[];
  /** Tensors of its own that are not read. */
  readonly harmless?: readonly string[];
  /** The fields of its description that `read` applies, or that are harmless at these values. */
  readonly fields: Allowed;
  /** Its scheme in config.json. Where it has one, the weight's dtype is enough to choose it. */
  readonly scheme?: "int8" | "fp8";
  read(fields: JsonObject): LinearFormat;
}

interface Description {
  readonly fields: JsonObject;
  readonly where: string;
}

export const STORED_FLOATS: readonly string[] = ["bfloat16", "float16", "float32", "float64"];

const MOST_DESCRIPTION_BYTES = 2 ** 16;

/** `orig_dtype` is history, and the scale's shape tells what `per_row` does. */
const HARMLESS_FIELDS = ["orig_dtype", "per_row"];
const HARMLESS_TENSORS = ["comfy_quant", "_extra_state"];

const ROTATION = { convrot_groupsize: [...ROTATE_GROUPS, undefined], full_precision_matrix_mult: [false, undefined] };
const groupOf = (fields: JsonObject): number => (fields.convrot_groupsize as number | undefined) ?? 256;

/** Every quantised format that loads. The loaders and the converter all go by this table. */
const STORAGES: readonly Storage[] = [
  {
    name: "int8_tensorwise",
    dtypes: ["int8"],
    scales: ["weight_scale"],
    fields: { convrot: [true, false, undefined], linear_dtype: ["int8", undefined], ...ROTATION },
    scheme: "int8",
    read: (fields) => ({ weightFormat: "int8", ...(fields.convrot === true && { rotate: groupOf(fields) }) }),
  },
  {
    name: "convrot_w4a4",
    dtypes: ["int8", "uint8"],
    scales: ["weight_scale"],
    fields: {
      convrot: [true, false, undefined],
      linear_dtype: ["int4", "int8", undefined],
      quant_group_size: [64, undefined],
      ...ROTATION,
    },
    read: (fields) => ({ weightFormat: "int4", rotate: groupOf(fields) }),
  },
  {
    name: "float8_e4m3fn",
    dtypes: ["float8_e4m3fn"],
    scales: FP8_SCALES,
    harmless: INPUT_SCALES,
    fields: { full_precision_matrix_mult: [true, false, undefined] },
    scheme: "fp8",
    read: (fields) => ({ weightFormat: "fp8", weightOnly: fields.full_precision_matrix_mult === true }),
  },
];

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
  const [{ dtype, byteLength }, where] = [layer.headerOf("comfy_quant"), show(layer.nameOf("comfy_quant"))];
  if (dtype !== "uint8" || byteLength > MOST_DESCRIPTION_BYTES)
    throw formatError(`${where} must be at most 64 KiB of uint8`);
  return flattened(parseJson(await layer.bytesOf("comfy_quant"), where), where);
}

async function descriptionOf(layer: LayerTensors, isQuantized: boolean): Promise<Description | undefined> {
  const [own, exact] = [await inTensor(layer), inHeader(layer, layer.prefix)];
  if (own && exact) {
    const lost = Object.keys(exact.fields).find(
      (it) => !HARMLESS_FIELDS.includes(it) && exact.fields[it] && !isDeepStrictEqual(exact.fields[it], own.fields[it]),
    );
    if (lost) warn(`${own.where} is used, though ${exact.where} differs from it in ${show(lost)}`);
  }
  if (own || exact || !isQuantized || headerDescriptions(layer.file.metadata).size === 0) return own ?? exact;
  return inHeader(layer, describedName(layer.file, layer.prefix));
}

function storageOf(dtype: string, description?: Description): Storage {
  const name = description?.fields.format;
  if (name === undefined)
    return STORAGES.find((it) => it.scheme === (dtype.startsWith("float8") ? "fp8" : "int8")) as Storage;
  const storage = STORAGES.find((it) => it.name === name);
  if (storage) return storage;
  const supported = listed(
    STORAGES.map((it) => show(it.name)),
    "and",
  );
  throw formatError(`${description?.where} has the format ${show(name)}; only ${supported} are supported`);
}

function dtypeError(layer: LayerTensors, dtype: string, { dtypes }: Storage, description?: Description): WarpfuseError {
  const signs = layer.names.filter((it) => !["weight", "bias"].includes(it)).map((it) => show(layer.nameOf(it)));
  const evidence = description?.where ?? listed(signs.slice(0, 3), "and");
  const problem = `must be ${listed(dtypes)}, but is ${dtype}${evidence && ` (beside ${evidence})`}`;
  return new WarpfuseError("ERR_DTYPE", `${show(layer.nameOf("weight"))} ${problem}`);
}

function readDescription(storage: Storage, { fields, where }: Description): LinearFormat {
  const known = ["format", ...Object.keys(storage.fields), ...HARMLESS_FIELDS];
  const unknown = Object.keys(fields).find((it) => !known.includes(it));
  if (unknown !== undefined)
    throw formatError(`${where}: ${show(unknown)} is unknown in ${storage.name}, and may change the result`);
  // A group means nothing without a rotation.
  const { convrot_groupsize, ...others } = fields;
  expectAllowed(`${where}: `, storage.read(fields).rotate === undefined ? others : fields, storage.fields);
  return storage.read(fields);
}

/** A layer with no description, or no scale, may have one that cannot be found. */
function refuseLostParts({ file, prefix, nameOf }: LayerTensors, storage: Storage, hasScale: boolean): void {
  const checkpoint = Checkpoint.of(file.metadata);
  const lost = ["comfy_quant", ...(hasScale ? [] : storage.scales)];
  const stray = checkpoint?.holds(nameOf("weight"))
    ? undefined
    : checkpoint?.others.find((name) => lost.some((it) => name.endsWith(it)));
  if (stray) throw formatError(`${show(prefix)} was renamed, and tensors such as ${show(stray)} were not loaded`);
  const [failure] = checkpoint?.failures.values() ?? [];
  if (failure && !checkpoint?.config && storage.scheme === "int8")
    warn(`${show(prefix)} is taken as unrotated, but a shard that may describe it is unread: ${failure.message}`);
}

/**
 * Decides a linear layer's format from all that its checkpoint holds, loaded or not. Every tensor under the layer and
 * every field of its description is part of that format, known to be harmless, or refused by name.
 */
export async function linearFormat(layer: LayerTensors): Promise<LinearFormat> {
  const { names, nameOf } = layer;
  const refuseAllBut = (known: readonly string[]): void => {
    const extra = names.filter((it) => !["weight", "bias", ...known, ...HARMLESS_TENSORS].includes(it));
    if (extra.length > 0) throw unexpectedTensors(extra.map(nameOf));
  };
  const everyScale = STORAGES.flatMap((it) => it.scales);
  if (!names.includes("weight") && names.some(foreignTensor)) refuseAllBut(everyScale);
  const { dtype } = layer.headerOf("weight");
  const checkpoint = Checkpoint.of(layer.file.metadata);
  const hasScales = names.some((it) => everyScale.includes(it));
  const description = await descriptionOf(layer, hasScales);
  if (STORED_FLOATS.includes(dtype) && !hasScales && !description) {
    refuseAllBut([]);
    refuseOnlineTransforms(checkpoint);
    return { weightFormat: "float" };
  }

  const storage = storageOf(dtype, description);
  // Other tensors name a foreign format better than a dtype does.
  refuseAllBut([...storage.scales, ...(storage.harmless ?? [])]);
  if (!storage.dtypes.includes(dtype)) throw dtypeError(layer, dtype, storage, description);
  refuseOnlineTransforms(checkpoint);
  const scheme = description || !storage.scheme ? undefined : readScheme(checkpoint, storage.scheme);
  if (!description) refuseLostParts(layer, storage, hasScales);
  const format = description ? readDescription(storage, description) : { ...storage.read({}), ...scheme };
  if (format.weightFormat === "fp8") return { ...format, ...fp8Scaling(layer, Boolean(description ?? scheme)) };
  const [scale] = storage.scales;
  layer.headerOf(scale);
  return { weightFormat: format.weightFormat, rotate: format.rotate, scale };
}
