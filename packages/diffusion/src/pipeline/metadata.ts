// How a picture was made, and how its file says so.
import { basename } from "node:path";
import { warn } from "@warpfuse/core/kit";
import type { ImageRequest } from "./ImageRequest.ts";
import type { OpenedRequest } from "./openRequest.ts";

/** Files go by their names alone, so that a picture tells nothing of the machine that made it. */
export interface ModelMetadata {
  /** The Hub id, or the folder's name. */
  readonly model: string;
  readonly transformer?: string;
  readonly quantize?: "int8" | "fp8";
  readonly attention?: "fp8";
}

/** What does not apply is left out. */
export interface PictureMetadata extends ModelMetadata {
  readonly prompt?: string;
  readonly negativePrompt?: string;
  readonly seed?: number;
  readonly width: number;
  readonly height: number;
  readonly steps: number;
  readonly guidance: number;
  readonly maxTextTokens?: number;
  readonly strength?: number;
  readonly loras?: readonly { readonly name: string; readonly strength: number }[];
  readonly mergeLoras?: boolean;
}

export function metadataOf(
  model: ModelMetadata,
  { prompt, negativePrompt, seed }: ImageRequest,
  { width, height, settings, loras }: OpenedRequest,
  mergeLoras: boolean,
): PictureMetadata {
  const { steps, guidance, strength } = settings;
  const maxTextTokens = prompt === undefined ? undefined : settings.maxTextTokens;
  const named = loras.map((it) => ({ name: basename(it.path), strength: it.strength }));
  const all = { prompt, negativePrompt, seed, ...model, width, height, steps, guidance, maxTextTokens, strength };
  const given = Object.fromEntries(Object.entries(all).filter(([, it]) => it !== undefined)) as typeof all;
  return { ...given, ...(named.length > 0 && { loras: named, mergeLoras }) };
}

/** A JPEG's XMP lies in one segment. */
const MOST_JPEG_BYTES = 65_000;
/** Two texts of this length fit there, even if every character is escaped. */
const SHORT_TEXT = 4000;

/** JSON that is also XML text as it stands. */
function escapedJson(metadata: PictureMetadata): string {
  const escaped = (it: string): string => `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(metadata).replace(/[<>&\ufffe\uffff]/g, escaped);
}

/** An XMP packet, whose description is the metadata as JSON. */
export function xmpOf(metadata: PictureMetadata, isJpeg: boolean): string {
  const packet =
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">' +
    '<rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/" ' +
    'xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:CreatorTool="Warpfuse">' +
    `<dc:description><rdf:Alt><rdf:li xml:lang="x-default">${escapedJson(metadata)}</rdf:li></rdf:Alt></dc:description>` +
    "</rdf:Description></rdf:RDF></x:xmpmeta>";
  if (!isJpeg || Buffer.byteLength(packet) <= MOST_JPEG_BYTES) return packet;
  warn(`A JPEG's metadata holds only the first ${SHORT_TEXT} characters of prompts this long; PNG and WebP hold all.`);
  const [prompt, negativePrompt] = [metadata.prompt, metadata.negativePrompt].map((it) => it?.slice(0, SHORT_TEXT));
  return xmpOf({ ...metadata, prompt, negativePrompt }, false);
}
