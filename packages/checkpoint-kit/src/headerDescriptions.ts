import { isDeepStrictEqual } from "node:util";
import type { TensorFile } from "@warpfuse/core";
import { Checkpoint, formatError, isRecord, parseJson, show } from "@warpfuse/core/kit";
import { WEIGHT_SCALES } from "./scaleNames.ts";
import { everyName } from "./tensorsUnder.ts";

export const HEADER_KEY = "_quantization_metadata";

type Metadata = TensorFile["metadata"];

/** A model has hundreds of layers, and they share one text. */
const parsedHeaders = new WeakMap<Metadata, { text?: string; layers: ReadonlyMap<string, unknown> }>();

/** ComfyUI's descriptions by layer, from the headers of all shards. */
export function headerDescriptions(metadata: Metadata): ReadonlyMap<string, unknown> {
  const text = metadata[HEADER_KEY];
  const known = parsedHeaders.get(metadata);
  if (known && known.text === text) return known.layers;
  const layers = new Map<string, unknown>();
  for (const it of text === undefined ? [] : [text, ...(Checkpoint.of(metadata)?.shadowed(HEADER_KEY) ?? [])]) {
    const all = parseJson(Buffer.from(String(it)), HEADER_KEY);
    if (!isRecord(all) || !isRecord(all.layers)) throw formatError(`${HEADER_KEY} has no object named layers`);
    for (const [name, description] of Object.entries(all.layers)) {
      if (layers.has(name) && !isDeepStrictEqual(layers.get(name), description))
        throw formatError(`the shards' ${HEADER_KEY} disagree about ${show(name)}`);
      layers.set(name, description);
    }
  }
  parsedHeaders.set(metadata, { text, layers });
  return layers;
}

/** The metadata for one file that takes the place of all shards. */
export function mergedDescriptions(metadata: Metadata): Metadata {
  if (!Checkpoint.of(metadata)?.shadowed(HEADER_KEY).length) return metadata;
  const layers = Object.fromEntries(headerDescriptions(metadata));
  return { ...metadata, [HEADER_KEY]: JSON.stringify({ format_version: "1.0", layers }) };
}

/** How many leading words one name has more than the other, if they are otherwise the same. */
function distance(a: string, b: string): number {
  const isKin = a === b || a.endsWith(`.${b}`) || b.endsWith(`.${a}`);
  return isKin ? Math.abs(a.split(".").length - b.split(".").length) : Infinity;
}

/**
 * The name under which the header describes a quantised layer. Tools add and strip prefixes such as
 * "model.diffusion_model." without touching the header, so a description belongs to the layer whose name is nearest.
 */
export function describedName(file: TensorFile, prefix: string): string {
  const described = [...headerDescriptions(file.metadata).keys()];
  const names = new Set(everyName(file));
  const layers = [...names]
    .filter((it) => WEIGHT_SCALES.some((scale) => it.endsWith(`.${scale}`)))
    .map((it) => it.replace(/\.\w+$/, ""));
  const kinOf = (name: string, among: readonly string[]) => among.filter((it) => distance(it, name) < Infinity);
  const ownedBy = (layer: string): string[] =>
    kinOf(layer, described).filter((name) =>
      kinOf(name, layers).every((other) => other === layer || distance(other, name) > distance(layer, name)),
    );
  const [name, ...more] = ownedBy(prefix);
  const isRival = (other: string) => other !== prefix && !names.has(`${other}.comfy_quant`) && !ownedBy(other).length;
  if (name !== undefined && more.length === 0 && !kinOf(name, layers).some(isRival)) return name;
  const [kin] = kinOf(prefix, described);
  throw formatError(
    kin === undefined
      ? `${HEADER_KEY} describes layers such as ${show(described[0])}, but not ${show(prefix)}`
      : `${HEADER_KEY} describes ${show(kin)}, and it is not clear whether that is ${show(prefix)}`,
  );
}
