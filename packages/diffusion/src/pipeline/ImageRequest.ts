import { type FloatDType, type Tensor, WarpfuseError } from "@warpfuse/core";
import {
  expectCallback,
  expectDims,
  expectInteger,
  expectKeys,
  expectSignal,
  expectTensor,
  listed,
  oneOf,
  roundEven,
  STORED_FLOATS,
  unexpected,
} from "@warpfuse/core/kit";
import type { LoraChoice } from "../lora/readLora.ts";
import type { Grid } from "./Grid.ts";
import { MOST_READ_PIXELS, type Pixels, readPicture, type Size } from "./pictures.ts";

type Floats = Tensor<FloatDType | "float64">;

/** Tensors may be on any device. */
export interface ImageRequest {
  readonly prompt?: string;
  /** For LongCat and Qwen-Image with a guidance above 1. Default: the empty text. */
  readonly negativePrompt?: string;
  /** What a prompt is cut or padded to, up to 512. Default: 512, and 256 for FLUX.1-schnell. Qwen-Image cuts at 4096. */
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
  /** In pixels, multiples of 16, or of 32 for Qwen-Image. Default: 1024; with an image, about as many pixels in its proportions. */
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

const TENSORS = ["promptEmbeds", "pooledEmbeds", "negativeEmbeds", "noise"] as const;
const TOKEN_PIXELS = 16;
const SIDE = 1024;
const MOST_PIXELS = 4096;
export const MOST_STEPS = 1000;
const MOST_TEXT_TOKENS = 512;
const MOST_CHARACTERS = 20_000;
/** As in diffusers, with a mask too. */
const STRENGTH = 0.6;

/** Of the largest picture. */
export const MOST_TOKENS = (MOST_PIXELS / TOKEN_PIXELS) ** 2;

const refusal = (message: string): WarpfuseError => new WarpfuseError("ERR_ARGUMENT", message);

function tokensAcross(name: string, pixels: number, step = TOKEN_PIXELS): number {
  if (expectInteger(name, pixels, step, MOST_PIXELS) % step === 0) return pixels / TOKEN_PIXELS;
  const below = pixels - (pixels % step);
  throw unexpected(name, `a multiple of ${step}, such as ${below} or ${below + step}`, pixels);
}

/** What a request leaves to the model. */
export interface Defaults {
  readonly steps: number;
  readonly guidance: number;
  readonly maxTextTokens: number;
}

/** What a model takes in a request. */
export interface RequestRules {
  /** The model's, for messages. */
  readonly name: string;
  readonly defaults: Defaults;
  /** An embedded guidance is an input of the transformer. A classifier-free one, above 1, runs a negative prompt too. */
  readonly guidance: "none" | "embedded" | "classifier-free";
  /** Whether each token's guided velocity is shrunk to at most the norm of its unguided one. */
  readonly boundsGuidance?: boolean;
  /** Whether the transformer reads an `image`'s tokens beside the noisy ones. */
  readonly edits: boolean;
  /** An edit model with this takes up to as many images, or none, each in its own proportions. Others need one. */
  readonly mostImages?: number;
  /** Of its pictures. Default: 3. */
  readonly channels?: 3 | 4;
  /** What a picture's sides are multiples of. Default: 16. */
  readonly sideStep?: number;
  /** Whether its noise levels are listed, so that it takes no other `steps`. */
  readonly hasFixedSteps?: boolean;
  /** The last axes of `promptEmbeds`, `pooledEmbeds` and `noise`. */
  readonly textWidth: number;
  readonly pooledWidth?: number | undefined;
  readonly latentWidth: number;
}

export interface Settings extends Defaults {
  /** Whether a negative prompt runs. */
  readonly isGuided: boolean;
  /** Present where the steps start from an image. */
  readonly strength: number | undefined;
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
  const negative =
    negativePrompt ?? (isGuided && prompt !== undefined && negativeEmbeds === undefined ? "" : undefined);
  if (request.maxTextTokens !== undefined && (prompt ?? negative) === undefined)
    throw refusal("maxTextTokens needs a prompt");
  return {
    ...(prompt !== undefined && { promptEmbeds: prompt }),
    ...(negative !== undefined && { negativeEmbeds: negative }),
  };
}

/** Gives whether a negative prompt runs. */
function checkGuidance(guidance: number, { negativePrompt }: ImageRequest, rules: RequestRules): boolean {
  const isClassifierFree = rules.guidance === "classifier-free";
  if (!(Number.isFinite(guidance) && guidance >= 0)) throw unexpected("guidance", "a number of at least 0", guidance);
  if (guidance > 0 && rules.guidance === "none") throw refusal(`${rules.name} takes no guidance`);
  if (guidance < 1 && isClassifierFree) throw unexpected(`for ${rules.name}, guidance`, "at least 1", guidance);
  const isGuided = isClassifierFree && guidance > 1;
  if (negativePrompt === undefined || isGuided) return isGuided;
  throw refusal(isClassifierFree ? "negativePrompt needs a guidance above 1" : `${rules.name} takes no negativePrompt`);
}

const imagesOf = ({ image }: ImageRequest): (string | Uint8Array)[] => (image === undefined ? [] : [image].flat());

function checkImages(request: ImageRequest, { name, edits, mostImages }: RequestRules): void {
  const { length } = imagesOf(request);
  if (length === 0 && edits && !mostImages) throw refusal(`${name} edits, so it needs an image`);
  if (length > (mostImages ?? 1))
    throw refusal(`${name} takes ${mostImages ? `at most ${mostImages} images` : "one image"}, but got ${length}`);
  if (length > 0 && mostImages && (request.promptEmbeds ?? request.negativeEmbeds))
    throw refusal(`${name} encodes a prompt together with its images, so give texts in place of embeddings`);
}

/** Gives the strength, where the steps start from an image. */
function checkRepainting(request: ImageRequest, rules: RequestRules): number | undefined {
  const { strength = STRENGTH, mask, repaint, maxImagePixels } = request;
  const hasImage = imagesOf(request).length > 0;
  for (const name of ["strength", "mask"] as const) {
    if (request[name] === undefined) continue;
    if (rules.edits) throw refusal(`${rules.name} edits as its prompt says, and takes no ${name}`);
    if (!hasImage) throw refusal(`${name} needs an image`);
  }
  if (typeof strength !== "number" || !(strength > 0 && strength <= 1))
    throw unexpected("strength", "a number above 0, and at most 1", strength);
  if (oneOf(undefined, "white", "transparent")(repaint, "repaint") && mask === undefined)
    throw refusal("repaint needs a mask");
  if (maxImagePixels !== undefined) expectInteger("maxImagePixels", maxImagePixels, 1, MOST_READ_PIXELS);
  return hasImage && !rules.edits ? strength : undefined;
}

const OTHER_KEYS = [
  "prompt",
  "negativePrompt",
  "maxTextTokens",
  "image",
  "strength",
  "mask",
  "repaint",
  "maxImagePixels",
  "loras",
  "width",
  "height",
  "steps",
  "guidance",
  "seed",
  "onStep",
  "signal",
];

export function checkRequest(request: ImageRequest, rules: RequestRules): Settings {
  expectKeys("request", request as unknown, [...TENSORS, ...OTHER_KEYS]);
  const { defaults } = rules;
  const { steps = defaults.steps, guidance = defaults.guidance, maxTextTokens = defaults.maxTextTokens } = request;
  const { seed, noise, onStep, signal } = request;
  checkImages(request, rules);
  const strength = checkRepainting(request, rules);
  if (rules.hasFixedSteps && steps !== defaults.steps)
    throw unexpected("steps", `${defaults.steps}, the number of sample_sigmas in model_index.json`, steps);
  for (const name of ["width", "height"] as const)
    if (request[name] !== undefined) tokensAcross(name, request[name], rules.sideStep);
  const isGuided = checkGuidance(guidance, request, rules);
  if (seed !== undefined && noise !== undefined) throw refusal("give either seed or noise");
  if (seed !== undefined) expectInteger("seed", seed, 0, Number.MAX_SAFE_INTEGER);
  expectCallback("onStep", onStep);
  expectSignal(signal);

  const texts = textsOf(request, isGuided);
  const text = [1, "T", rules.textWidth];
  const shapes = {
    promptEmbeds: !("promptEmbeds" in texts) && text,
    pooledEmbeds: !("promptEmbeds" in texts) && rules.pooledWidth && [1, rules.pooledWidth],
    negativeEmbeds: isGuided && !("negativeEmbeds" in texts) && text,
    noise: noise !== undefined && [1, "tokens", rules.latentWidth],
  };
  for (const name of TENSORS) {
    const tensor = request[name];
    const shape = shapes[name];
    if (!shape && tensor !== undefined)
      throw refusal(`${name} has no place in this request to ${rules.name}, with a guidance of ${guidance}`);
    if (!shape) continue;
    expectTensor(name, tensor);
    expectDims(name, tensor, shape);
    if (STORED_FLOATS.includes(tensor.dtype)) continue;
    throw new WarpfuseError("ERR_DTYPE", `${name} must be ${listed(STORED_FLOATS)}, but is ${tensor.dtype}`);
  }
  return {
    steps: expectInteger("steps", steps, 1, MOST_STEPS),
    guidance,
    maxTextTokens: expectInteger("maxTextTokens", maxTextTokens, 1, Math.max(MOST_TEXT_TOKENS, defaults.maxTextTokens)),
    isGuided,
    strength,
    texts,
  };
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

/** A sole image comes at the result's size. Each of a list has the result's area, and the last gives its proportions. */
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
