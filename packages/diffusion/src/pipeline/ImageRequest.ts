import { type FloatDType, type Tensor, WarpfuseError } from "@warpfuse/core";
import type { LoraChoice } from "../lora/readLora.ts";

type Floats = Tensor<FloatDType | "float64">;

/** Tensors may be on any device. */
export interface ImageRequest {
  readonly prompt?: string;
  /** For LongCat and Qwen-Image with a guidance above 1. Default: the empty text. */
  readonly negativePrompt?: string;
  /**
   * What a prompt is cut or padded to, up to 512. Default: 512, and 256 for FLUX.1-schnell. Qwen-Image cuts at 4096.
   */
  readonly maxTextTokens?: number;
  /** `[1, T, width]`, in place of `prompt`. */
  readonly promptEmbeds?: Floats;
  /** `[1, width]`, beside `promptEmbeds` for Flux. */
  readonly pooledEmbeds?: Floats;
  /** `[1, T, width]`, in place of `negativePrompt`. */
  readonly negativeEmbeds?: Floats;
  /** The picture to edit, or to start from: a path, or a file's bytes. Qwen-Image also takes a list. */
  readonly image?: string | Uint8Array | readonly (string | Uint8Array)[];
  /** For a model that does not edit: the share of the steps that run on `image`, above 0 and up to 1. Default: 0.6. */
  readonly strength?: number;
  /** For a model that does not edit: where `image` is repainted. A path, or a file's bytes. */
  readonly mask?: string | Uint8Array;
  /** Which of the mask's pixels are repainted. Default: `"white"`. */
  readonly repaint?: "white" | "transparent";
  /** An image or a mask with more pixels is refused before it is decoded. Default, and the most: 2^28. */
  readonly maxImagePixels?: number;
  /** For this request alone. Their updates add up. */
  readonly loras?: readonly LoraChoice[];
  /**
   * In pixels, multiples of 16, or of 32 for Qwen-Image. Default: 1024; with an image, about as many pixels in its
   * proportions.
   */
  readonly width?: number;
  readonly height?: number;
  /** Default: 28 for FLUX.1-dev, 4 for schnell, 50 for LongCat, 8 for its Turbo, and 40 for Qwen-Image. */
  readonly steps?: number;
  /** Default: 3.5 for FLUX.1-dev, 4.5 for LongCat, and 1 for its Turbo and Qwen-Image. Schnell has none. */
  readonly guidance?: number;
  /** Default: a random one. */
  readonly seed?: number;
  /** `[1, tokens, 64]`, in place of a seed. */
  readonly noise?: Floats;
  /** Told when each step is done. */
  readonly onStep?: (progress: { readonly done: number; readonly total: number }) => void;
  readonly signal?: AbortSignal;
}

export const imagesOf = ({ image }: ImageRequest): (string | Uint8Array)[] =>
  image === undefined ? [] : [image].flat();

export const refusal = (message: string): WarpfuseError => new WarpfuseError("ERR_ARGUMENT", message);
