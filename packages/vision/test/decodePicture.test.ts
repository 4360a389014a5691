import sharp from "sharp";
import { expect, test } from "vitest";
import { damagedFiles } from "../../core/test/mutations.ts";
import { decodePicture, inspectPicture, resized } from "../dist/index.js";

const raw = (bytes, width, channels) =>
  sharp(Buffer.from(bytes), { raw: { width, height: bytes.length / width / channels, channels } });

test("a picture is turned upright by its EXIF orientation, in its header too", async () => {
  const file = await raw([10, 20, 30, 40, 50, 60], 3, 1).withMetadata({ orientation: 6 }).png().toBuffer();
  expect(await inspectPicture(file, { maxPixels: 6 })).toEqual({ width: 2, height: 3 });
  const { width, pixels } = await decodePicture(file);
  expect([width, ...pixels.filter((_, i) => i % 3 === 0)]).toEqual([2, 40, 10, 50, 20, 60, 30]);
});

test.each([
  ["transparent", () => raw([9, 9, 9, 0, 200, 100, 0, 255], 2, 4).png(), [255, 255, 255, 200, 100, 0]],
  ["grey with alpha", () => raw([9, 0, 70, 255], 2, 2).toColourspace("b-w").png(), [255, 255, 255, 70, 70, 70]],
  ["16-bit", () => raw([200, 100, 0], 1, 3).toColourspace("rgb16").png(), [200, 100, 0]],
  ["GIF", () => raw([200, 100, 0], 1, 3).gif(), [200, 100, 0]],
  ["WebP", () => raw([200, 100, 0], 1, 3).webp({ lossless: true }), [200, 100, 0]],
  ["TIFF", () => raw([200, 100, 0], 1, 3).tiff({ compression: "lzw" }), [200, 100, 0]],
  ["AVIF", () => raw([200, 100, 0], 1, 3).avif({ lossless: true, effort: 0 }), [200, 100, 0]],
  ["JPEG", () => raw([90, 90, 90], 1, 3).jpeg({ quality: 100 }), [90, 90, 90]],
])("a %s picture gives RGB on white", async (_, make, want) => {
  const { pixels } = await decodePicture(await make().toBuffer());
  expect([...pixels].map((it, i) => (Math.abs(it - want[i]) <= 1 ? want[i] : it))).toEqual(want);
});

test("one pixel is enlarged to the largest picture", async () => {
  const dot = { width: 1, height: 1, channels: 1, pixels: Uint8Array.of(90) };
  const { pixels } = await resized(dot, { width: 4096, height: 4096 }, "lanczos3");
  expect(Buffer.alloc(4096 ** 2, 90).equals(pixels)).toBe(true);
});

test.each(["png", "jpeg", "webp", "gif", "tiff", "avif"])(
  "a damaged %s file is refused, or gives RGB at the size in its header",
  async (format) => {
    const ramp = Array.from({ length: 8 * 6 * 4 }, (_, i) => i);
    const file = await raw(ramp, 8, 4).toFormat(format).toBuffer();
    const outcomes = new Set();
    for (const bytes of damagedFiles(file, 40)) {
      try {
        const size = await inspectPicture(bytes, { maxPixels: 2 ** 16 });
        const { pixels, ...decoded } = await decodePicture(bytes);
        expect(decoded).toMatchObject(size);
        expect(pixels.length).toBe(3 * size.width * size.height);
        outcomes.add("read");
      } catch (error) {
        expect(error).toMatchObject({
          name: "WarpfuseError",
          message: expect.stringMatching(/^the picture .{9,400}$/s),
        });
        outcomes.add("refused");
      }
    }
    expect(outcomes.size).toBe(2);
  },
);
