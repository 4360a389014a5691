import { type TensorListing, WarpfuseError } from "@warpfuse/core";
import { STORED_FLOATS, show, unexpected, warn } from "@warpfuse/core/kit";
import { layerOfForeign } from "../foreignTensors.ts";
import { COMFY_STORAGES, linearFormat } from "../linearFormat.ts";
import { tensorsUnder } from "../tensorsUnder.ts";

export type Patterns = RegExp | readonly RegExp[];

export interface SkippedLayer {
  readonly name: string;
  readonly reason: string;
}

/** Which layers to convert, and to what. */
export interface Choice {
  readonly format: "int8" | "fp8" | "int4";
  readonly include: readonly RegExp[];
  readonly exclude: readonly RegExp[];
  /** The only layers that may be converted, where the model's family is known. */
  readonly within?: RegExp;
}

/** These are looked up by row, or tied to a table that is. */
const NOT_LINEAR =
  /(^|\.)(embed_(tokens|in|out|positions)|\w*emb(ed|eddings?)?|wte|wpe|shared|lm_head|relative_attention_bias)$/;
const QUANTIZED_PART = /\.(weight_scale|comfy_quant)$/;

export function patternsOf(option: string, value: Patterns | undefined): readonly RegExp[] {
  const patterns = value === undefined ? [] : [value].flat();
  if (patterns.every((it) => it instanceof RegExp)) return patterns;
  throw unexpected(option, "a regular expression, or a list of them", value);
}

/** A quantised layer is copied only if one loader reads it and the converted ones. */
async function expectAlike(metadata: TensorListing["metadata"], name: string, format: Choice["format"]): Promise<void> {
  try {
    const { weightFormat } = await linearFormat(tensorsUnder({ tensors: {}, metadata }, name), COMFY_STORAGES);
    if ((weightFormat === "fp8") === (format === "fp8")) return;
    throw new WarpfuseError("ERR_DTYPE", `${show(name)} is already ${weightFormat.toUpperCase()}`);
  } catch (error) {
    if (!(error instanceof WarpfuseError)) throw error;
    throw new WarpfuseError(error.code, `${error.message}; convert the float model, or exclude ${show(name)}`);
  }
}

/**
 * Sorts the matrices of `Checkpoint.list()` into the layers to convert and those to copy. A layer that is asked for,
 * but is quantised in another format, is an error.
 */
export async function chooseLayers(
  { entries, unreadable = [], metadata }: TensorListing,
  { format, include, exclude, within }: Choice,
): Promise<{ chosen: Set<string>; skipped: SkippedLayer[] }> {
  const layers = new Map<string, "float" | "quantized" | { reason: string }>();
  for (const { name, dtype, shape } of [...entries, ...unreadable]) {
    const owner = layerOfForeign(name) ?? (QUANTIZED_PART.test(name) ? name.replace(QUANTIZED_PART, "") : undefined);
    const layer = name.replace(/\.weight$/, "");
    if (owner !== undefined) layers.set(owner, "quantized");
    else if (shape.length < 2 || layers.get(layer) === "quantized") continue;
    else if (layer === name) layers.set(name, layers.get(name) ?? { reason: "not named *.weight" });
    else if (!STORED_FLOATS.includes(dtype)) layers.set(layer, "quantized");
    else layers.set(layer, shape.length === 2 ? "float" : { reason: "more than two axes" });
  }

  const chosen = new Set<string>();
  const skipped: SkippedLayer[] = [];
  for (const [name, kind] of layers) {
    const matches = (pattern: RegExp): boolean => name.search(pattern) >= 0;
    const skip = (reason: string): number => skipped.push({ name, reason });
    if (exclude.some(matches)) skip("excluded");
    else if (include.length > 0 && !include.some(matches)) skip("not included");
    else if (within && kind !== "quantized" && !matches(within)) skip("float in this family's releases");
    else if (include.length === 0 && NOT_LINEAR.test(name)) skip("named like an embedding table or lm_head");
    else if (kind === "float") chosen.add(name);
    else if (kind !== "quantized") skip(kind.reason);
    else {
      await expectAlike(metadata, name, format);
      skip("already quantised");
    }
  }
  for (const pattern of chosen.size > 0 ? [...include, ...exclude] : []) {
    if (![...layers.keys()].some((name) => name.search(pattern) >= 0)) warn(`${pattern} matches no layer`);
  }
  return { chosen, skipped };
}
