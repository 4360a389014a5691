import { extname } from "node:path";
import { WarpfuseError } from "@warpfuse/core";
import { formatError, limitArguments, listed, show, unexpected, writeAtomically } from "@warpfuse/core/kit";
import sharp from "sharp";

export interface Size {
  readonly width: number;
  readonly height: number;
}

const FORMATS = { ".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".webp": "webp" } as const;

/** What a pipeline made. */
export class Picture implements Size {
  readonly width: number;
  readonly height: number;
  /** RGB, row by row. */
  readonly pixels: Uint8Array;
  /** The last packed latents. */
  readonly latents: Float32Array;

  /** @internal */
  constructor({ width, height }: Size, values: ArrayLike<number>, latents: Float32Array) {
    const bytes = new Uint8ClampedArray(values.length);
    for (let i = 0; i < bytes.length; i++) bytes[i] = 127.5 * (values[i] + 1);
    this.width = width;
    this.height = height;
    this.pixels = new Uint8Array(bytes.buffer);
    this.latents = latents;
  }

  /** As PNG, JPEG or WebP, by the path's ending. If it fails, a file that was there stays. */
  async save(path: string): Promise<void> {
    const format = typeof path === "string" && FORMATS[extname(path).toLowerCase() as keyof typeof FORMATS];
    if (!format) throw unexpected("save: path", `one that ends in ${listed(Object.keys(FORMATS))}`, path);
    const bytes = await sharp(this.pixels, { raw: { width: this.width, height: this.height, channels: 3 } })
      .toFormat(format)
      .toBuffer();
    await writeAtomically(path, (file) => file.writeFile(bytes));
  }
}

limitArguments(Picture, { save: 1 });

/** A picture's RGB bytes at the size that `sizeFor` gives for its own: upright, and on white where it is transparent. */
export async function readPicture(
  source: string | Uint8Array,
  sizeFor: (own: Size) => Size,
): Promise<Size & { pixels: Uint8Array }> {
  if (typeof source !== "string" && !(source instanceof Uint8Array))
    throw unexpected("image", "a path or bytes", source);
  try {
    const picture = sharp(source, { autoOrient: true });
    const size = sizeFor((await picture.metadata()).autoOrient);
    const resized = picture
      .flatten({ background: "white" })
      .resize({ ...size, fit: "fill" })
      .toColourspace("srgb");
    return { ...size, pixels: await resized.raw().toBuffer() };
  } catch (error) {
    if (error instanceof WarpfuseError) throw error;
    throw formatError(
      `the image${typeof source === "string" ? ` ${show(source)}` : ""} cannot be read: ${(error as Error).message}`,
    );
  }
}
