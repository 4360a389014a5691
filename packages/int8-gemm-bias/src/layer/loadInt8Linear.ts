import { type Tensor, type TensorFile, WarpfuseError } from "@warpfuse/core";
import {
  attributed,
  formatError,
  isRecord,
  listed,
  parseJson,
  ROTATE_GROUPS,
  retain,
  show,
  tensorsUnder,
} from "@warpfuse/core/kit";
import { Int8Linear, type Int8Weights } from "./Int8Linear.ts";

type Format = Pick<Int8Weights, "weightFormat" | "rotate">;

const DEFAULT_GROUP = 256;
const MOST_DESCRIPTION_BYTES = 2 ** 16;

/** Tensors whose presence changes what the weights mean. */
const UNSUPPORTED = {
  weight_zero_point: "a zero point",
  input_zero_point: "a zero point",
  zero_point: "a zero point",
  input_scale: "a static input scale",
  weight_g_idx: "grouped scales",
  weight_packed: "compressed-tensors' packed format",
  pre_quant_scale: "a smoothing scale",
};

/** Reads ComfyUI's description of a layer. */
function parseFormat(description: unknown, where: string): Format {
  const params = isRecord(description) ? (description.params ?? {}) : undefined;
  if (!isRecord(description) || !isRecord(params))
    throw formatError(`${where} must be a JSON object, as must its params`);
  const field = (name: string): unknown => description[name] ?? params[name];
  const [format, isRotated, group] = [
    field("format"),
    field("convrot") ?? false,
    field("convrot_groupsize") ?? DEFAULT_GROUP,
  ];
  if (format !== "int8_tensorwise" && format !== "convrot_w4a4") {
    throw formatError(
      `${where} has the format ${show(format)}; only "int8_tensorwise" and "convrot_w4a4" are supported`,
    );
  }
  if (typeof isRotated !== "boolean")
    throw formatError(`${where}: convrot must be true or false, but is ${show(isRotated)}`);
  if (format === "int8_tensorwise" && !isRotated) return { weightFormat: "int8" };
  if (!ROTATE_GROUPS.includes(group as number)) {
    throw formatError(
      `${where}: convrot_groupsize must be ${listed(ROTATE_GROUPS.map(String))}, but is ${show(group)}`,
    );
  }
  return { weightFormat: format === "convrot_w4a4" ? "int4" : "int8", rotate: group as number };
}

async function formatInTensor(tensor: Tensor | undefined, name: string): Promise<Format | undefined> {
  if (!tensor) return undefined;
  if (tensor.dtype !== "uint8" || tensor.byteLength > MOST_DESCRIPTION_BYTES)
    throw formatError(`${name} must be at most 64 KiB of uint8`);
  return parseFormat(parseJson(await tensor.toBytes(), name), name);
}

/** Each header's descriptions by layer. A model has hundreds of layers, and they share one text. */
const parsedHeaders = new WeakMap<TensorFile["metadata"], { text: string; layers: Record<string, unknown> }>();

function layersInHeader({ metadata }: TensorFile): Record<string, unknown> {
  const text = metadata._quantization_metadata;
  if (text === undefined) return {};
  const known = parsedHeaders.get(metadata);
  if (known?.text === text) return known.layers;
  const all = parseJson(Buffer.from(String(text)), "_quantization_metadata");
  if (!isRecord(all) || !isRecord(all.layers)) throw formatError("_quantization_metadata has no object named layers");
  parsedHeaders.set(metadata, { text, layers: all.layers });
  return all.layers;
}

function formatInHeader(layers: Record<string, unknown>, prefix: string): Format | undefined {
  if (Object.hasOwn(layers, prefix)) return parseFormat(layers[prefix], `_quantization_metadata for ${show(prefix)}`);
  // A file whose tensors were renamed after it was quantised would otherwise load as unrotated.
  const kin = Object.keys(layers).find((name) => prefix.endsWith(`.${name}`) || name.endsWith(`.${prefix}`));
  if (kin === undefined) return undefined;
  throw formatError(`_quantization_metadata describes ${show(kin)}, but not ${show(prefix)}`);
}

/**
 * The layer whose tensors are named `PREFIX.weight` and so on, in ComfyUI's form or in compressed-tensors' symmetric
 * W8A8 with dynamic activations. The file's tensors may be disposed as soon as this returns.
 */
export async function loadInt8Linear(file: TensorFile, prefix: string): Promise<Int8Linear> {
  const held: Tensor[] = [];
  try {
    const { nameOf, optional, required } = tensorsUnder(file, prefix);
    for (const [name, what] of Object.entries(UNSUPPORTED)) {
      if (optional(name)) throw formatError(`${show(nameOf(name))} is ${what}, which is not supported`);
    }
    const hold = (tensor: Tensor | undefined): Tensor | undefined => tensor && held[held.push(retain(tensor)) - 1];
    const [weight, weightScale, bias] = [required("weight"), optional("weight_scale"), optional("bias")].map(hold);
    const described = await formatInTensor(optional("comfy_quant"), show(nameOf("comfy_quant")));
    const format = described ?? formatInHeader(layersInHeader(file), prefix) ?? { weightFormat: "int8" };
    const names = ["weight", "weight_scale", "bias"].map((name) => show(nameOf(name)));
    if (weight?.dtype.startsWith("float8"))
      throw new WarpfuseError("ERR_DTYPE", `${names[0]} must be int8, but is ${weight.dtype}`);
    if (!weightScale) throw formatError(`there is no ${names[1]}; for float weights, use quantizeLinear`);
    return new Int8Linear({ weight, weightScale, bias, ...format } as Int8Weights, names);
  } catch (error) {
    throw attributed("loadInt8Linear", error);
  } finally {
    for (const tensor of held) tensor.dispose();
  }
}
