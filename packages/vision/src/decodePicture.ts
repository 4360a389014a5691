// Pictures' files, which may come from anyone. sharp works on libuv's threads.
import { WarpfuseError } from "@warpfuse/core";
import { formatError } from "@warpfuse/core/kit";
import type { Sharp } from "sharp";
import type { Pixels, Size } from "./Pixels.ts";
import { loadSharp, pixelsOf } from "./resized.ts";

/** JPEG, PNG, WebP, AVIF, GIF and TIFF, by how they begin. No other decoder sees a file. */
const READABLE = /^(\xff\xd8\xff|\x89PNG|RIFF.{4}WEBP|.{4}ftyp.*avi[fs]|GIF8|II[*+]\0|MM\0[*+])/s;

/** Files that people have and that are not read. */
const UNREADABLE: readonly [start: RegExp, format: string][] = [
  [/^.{4}ftyp(?!.*avi[fs])(he[iv][cxms]|m[is]f1)/s, "a HEIC"],
  [/^BM/, "a BMP"],
  [/^(\xff\n|.{4}JXL )/s, "a JPEG XL"],
  [/^.{4}jP {2}/s, "a JPEG 2000"],
  [/^8BPS/, "a Photoshop"],
  [/^%PDF/, "a PDF"],
  [/^(.{4}ftyp(?!.*avi[fs])|.E\xdf\xa3|RIFF.{4}AVI )/s, "a video"],
];

/** A file can be made to take far longer than its size suggests. */
const MOST_SECONDS = 30;

const startOf = (bytes?: Uint8Array): string => Buffer.from(bytes?.subarray(0, 32) ?? []).toString("latin1");

function adviceFor(format: string | undefined): string {
  return `it is ${format ? `${format} file` : "in no known format"}; convert it to JPEG, PNG, WebP, AVIF, GIF or TIFF`;
}

const unreadableFormat = (bytes?: Uint8Array): string | undefined =>
  UNREADABLE.find(([pattern]) => pattern.test(startOf(bytes)))?.[1];

/** Puts sharp's error about a file in a user's words. */
export function whyUnreadable(bytes: Uint8Array | undefined, error: Error): string {
  const format = unreadableFormat(bytes);
  if (format || /unsupported image format/.test(error.message)) return adviceFor(format);
  // libvips adds a line each time that it tries a damaged part.
  return [...new Set(error.message.trim().split("\n"))].slice(-3).join("; ");
}

async function withFile<T>(bytes: Uint8Array, use: (picture: Sharp) => Promise<T>): Promise<T> {
  const start = startOf(bytes);
  if (!READABLE.test(start)) {
    const format = unreadableFormat(bytes) ?? (/^\s*<(\?xml|svg)/.test(start) ? "an SVG or XML" : undefined);
    throw formatError(`the picture cannot be read: ${bytes.length > 0 ? adviceFor(format) : "it is empty"}`);
  }
  const sharp = await loadSharp();
  try {
    // Phones write JPEGs that draw harmless warnings. Errors and missing pixels are still refused.
    // Pillow, through which the models saw their pictures, applies no colour profile.
    return await use(sharp(bytes, { autoOrient: true, failOn: "error", ignoreIcc: true, limitInputPixels: false }));
  } catch (error) {
    throw formatError(`the picture cannot be read: ${whyUnreadable(bytes, error as Error)}`);
  }
}

export interface PictureLimits {
  readonly maxPixels: number;
}

/** A picture's upright size, from its header alone. */
export async function inspectPicture(bytes: Uint8Array, { maxPixels }: PictureLimits): Promise<Size> {
  const { width, height } = (await withFile(bytes, (it) => it.metadata())).autoOrient;
  if (width * height <= maxPixels) return { width, height };
  throw new WarpfuseError("ERR_ARGUMENT", `the picture has ${width} x ${height} pixels; the limit is ${maxPixels}`);
}

/**
 * The RGB bytes of a picture that `inspectPicture` has passed: upright, and on white where it is transparent. Of an
 * animation, the first frame.
 */
export function decodePicture(bytes: Uint8Array): Promise<Pixels> {
  return withFile(bytes, (it) =>
    pixelsOf(it.timeout({ seconds: MOST_SECONDS }).flatten({ background: "white" }).toColourspace("srgb")),
  );
}
