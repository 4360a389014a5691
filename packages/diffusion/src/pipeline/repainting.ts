// Image-to-image and inpainting: the steps start part of the way down, from a picture with noise on it.
import { scope, WarpfuseError } from "@warpfuse/core";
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

/** The request's mask, stretched to the result's size. */
export async function readMask(request: ImageRequest, size: Size): Promise<Mask | undefined> {
  const { mask, repaint = "white", maxImagePixels } = request;
  if (mask === undefined) return undefined;
  const { pixels } = await readPicture(mask, () => size, { name: "mask", channels: 4, maxPixels: maxImagePixels });
  function isRepainted(at: number): boolean {
    const alpha = pixels[at + 3];
    if (repaint === "transparent") return alpha < HALF;
    return (GREY[0] * pixels[at] + GREY[1] * pixels[at + 1] + GREY[2] * pixels[at + 2]) * (alpha / 255) >= HALF;
  }
  for (let at = 0; at < pixels.length; at += 4)
    if (isRepainted(at)) return (x, y) => isRepainted(4 * (y * size.width + x));
  throw new WarpfuseError("ERR_ARGUMENT", `nothing in the mask is ${repaint}, so nothing would be repainted`);
}

/** At least one step runs. */
export const firstStep = (steps: number, strength: number): number =>
  Math.min(Math.floor(steps - steps * strength), steps - 1);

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
