import { type FloatDType, type Tensor, WarpfuseError } from "@warpfuse/core";
import {
  expectCallback,
  expectDims,
  expectInteger,
  expectKeys,
  expectSignal,
  expectTensor,
  listed,
  STORED_FLOATS,
  unexpected,
} from "@warpfuse/core/kit";
import { CHANNELS, type TransformerConfig } from "../models/transformerConfig.ts";
import { type Pixels, readPicture, type Size } from "./pictures.ts";
import type { Grid, Kind } from "./positions.ts";

type Floats = Tensor<FloatDType | "float64">;

/** Tensors may be on any device. */
export interface ImageRequest {
  readonly prompt?: string;
  /** For LongCat with a guidance above 1. Default: the empty text. */
  readonly negativePrompt?: string;
  /** What a prompt is cut or padded to, up to 512. Default: 512, and 256 for FLUX.1-schnell. */
  readonly maxTextTokens?: number;
  /** `[1, T, width]`, in place of `prompt`. */
  readonly promptEmbeds?: Floats;
  /** `[1, width]`, beside `promptEmbeds` for Flux. */
  readonly pooledEmbeds?: Floats;
  /** `[1, T, width]`, in place of `negativePrompt`. */
  readonly negativeEmbeds?: Floats;
  /** The picture to edit: a path, or a file's bytes. */
  readonly image?: string | Uint8Array;
  /** In pixels, multiples of 16. Default: 1024; for an edit, about as many pixels in the image's proportions. */
  readonly width?: number;
  readonly height?: number;
  /** Default: 28 for FLUX.1-dev, 4 for schnell, 50 for LongCat, and 8 for its Turbo. */
  readonly steps?: number;
  /** Default: 3.5 for FLUX.1-dev, 4.5 for LongCat, and 1 for its Turbo. Schnell has none. */
  readonly guidance?: number;
  /** Default: a random one. */
  readonly seed?: number;
  /** `[1, tokens, 64]`, in place of a seed. */
  readonly noise?: Floats;
  /** Told when each step is done. */
  readonly onStep?: (progress: { readonly done: number; readonly total: number }) => void;
  readonly signal?: AbortSignal;
}

const TENSORS = ["promptEmbeds", "pooledEmbeds", "negativeEmbeds", "noise"] as const;
const [TOKEN_PIXELS, MOST_PIXELS, MOST_STEPS, MOST_TEXT_TOKENS, MOST_CHARACTERS] = [16, 4096, 1000, 512, 20_000];

/** Of the largest picture. */
export const MOST_TOKENS = (MOST_PIXELS / TOKEN_PIXELS) ** 2;

const refusal = (message: string): WarpfuseError => new WarpfuseError("ERR_ARGUMENT", message);

function tokensAcross(name: string, pixels: number): number {
  if (expectInteger(name, pixels, TOKEN_PIXELS, MOST_PIXELS) % TOKEN_PIXELS === 0) return pixels / TOKEN_PIXELS;
  throw unexpected(name, `a multiple of ${TOKEN_PIXELS}`, pixels);
}

/** What a request leaves to the model. */
export interface Defaults {
  readonly steps: number;
  readonly guidance: number;
  readonly maxTextTokens: number;
}

/** No config says that LongCat is the distilled Turbo, so that goes by its name. */
export function defaultsOf({ family, embedsGuidance }: TransformerConfig, isTurbo: boolean): Defaults {
  if (family === "longcat") return { steps: isTurbo ? 8 : 50, guidance: isTurbo ? 1 : 4.5, maxTextTokens: 512 };
  return embedsGuidance
    ? { steps: 28, guidance: 3.5, maxTextTokens: 512 }
    : { steps: 4, guidance: 0, maxTextTokens: 256 };
}

export interface Settings extends Defaults {
  /** The texts that are still to be encoded. */
  readonly texts: Readonly<Partial<Record<"promptEmbeds" | "negativeEmbeds", string>>>;
}

