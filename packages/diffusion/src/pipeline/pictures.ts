import { readFile } from "node:fs/promises";
import { extname } from "node:path";
import { WarpfuseError } from "@warpfuse/core";
import { expectMethodArguments, formatError, listed, show, unexpected, writeAtomically } from "@warpfuse/core/kit";
import { type Pixels, resized, type Size, whyUnreadable } from "@warpfuse/vision";
import sharp, { type Sharp } from "sharp";

export { type Pixels, resized, type Size };

const FORMATS = { ".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".webp": "webp" } as const;

/** Refuses a path whose ending names no format that a picture can be saved in. */
export function formatOf(path: string): "png" | "jpeg" | "webp" {
  const format = typeof path === "string" && FORMATS[extname(path).toLowerCase() as keyof typeof FORMATS];
  if (format) return format;
  throw unexpected("save: path", `one that ends in ${listed(Object.keys(FORMATS))}`, path);
}

const opened = ({ width, height, channels = 3, pixels }: Pixels): Sharp =>
  sharp(pixels, { raw: { width, height, channels } });

async function pixelsOf(picture: Sharp): Promise<Pixels> {
  const { data, info } = await picture.raw().toBuffer({ resolveWithObject: true });
  return { width: info.width, height: info.height, channels: info.channels as Pixels["channels"], pixels: data };
}

/** What a pipeline made. */
export class Picture implements Size {
  readonly width: number;
  readonly height: number;
  /** 3 for RGB, and 4 for Qwen-Image's RGBA. */
  readonly channels: 3 | 4;
  /** Row by row. */
  readonly pixels: Uint8Array;
  /** The last packed latents. */
  readonly latents: Float32Array;
  /** What its noise came from, unless the request gave that. */
  readonly seed: number | undefined;
  readonly #stepMilliseconds: number | undefined;

  /** @internal */
  constructor(
    { width, height, channels, pixels }: Pixels,
    latents: Float32Array,
    seed: number | undefined,
    stepMilliseconds?: number,
  ) {
    this.width = width;
    this.height = height;
    this.channels = channels === 4 ? 4 : 3;
    this.pixels = pixels;
    this.latents = latents;
    this.seed = seed;
    this.#stepMilliseconds = stepMilliseconds;
  }

  /** The device's mean time for the steps after the first, if there were any. */
  get stepMilliseconds(): number | undefined {
    return this.#stepMilliseconds;
  }

  /** As PNG, JPEG or WebP, by the path's ending. If it fails, a file that was there stays. */
  async save(path: string): Promise<void> {
    expectMethodArguments("save", arguments, 1);
    const format = formatOf(path);
    // PNG's usual level takes as long as a step, for a file that is an eighth smaller.
    const bytes = await opened(this)
      .flatten(format === "jpeg" && { background: "white" })
      .toFormat(format, format === "png" ? { compressionLevel: 1 } : {})
      .toBuffer();
    await writeAtomically(path, (file) => file.writeFile(bytes));
  }
}

/** A picture's bytes at the size that `sizeFor` gives for its own: upright, and in RGB on white where it is transparent. */
export async function readPicture(
  source: string | Uint8Array,
  sizeFor: (own: Size) => Size,
  channels: 3 | 4 = 3,
): Promise<Pixels> {
  if (typeof source !== "string" && !(source instanceof Uint8Array))
    throw unexpected("image", "a path or bytes", source);
  let bytes: Uint8Array | undefined;
  try {
    bytes = typeof source === "string" ? await readFile(source) : source;
    // Phones write JPEGs that draw harmless warnings. Errors and missing pixels are still refused.
    const picture = sharp(bytes, { autoOrient: true, failOn: "error" });
    const size = sizeFor((await picture.metadata()).autoOrient);
    const inChannels = channels === 4 ? picture.ensureAlpha() : picture.flatten({ background: "white" });
    const upright = await pixelsOf(inChannels.toColourspace("srgb"));
    return await resized(upright, size, "lanczos3");
  } catch (error) {
    if (error instanceof WarpfuseError) throw error;
    const name = typeof source === "string" ? `the image ${show(source)}` : "the image";
    throw formatError(`${name} cannot be read: ${whyUnreadable(bytes, error as Error)}`);
  }
}
