import { extname } from "node:path";
import { WarpfuseError } from "@warpfuse/core";
import {
  attributed,
  expectInteger,
  expectKeys,
  expectMethodArguments,
  listed,
  oneOf,
  unexpected,
  writeAtomically,
} from "@warpfuse/core/kit";
import sharp from "sharp";
import { type PictureMetadata, xmpOf } from "./metadata.ts";
import type { Pixels, Size } from "./pictures.ts";

export type PictureFormat = "png" | "jpeg" | "webp";

export interface EncodeOptions {
  /** Whether the file says how the picture was made, its prompt included. Default: true. */
  readonly metadata?: boolean | undefined;
  /** From 1 to 100, for JPEG and WebP. Default: 80. */
  readonly quality?: number | undefined;
}

const FORMATS = { ".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".webp": "webp" } as const;

/** Refuses a path whose ending names no format that a picture can be saved in. */
export function formatOf(path: string): PictureFormat {
  const format = typeof path === "string" && FORMATS[extname(path).toLowerCase() as keyof typeof FORMATS];
  if (format) return format;
  throw unexpected("save: path", `one that ends in ${listed(Object.keys(FORMATS))}`, path);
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
  readonly #metadata: PictureMetadata;
  readonly #stepMilliseconds: number | undefined;

  /** @internal */
  constructor(
    { width, height, channels, pixels }: Pixels,
    latents: Float32Array,
    metadata: PictureMetadata,
    stepMilliseconds?: number,
  ) {
    this.width = width;
    this.height = height;
    this.channels = channels === 4 ? 4 : 3;
    this.pixels = pixels;
    this.latents = latents;
    this.seed = metadata.seed;
    this.#metadata = metadata;
    this.#stepMilliseconds = stepMilliseconds;
  }

  /** The device's mean time for the steps after the first, if there were any. */
  get stepMilliseconds(): number | undefined {
    return this.#stepMilliseconds;
  }

  /** The request's prompt, seed and settings, and the model's name. */
  get metadata(): PictureMetadata {
    return this.#metadata;
  }

  async #encode(format: PictureFormat, options: EncodeOptions): Promise<Uint8Array> {
    expectKeys("options", options as unknown, ["metadata", "quality"]);
    const hasMetadata = oneOf(true, false)(options.metadata, "metadata");
    const quality = options.quality === undefined ? undefined : expectInteger("quality", options.quality, 1, 100);
    if (quality && format === "png") throw new WarpfuseError("ERR_ARGUMENT", "PNG is lossless, so it takes no quality");
    const { width, height, channels } = this;
    const picture = sharp(this.pixels, { raw: { width, height, channels } });
    if (hasMetadata) picture.withXmp(xmpOf(this.#metadata, format === "jpeg"));
    // PNG's usual level takes as long as a step, for a file that is an eighth smaller.
    return await picture
      .flatten(format === "jpeg" && { background: "white" })
      .toFormat(format, format === "png" ? { compressionLevel: 1 } : { quality })
      .toBuffer();
  }

  /** The bytes of a file. */
  async encode(format: PictureFormat, options: EncodeOptions = {}): Promise<Uint8Array> {
    expectMethodArguments("encode", arguments, 2);
    try {
      return await this.#encode(oneOf<PictureFormat>("png", "jpeg", "webp")(format ?? null, "format"), options);
    } catch (error) {
      throw attributed("encode", error);
    }
  }

  /** As PNG, JPEG or WebP, by the path's ending. If it fails, a file that was there stays. */
  async save(path: string, options: EncodeOptions = {}): Promise<void> {
    expectMethodArguments("save", arguments, 2);
    const bytes = await this.#encode(formatOf(path), options).catch((error) =>
      Promise.reject(attributed("save", error)),
    );
    await writeAtomically(path, (file) => file.writeFile(bytes));
  }
}
