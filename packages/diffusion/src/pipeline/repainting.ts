// Image-to-image and inpainting: the steps start part of the way down, from a picture with noise on it.
import { scope, WarpfuseError } from "@warpfuse/core";
import { warn } from "@warpfuse/core/kit";
import { eulerStep, scaledAdd } from "@warpfuse/ops";
import type { Latents } from "../models/networks.ts";
import type { ImageRequest } from "./ImageRequest.ts";
import { readPicture, type Size } from "./pictures.ts";

/** The picture that the steps start from. Its tensors are `[1, tokens, latentWidth]`. */
export interface Start {
  readonly latents: Latents;
  readonly strength: number;
  /** With a mask: 1 for the values that stay the picture's, and 0 for those that are repainted. */
  readonly kept?: Latents | undefined;
}

/** Whether a pixel of the result is repainted. */
export type Mask = (x: number, y: number) => boolean;

/** The weights of red, green and blue in grey, as Pillow has them. */
const GREY = [0.299, 0.587, 0.114];
const HALF = 127.5;

/** A mask acts by the first pixel of each square that the VAE makes one latent pixel. */
const SQUARE = 8;

/** Allows for sides that were rounded. */
const MOST_STRETCH = 1.1;

/** Other proportions mean another picture's mask, or one that was drawn without the image's EXIF orientation. */
function expectProportions(mask: Size, result: Size, image: Size): void {
  const stretchTo = ({ width, height }: Size): number => (width / height) * (mask.height / mask.width);
  if ([result, image].map(stretchTo).some((it) => Math.max(it, 1 / it) <= MOST_STRETCH)) return;
  const sizes = `the mask has ${mask.width} x ${mask.height} pixels, and the upright image ${image.width} x ${image.height}`;
  throw new WarpfuseError("ERR_ARGUMENT", `${sizes}; give them the same proportions`);
}

/** The request's mask, at the result's size. `image` is the size of the image's file. */
export async function readMask(request: ImageRequest, size: Size, image = size): Promise<Mask | undefined> {
  const { mask, repaint = "white", maxImagePixels } = request;
  if (mask === undefined) return undefined;
  function sizeFor(own: Size): Size {
    expectProportions(own, size, image);
    return size;
  }
  const { pixels } = await readPicture(mask, sizeFor, { name: "mask", channels: 4, maxPixels: maxImagePixels });
  function isRepainted(x: number, y: number): boolean {
    const at = 4 * (y * size.width + x);
    const alpha = pixels[at + 3];
    if (repaint === "transparent") return alpha < HALF;
    return (GREY[0] * pixels[at] + GREY[1] * pixels[at + 1] + GREY[2] * pixels[at + 2]) * (alpha / 255) >= HALF;
  }
  for (let y = 0; y < size.height; y += SQUARE)
    for (let x = 0; x < size.width; x += SQUARE) if (isRepainted(x, y)) return isRepainted;
  const problem = `nothing in the mask is ${repaint} over ${SQUARE} x ${SQUARE} pixels of the result`;
  throw new WarpfuseError("ERR_ARGUMENT", `${problem}, so nothing would be repainted`);
}

/** At least one step runs. */
export const firstStep = (steps: number, strength: number): number =>
  Math.min(Math.floor(steps - steps * strength), steps - 1);

/** The first step is all noise, and few steps round a high strength up to it. */
export function warnIfImageIsLost(steps: number, strength: number): void {
  if (strength === 1 || firstStep(steps, strength) > 0) return;
  warn(
    `A strength of ${strength} runs all ${steps} steps, which leaves nothing of the image. Lower it, or take more steps.`,
  );
}

const minus = (x: Latents, y: Latents): Latents => eulerStep({ x, velocity: y }, { size: -1 });

/** `sigma * noise + (1 - sigma) * latents`, in the shape of `noise`. */
export function noised({ latents }: Start, noise: Latents, sigma: number): Latents {
  return scope(() => {
    const clean = latents.reshape(noise.shape);
    return sigma === 1 ? noise.clone() : eulerStep({ x: clean, velocity: minus(noise, clean) }, { size: sigma });
  });
}

/** Sets what a mask leaves of `x` to the picture at this level of noise. */
export function restoreKept(x: Latents, start: Start, noise: Latents, sigma: number): void {
  const { kept } = start;
  if (!kept) return;
  scope(() => {
    const [all, y, scale] = [x, minus(noised(start, noise, sigma), x), kept].map((it) => it.reshape([-1]));
    scaledAdd({ x: all, y, scale }, { out: all });
  });
}
