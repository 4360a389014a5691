import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expectFailure, temporaryFolder } from "@warpfuse/testing";
import sharp from "sharp";
import { expect, test, vi } from "vitest";
import { Picture } from "../dist/pipeline/Picture.js";
import { readPicture } from "../dist/pipeline/pictures.js";

/** A bright square in the middle of a dark picture. */
function centredSquare(width, height) {
  const isNear = (at, size) => Math.abs(at + 0.5 - size / 2) < 16;
  const bytes = Buffer.alloc(3 * width * height, 50);
  for (let y = 0; y < height; y++)
    for (let x = 0; isNear(y, height) && x < width; x++)
      if (isNear(x, width)) bytes.fill(200, 3 * (y * width + x), 3 * (y * width + x + 1));
  return sharp(bytes, { raw: { width, height, channels: 3 } });
}

/** How far the centre of what is bright lies from the picture's, across and down. */
function offsetsOf({ width, height, pixels }) {
  const moments = [0, 0];
  let mass = 0;
  for (let i = 0; i < width * height; i++) {
    const value = pixels[3 * i] - pixels[0];
    mass += value;
    moments[0] += value * ((i % width) + 0.5 - width / 2);
    moments[1] += value * (Math.floor(i / width) + 0.5 - height / 2);
  }
  return moments.map((it) => Math.abs(it / mass));
}

test.each([
  [64, 64, 256, 256, "png"],
  [100, 75, 272, 208, "png"],
  [200, 100, 128, 144, "png"],
  [403, 301, 272, 208, "png"],
  [1003, 757, 240, 176, "png"],
  [1003, 757, 240, 176, "jpeg"],
])("%i x %i stays centred at %i x %i, from %s", async (ownWidth, ownHeight, width, height, format) => {
  const file = await centredSquare(ownWidth, ownHeight)
    .toFormat(format, format === "jpeg" ? { quality: 100 } : {})
    .toBuffer();
  const picture = await readPicture(file, () => ({ width, height }));
  expect(picture).toMatchObject({ width, height });
  expect(Math.max(...offsetsOf(picture))).toBeLessThan(0.1);
});

const read = (file) => readPicture(file, (own) => own);

test("a JPEG with a harmless flaw gives the same pixels, and one that is cut short is refused", async () => {
  const good = await centredSquare(256, 256).jpeg().toBuffer();
  const scan = good.indexOf(Buffer.of(0xff, 0xda));
  const oddScanParameters = Buffer.from(good).fill(0, ...[0, 1].map((it) => scan + good.readUInt16BE(scan + 2) + it));
  const padded = Buffer.concat([good.subarray(0, scan), Buffer.alloc(3), good.subarray(scan)]);
  const paddedAtEnd = Buffer.concat([good.subarray(0, -2), Buffer.alloc(40), good.subarray(-2)]);
  const withVideo = Buffer.concat([good, Buffer.from("\0\0\0\x18ftypmp42")]);
  const want = await read(good);
  for (const file of [oddScanParameters, padded, paddedAtEnd, withVideo])
    expect(want.pixels.equals((await read(file)).pixels)).toBe(true);
  await expectFailure(read(good.subarray(0, (scan + good.length) / 2)), "ERR_FORMAT", "premature end");
});

test.each(["png", "webp", "gif"])("a %s that is cut short is refused", async (format) => {
  const whole = await centredSquare(256, 256).toFormat(format).toBuffer();
  await expectFailure(read(whole.subarray(0, 0.7 * whole.length)), "ERR_FORMAT", "cannot be read");
});

test.each([
  ["\0\0\0\x18ftypheic\0\0\0\0mif1heic", "a HEIC file"],
  ["BM6\0\0\0", "a BMP file"],
  ["\0\0\0\x0cJXL \r\n", "a JPEG XL file"],
  ["<!doctype html>", "in no known format"],
])("a file that begins %j is named, with the formats that would do", async (start, found) => {
  const path = join(temporaryFolder(), "photo.jpg");
  writeFileSync(path, start.padEnd(100, "\0"));
  await expectFailure(read(path), "ERR_FORMAT", `it is ${found}; convert it to JPEG, PNG, WebP`);
});

test("a picture is not saved over a read-only file", async () => {
  const path = join(temporaryFolder(), "kept.png");
  writeFileSync(path, "old", { mode: 0o444 });
  const picture = new Picture({ width: 1, height: 1, pixels: new Uint8Array(3) }, new Float32Array(), {});
  await expectFailure(picture.save(path), "ERR_FILE", "is read-only");
  expect(readFileSync(path, "utf8")).toBe("old");
});

const withPrompt = (prompt) =>
  new Picture({ width: 1, height: 1, pixels: new Uint8Array(3) }, new Float32Array(), {
    prompt,
    seed: 1,
    model: "a/b",
  });

async function metadataIn(bytes) {
  const { xmpAsString } = await sharp(bytes).metadata();
  return xmpAsString && JSON.parse(xmpAsString.match(/<rdf:li[^>]*>([^<>&]*)</)[1]);
}

test.each(["png", "jpeg", "webp"])("a %s says how it was made, unless that is turned off", async (format) => {
  const picture = withPrompt('A "cat" </rdf:li> & 火\n\0\ud800\uffff');
  expect(await metadataIn(await picture.encode(format))).toEqual(picture.metadata);
  expect(await metadataIn(await picture.encode(format, { metadata: false }))).toBeUndefined();
});

test("a prompt too long for a JPEG's metadata is cut there, with a warning", async () => {
  using warned = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  const picture = withPrompt("&".repeat(20_000));
  expect((await metadataIn(await picture.encode("png"))).prompt.length).toBe(20_000);
  expect((await metadataIn(await picture.encode("jpeg"))).prompt.length).toBe(4000);
  expect(warned).toHaveBeenCalledOnce();
  await expectFailure(picture.encode("png", { quality: 50 }), "ERR_ARGUMENT", "takes no quality");
  await expectFailure(picture.encode(), "ERR_ARGUMENT", "format must be");
});
