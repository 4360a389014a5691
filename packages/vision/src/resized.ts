import type { Sharp } from "sharp";
import type { Pixels, Size } from "./Pixels.ts";

/** sharp is a large native library, which a program that sees no picture should not load. */
export const loadSharp = async () => (await import("sharp")).default;

export async function pixelsOf(picture: Sharp): Promise<Pixels> {
  const { data, info } = await picture.raw().toBuffer({ resolveWithObject: true });
  const { width, height, channels } = info;
  return { width, height, pixels: data, channels: channels as Pixels["channels"] };
}

/** As Pillow resizes. sharp's own enlargement would move the picture by half a pixel, which a vision tower notices. */
export async function resized(picture: Pixels, { width, height }: Size, kernel: "cubic" | "lanczos3"): Promise<Pixels> {
  if (picture.width === width && picture.height === height) return picture;
  const sharp = await loadSharp();
  const opened = ({ pixels, width, height, channels = 3 }: Pixels): Sharp =>
    sharp(pixels, { raw: { width, height, channels } }).toColourspace(channels === 1 ? "b-w" : "srgb");
  // A side of one pixel has nothing to move, and its margins below would grow to four times the result.
  const leastOf = (own: number, wanted: number): number => (own === 1 ? wanted : Math.min(own, wanted));
  const least = { width: leastOf(picture.width, width), height: leastOf(picture.height, height) };
  const reduced = opened(picture).resize({ ...least, fit: "fill", kernel });
  if (least.width === width && least.height === height) return pixelsOf(reduced);
  const margin = 2;
  const framed = await pixelsOf(
    reduced.extend({ top: margin, bottom: margin, left: margin, right: margin, extendWith: "copy" }),
  );
  const centres = { idx: 0.5 - margin, idy: 0.5 - margin, odx: -0.5, ody: -0.5, interpolator: "bicubic" } as const;
  const enlarged = await pixelsOf(opened(framed).affine([width / least.width, 0, 0, height / least.height], centres));
  return pixelsOf(opened(enlarged).extract({ left: 0, top: 0, width, height }));
}
