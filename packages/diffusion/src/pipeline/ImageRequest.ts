import { type FloatDType, type Tensor, WarpfuseError } from "@warpfuse/core";
import {
  expectDims,
  expectInteger,
  expectKeys,
  expectTensor,
  listed,
  STORED_FLOATS,
  unexpected,
} from "@warpfuse/core/kit";
import { CHANNELS, type TransformerConfig } from "../models/transformerConfig.ts";
import type { Size } from "./pictures.ts";
import type { Grid, Kind } from "./positions.ts";

type Floats = Tensor<FloatDType | "float64">;

/** Tensors may be on any device. */
export interface ImageRequest {
  /** `[1, T, width]` */
  readonly promptEmbeds: Floats;
  /** `[1, width]`, for Flux. */
  readonly pooledEmbeds?: Floats;
  /** `[1, T, width]`, for LongCat with a guidance above 1. */
  readonly negativeEmbeds?: Floats;
  /** The picture to edit: a path, or a file's bytes. */
  readonly image?: string | Uint8Array;
  /** In pixels, multiples of 16. Default: 1024; for an edit, about as many pixels in the image's proportions. */
  readonly width?: number;
  readonly height?: number;
  /** Default: 28 for FLUX.1-dev, 4 for schnell, and 50 for LongCat. */
  readonly steps?: number;
  /** Default: 3.5 for FLUX.1-dev, and 4.5 for LongCat. Schnell has none. */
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
const [TOKEN_PIXELS, MOST_PIXELS, MOST_STEPS] = [16, 4096, 1000];

const refusal = (message: string): WarpfuseError => new WarpfuseError("ERR_ARGUMENT", message);

function tokensAcross(name: string, pixels: number): number {
  if (expectInteger(name, pixels, TOKEN_PIXELS, MOST_PIXELS) % TOKEN_PIXELS === 0) return pixels / TOKEN_PIXELS;
  throw unexpected(name, `a multiple of ${TOKEN_PIXELS}`, pixels);
}

/** Checks a request, and gives what it left to the defaults. */
export function checkRequest(
  request: ImageRequest,
  kind: Kind,
  config: TransformerConfig,
): { steps: number; guidance: number } {
  expectKeys("request", request as unknown, [
    ...TENSORS,
    "image",
    "width",
    "height",
    "steps",
    "guidance",
    "seed",
    "onStep",
    "signal",
  ]);
  const [usualSteps, usualGuidance] = kind !== "flux" ? [50, 4.5] : config.embedsGuidance ? [28, 3.5] : [4, 0];
  const { steps = usualSteps, guidance = usualGuidance, seed, noise, onStep, signal } = request;
  if ((request.image !== undefined) !== (kind === "longcat-edit")) {
    throw refusal(kind === "longcat-edit" ? "this model edits, so it needs an image" : "this model takes no image");
  }
  for (const name of ["width", "height"] as const) if (request[name] !== undefined) tokensAcross(name, request[name]);
  if (!(Number.isFinite(guidance) && guidance >= 0)) throw unexpected("guidance", "a number of at least 0", guidance);
  if (guidance > 0 && usualGuidance === 0) throw refusal("this model takes no guidance");
  if (seed !== undefined && noise !== undefined) throw refusal("give either seed or noise");
  if (onStep !== undefined && typeof onStep !== "function") throw unexpected("onStep", "a function", onStep);
  if (signal !== undefined && !(signal instanceof AbortSignal)) throw unexpected("signal", "an AbortSignal", signal);

  const text = [1, "T", config.textWidth];
  const shapes = {
    promptEmbeds: text,
    pooledEmbeds: config.pooledWidth && [1, config.pooledWidth],
    negativeEmbeds: kind !== "flux" && guidance > 1 && text,
    noise: noise !== undefined && [1, "tokens", CHANNELS],
  };
  for (const name of TENSORS) {
    const [tensor, shape] = [request[name], shapes[name]];
    if (!shape && tensor !== undefined) throw refusal(`${name} has no place in ${kind} with a guidance of ${guidance}`);
    if (!shape) continue;
    expectTensor(name, tensor);
    expectDims(name, tensor, shape);
    if (STORED_FLOATS.includes(tensor.dtype)) continue;
    throw new WarpfuseError("ERR_DTYPE", `${name} must be ${listed(STORED_FLOATS)}, but is ${tensor.dtype}`);
  }
  return { steps: expectInteger("steps", steps, 1, MOST_STEPS), guidance };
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

export function gridOf({ width, height }: Size, { noise }: ImageRequest): Grid {
  const grid = { rows: tokensAcross("height", height), columns: tokensAcross("width", width) };
  expectDims("noise", noise, [1, grid.rows * grid.columns, CHANNELS]);
  return grid;
}
