// From a request's pictures to their places in its prompt. Only their headers are read.
import { createHash, subtle } from "node:crypto";
import { WarpfuseError } from "@warpfuse/core";
import { show } from "@warpfuse/core/kit";
import { gridFor, inspectPicture, type Size } from "@warpfuse/vision";
import { type PlacedPicture, tokensIn, type Vision } from "../models/Vision.ts";
import { refusal } from "../text/refusal.ts";
import type { FileLimits } from "./VisionOptions.ts";

/** A picture as a message gives it. */
export interface GivenPicture {
  /** A `data:` URL, or a file's bytes. */
  readonly url: string | Uint8Array;
  readonly isLowDetail: boolean;
}

/** A file whose header has been checked, and the size at which the model sees it. */
export interface PictureFile extends PlacedPicture {
  readonly bytes: Uint8Array;
  readonly size: Size;
}

/** What a model takes of pictures, or why it takes none. */
export type Sight = (Vision & FileLimits) | { readonly blindness: string };

/** What `detail: "low"` means to OpenAI. */
const LOW_DETAIL_PIXELS = 512 * 512;

const HASHED_BYTES = 2 ** 18;

const BASE64_URL = /^data:[^,]{0,256};base64,/i;

/** Blames a request's picture, counted from 1, for whatever is wrong with it. */
export function blamePicture(index: number, error: unknown): unknown {
  if (!(error instanceof WarpfuseError)) return error;
  return refusal(error.message.replace(/^the picture/, `picture ${index + 1}`));
}

function bytesOf(url: GivenPicture["url"], { maxBytes }: FileLimits): Uint8Array {
  const tooLarge = (): WarpfuseError => refusal(`the picture's file is above the limit of ${maxBytes} bytes`);
  if (typeof url !== "string") {
    if (url.length > maxBytes) throw tooLarge();
    // The caller may reuse its buffer, and the key must stay true to the content.
    return new Uint8Array(url);
  }
  const start = BASE64_URL.exec(url)?.[0];
  if (!start)
    throw refusal(`the picture must be a data: URL in base64, or a file's bytes, but is ${show(url.slice(0, 80))}`);
  if (url.length > start.length + 2 * maxBytes) throw tooLarge();
  const bytes = Buffer.from(unescape(url.slice(start.length)), "base64");
  if (bytes.length > maxBytes) throw tooLarge();
  return bytes;
}

/** In pieces, which threads hash side by side: on one, a large PNG would take a quarter as long as to decode it. */
async function digestOf(bytes: Uint8Array): Promise<string> {
  const pieces = Array.from({ length: Math.ceil(bytes.length / HASHED_BYTES) }, (_, i) =>
    subtle.digest("SHA-256", bytes.subarray(i * HASHED_BYTES, (i + 1) * HASHED_BYTES)),
  );
  const whole = createHash("sha256");
  for (const piece of await Promise.all(pieces)) whole.update(new Uint8Array(piece));
  return whole.digest("base64");
}

async function inspect({ url, isLowDetail }: GivenPicture, sight: Vision & FileLimits, scope: string) {
  const bytes = bytesOf(url, sight);
  const [own, digest] = await Promise.all([inspectPicture(bytes, sight), digestOf(bytes)]);
  const { side, least } = sight.processor;
  const most = Math.min(sight.processor.most, isLowDetail ? LOW_DETAIL_PIXELS : Infinity);
  const grid = gridFor(own, { side, most, least: Math.min(least, most) });
  const key = JSON.stringify([digest, grid.rows, grid.columns, scope]);
  return { bytes, grid, key, size: { width: grid.columns * side, height: grid.rows * side } };
}

/** Refuses pictures that the model cannot take, before their chat is rendered. */
export function expectSight(count: number, sight: Sight): asserts sight is Vision & FileLimits {
  if ("blindness" in sight) throw refusal(`the model takes only text, not pictures: ${sight.blindness}`);
  if (count > sight.maxPictures)
    throw refusal(`the messages hold ${count} pictures; the limit is ${sight.maxPictures}`);
}

interface Placing {
  readonly sight: Sight;
  readonly scope: string;
  /** Throws if a prompt of this length is too long. */
  expectLength(tokens: number): void;
  readonly signal: AbortSignal | undefined;
}

/** The template has written one pad token for each picture. Each becomes as many as its picture has tokens. */
export async function placePictures(
  ids: readonly number[],
  given: readonly GivenPicture[],
  { sight, scope, expectLength, signal }: Placing,
): Promise<{ ids: number[]; files: PictureFile[] }> {
  expectSight(given.length, sight);
  const pads = ids.flatMap((id, index) => (id === sight.padToken ? index : []));
  if (pads.length !== given.length)
    throw refusal(`the model's chat template has a place for ${pads.length} of these ${given.length} pictures`);
  const files: PictureFile[] = [];
  let added = 0;
  for (const [i, picture] of given.entries()) {
    signal?.throwIfAborted();
    const file = await inspect(picture, sight, scope).catch((error) => Promise.reject(blamePicture(i, error)));
    files.push({ ...file, first: pads[i] + added });
    added += tokensIn(file.grid) - 1;
  }
  expectLength(ids.length + added);
  let next = 0;
  return {
    ids: ids.flatMap((id) => (id === sight.padToken ? Array(tokensIn(files[next++].grid)).fill(id) : id)),
    files,
  };
}
