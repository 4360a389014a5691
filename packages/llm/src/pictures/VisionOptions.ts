import { isRecord, parseWith, unexpected } from "@warpfuse/core/kit";
import { z } from "zod";

/** What a model takes. A request past one of the first three is refused. */
export interface PictureLimits {
  /** The most pictures in a request's messages. Default: 100. */
  readonly maxPictures: number;
  /** The most bytes in a picture's file. Default: 32 MiB. */
  readonly maxBytes: number;
  /** The most pixels in it. Default: 2^26, which is 8192 x 8192. */
  readonly maxPixels: number;
  /**
   * A larger picture is reduced to this many tokens, each of 32 x 32 pixels. Default: the folder's, which for Qwen3.5 is
   * 16,384; at most 4096 on a GPU that the weights nearly fill.
   */
  readonly maxTokens: number;
}

export type VisionOptions = Partial<PictureLimits>;

const upTo = (most: number) => z.int().min(1).max(most);
const OPTIONS = z.strictObject({
  maxPictures: upTo(4096).default(100),
  maxBytes: upTo(2 ** 30).default(2 ** 25),
  maxPixels: upTo(2 ** 28).default(2 ** 26),
  maxTokens: upTo(2 ** 16).optional(),
});

/** The limits but for `maxTokens`, whose default depends on the model and the device. */
export type FileLimits = Omit<PictureLimits, "maxTokens">;

export function readVisionOptions(vision: unknown = true): FileLimits & { readonly maxTokens?: number | undefined } {
  if (typeof vision !== "boolean" && !isRecord(vision))
    throw unexpected("vision", "true, false or an object of limits", vision);
  return parseWith(OPTIONS, isRecord(vision) ? vision : {}, "options.vision");
}
