import { readFile } from "node:fs/promises";
import { WarpfuseError } from "@warpfuse/core";
import { formatError, show, unexpected } from "@warpfuse/core/kit";
import { type Pixels, pixelsOf, resized, type Size, whyUnreadable } from "@warpfuse/vision";
import sharp from "sharp";

export { type Pixels, resized, type Size };

export interface ReadOptions {
  /** For messages. */
  readonly name?: "image" | "mask";
  readonly channels?: 3 | 4 | undefined;
  readonly maxPixels?: number | undefined;
}

/** The default limit, and the highest. */
export const MOST_READ_PIXELS = 2 ** 28;

/** A file can be made to take far longer than its size suggests. */
const MOST_SECONDS = 60;

/**
 * A picture's bytes at the size that `sizeFor` gives for its own: upright, and in RGB on white where it is transparent.
 */
export async function readPicture(
  source: string | Uint8Array,
  sizeFor: (own: Size) => Size,
  { name = "image", channels = 3, maxPixels = MOST_READ_PIXELS }: ReadOptions = {},
): Promise<Pixels> {
  if (typeof source !== "string" && !(source instanceof Uint8Array)) throw unexpected(name, "a path or bytes", source);
  let bytes: Uint8Array | undefined;
  try {
    bytes = typeof source === "string" ? await readFile(source) : source;
    // Phones write JPEGs that draw harmless warnings. Errors and missing pixels are still refused.
    const picture = sharp(bytes, { autoOrient: true, failOn: "error", limitInputPixels: false });
    const own = (await picture.metadata()).autoOrient;
    if (own.width * own.height > maxPixels) {
      const problem = `the ${name} has ${own.width} x ${own.height} pixels; the most is ${maxPixels}`;
      throw new WarpfuseError("ERR_ARGUMENT", problem);
    }
    const size = sizeFor(own);
    const inChannels = channels === 4 ? picture.ensureAlpha() : picture.flatten({ background: "white" });
    const upright = await pixelsOf(inChannels.toColourspace("srgb").timeout({ seconds: MOST_SECONDS }));
    return await resized(upright, size, "lanczos3");
  } catch (error) {
    if (error instanceof WarpfuseError) throw error;
    const subject = typeof source === "string" ? `the ${name} ${show(source)}` : `the ${name}`;
    throw formatError(`${subject} cannot be read: ${whyUnreadable(bytes, error as Error)}`);
  }
}

/** RGB, on white where the picture is transparent. */
export function onWhite({ width, height, channels = 3, pixels }: Pixels): Promise<Pixels> {
  return pixelsOf(sharp(pixels, { raw: { width, height, channels } }).flatten({ background: "white" }));
}
