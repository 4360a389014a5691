// The sizes of a result, and of the pictures that it is made from.
import { expectDims, expectInteger, roundEven, unexpected } from "@warpfuse/core/kit";
import type { Grid } from "./Grid.ts";
import { type ImageRequest, imagesOf, refusal } from "./ImageRequest.ts";
import { type Pixels, readPicture, type Size } from "./pictures.ts";
import type { RequestRules } from "./RequestRules.ts";

const TOKEN_PIXELS = 16;
const SIDE = 1024;
const MOST_PIXELS = 4096;

/** Of the largest picture. */
export const MOST_TOKENS = (MOST_PIXELS / TOKEN_PIXELS) ** 2;

export function tokensAcross(name: string, pixels: number, step = TOKEN_PIXELS): number {
  if (expectInteger(name, pixels, step, MOST_PIXELS) % step === 0) return pixels / TOKEN_PIXELS;
  const below = pixels - (pixels % step);
  throw unexpected(name, `a multiple of ${step}, such as ${below} or ${below + step}`, pixels);
}

/** A side that the request leaves out follows from the image's proportions. */
export function sizeForEditing({ width, height }: ImageRequest, own: Size): Size {
  const ratio = own.width / own.height;
  const exact = width ?? (height ? height * ratio : SIDE * Math.sqrt(ratio));
  const whole = (pixels: number): number => TOKEN_PIXELS * Math.ceil(pixels / TOKEN_PIXELS - 1e-9);
  const size = { width: whole(exact), height: height ?? whole(exact / ratio) };
  if (Math.max(size.width, size.height) <= MOST_PIXELS) return size;
  throw refusal(`the image's proportions would make it ${size.width} x ${size.height}; give width and height`);
}

/** About `area` pixels in the proportions of `own`, with each side at the nearest multiple of `step`. */
function sizeOfArea(area: number, own: Size, step: number): Size {
  const ratio = own.width / own.height;
  const exact = Math.sqrt(area * ratio);
  const [width, height] = [exact, exact / ratio].map((it) => step * roundEven(it / step));
  if (Math.min(width, height) > 0 && Math.max(width, height) <= MOST_PIXELS) return { width, height };
  const advice = "crop it, or give another width and height";
  throw refusal(`an image of ${own.width} x ${own.height} would become ${width} x ${height}; ${advice}`);
}

/** The area of a result in the proportions of `own`, whichever sides the request gives. */
function areaFor({ width, height }: ImageRequest, own: Size): number {
  const ratio = own.width / own.height;
  if (width && height) return width * height;
  return width ? width ** 2 / ratio : height ? height ** 2 * ratio : SIDE ** 2;
}

/** The result's size, and any pictures to edit or to start from. */
export interface Sources extends Size {
  readonly images: readonly Pixels[];
  /** Of the last image's file, upright. */
  readonly original: Size | undefined;
}

/**
 * A sole image comes at the result's size. Each of a list has the result's area, and the last gives its proportions.
 */
export async function readSources(request: ImageRequest, rules: RequestRules): Promise<Sources> {
  const { mostImages, channels, sideStep = TOKEN_PIXELS } = rules;
  const images: Pixels[] = [];
  let original: Size | undefined;
  const sizeFor = (own: Size): Size => {
    original ??= own;
    return mostImages ? sizeOfArea(areaFor(request, original), own, sideStep) : sizeForEditing(request, own);
  };
  for (const source of imagesOf(request).reverse()) {
    request.signal?.throwIfAborted();
    images.unshift(await readPicture(source, sizeFor, { channels, maxPixels: request.maxImagePixels }));
  }
  const last = images.at(-1);
  return {
    width: request.width ?? last?.width ?? SIDE,
    height: request.height ?? last?.height ?? SIDE,
    images,
    original,
  };
}

export function gridOf({ width, height }: Size, { noise }: ImageRequest = {}): Grid {
  const grid = { rows: tokensAcross("height", height), columns: tokensAcross("width", width) };
  expectDims("noise", noise, [1, grid.rows * grid.columns, "width"]);
  return grid;
}