function textsOf(request: ImageRequest, isGuided: boolean): Settings["texts"] {
  const { prompt, negativePrompt, promptEmbeds, negativeEmbeds } = request;
  for (const [name, text] of Object.entries({ prompt, negativePrompt })) {
    if (text !== undefined && typeof text !== "string") throw unexpected(name, "a string", text);
    if (text && text.length > MOST_CHARACTERS)
      throw refusal(`${name} has ${text.length} characters; the most is ${MOST_CHARACTERS}`);
  }
  if ((prompt === undefined) === (promptEmbeds === undefined)) throw refusal("give either prompt or promptEmbeds");
  if (negativePrompt !== undefined && negativeEmbeds !== undefined)
    throw refusal("give either negativePrompt or negativeEmbeds");
  if (negativePrompt !== undefined && !isGuided) throw refusal("negativePrompt needs LongCat, and a guidance above 1");
  const negative =
    negativePrompt ?? (isGuided && prompt !== undefined && negativeEmbeds === undefined ? "" : undefined);
  if (request.maxTextTokens !== undefined && (prompt ?? negative) === undefined)
    throw refusal("maxTextTokens needs a prompt");
  return {
    ...(prompt !== undefined && { promptEmbeds: prompt }),
    ...(negative !== undefined && { negativeEmbeds: negative }),
  };
}

export function checkRequest(request: ImageRequest, kind: Kind, config: TransformerConfig, usual: Defaults): Settings {
  const others = "prompt negativePrompt maxTextTokens image width height steps guidance seed onStep signal".split(" ");
  expectKeys("request", request as unknown, [...TENSORS, ...others]);
  const {
    steps = usual.steps,
    guidance = usual.guidance,
    maxTextTokens = usual.maxTextTokens,
    seed,
    noise,
    onStep,
    signal,
  } = request;
  if ((request.image !== undefined) !== (kind === "longcat-edit")) {
    throw refusal(kind === "longcat-edit" ? "this model edits, so it needs an image" : "this model takes no image");
  }
  for (const name of ["width", "height"] as const) if (request[name] !== undefined) tokensAcross(name, request[name]);
  if (!(Number.isFinite(guidance) && guidance >= 0)) throw unexpected("guidance", "a number of at least 0", guidance);
  if (guidance > 0 && usual.guidance === 0) throw refusal("this model takes no guidance");
  if (guidance < 1 && kind !== "flux") throw unexpected("for LongCat, guidance", "at least 1", guidance);
  if (seed !== undefined && noise !== undefined) throw refusal("give either seed or noise");
  if (seed !== undefined) expectInteger("seed", seed, 0, Number.MAX_SAFE_INTEGER);
  expectCallback("onStep", onStep);
  expectSignal(signal);

  const isGuided = kind !== "flux" && guidance > 1;
  const texts = textsOf(request, isGuided);
  const text = [1, "T", config.textWidth];
  const shapes = {
    promptEmbeds: !("promptEmbeds" in texts) && text,
    pooledEmbeds: !("promptEmbeds" in texts) && config.pooledWidth && [1, config.pooledWidth],
    negativeEmbeds: isGuided && !("negativeEmbeds" in texts) && text,
    noise: noise !== undefined && [1, "tokens", CHANNELS],
  };
  for (const name of TENSORS) {
    const [tensor, shape] = [request[name], shapes[name]];
    if (!shape && tensor !== undefined)
      throw refusal(`${name} has no place in this request to ${kind}, with a guidance of ${guidance}`);
    if (!shape) continue;
    expectTensor(name, tensor);
    expectDims(name, tensor, shape);
    if (STORED_FLOATS.includes(tensor.dtype)) continue;
    throw new WarpfuseError("ERR_DTYPE", `${name} must be ${listed(STORED_FLOATS)}, but is ${tensor.dtype}`);
  }
  return {
    steps: expectInteger("steps", steps, 1, MOST_STEPS),
    guidance,
    maxTextTokens: expectInteger("maxTextTokens", maxTextTokens, 1, MOST_TEXT_TOKENS),
    texts,
  };
}

/** A side that the request leaves out follows from the image's proportions. */
export function sizeForEditing({ width, height }: ImageRequest, own: Size): Size {
  const ratio = own.width / own.height;
  const exact = width ?? (height ? height * ratio : 1024 * Math.sqrt(ratio));
  const whole = (pixels: number): number => TOKEN_PIXELS * Math.ceil(pixels / TOKEN_PIXELS - 1e-9);
  const size = { width: whole(exact), height: height ?? whole(exact / ratio) };
  if (Math.max(size.width, size.height) <= MOST_PIXELS) return size;
  throw refusal(`the image's proportions would make it ${size.width} x ${size.height}; give width and height`);
}

/** Any picture to edit, at the result's size. */
export async function readSource(request: ImageRequest): Promise<Pixels | undefined> {
  return request.image === undefined ? undefined : readPicture(request.image, (own) => sizeForEditing(request, own));
}

export function gridOf({ width, height }: Size, { noise }: ImageRequest): Grid {
  const grid = { rows: tokensAcross("height", height), columns: tokensAcross("width", width) };
  expectDims("noise", noise, [1, grid.rows * grid.columns, CHANNELS]);
  return grid;
}
