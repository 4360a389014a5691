import { cpu, describeDevices, expectFailure } from "@warpfuse/testing";
import sharp from "sharp";
import { expect, test, vi } from "vitest";
import { loadPipeline } from "../dist/index.js";
import { readMask } from "../dist/pipeline/repainting.js";
import { asPng, openCase } from "./folders.ts";
import { denoised, errorOf, openResults } from "./loras.ts";

vi.setConfig({ testTimeout: 120_000 });

const filled = (background, width = 64) => sharp({ create: { width, height: 32, channels: 4, background } });

const SQUARE = { width: 100, height: 100 };

describeDevices("a picture to start from", (device) => {
  test.each([
    [undefined, 0.02],
    ["int8", 0.05],
  ])("gives diffusers' latents, with and without a mask, quantize: %s", async (quantize, allowed) => {
    const { folder, request, results } = await openResults("flux-prompt");
    using pipeline = await loadPipeline(folder, { device, quantize });
    const seen = [];
    const onStep = ({ done, total }) => seen.push(`${done}/${total}`);
    const start = { ...request, image: await asPng(results.source), strength: 0.5, steps: 5 };
    const whole = await denoised(pipeline, { ...start, onStep });
    const part = await pipeline.generate({ ...start, mask: await asPng(results.mask) });
    expect(await errorOf(whole, results["image-to-image"])).toBeLessThan(allowed);
    expect(await errorOf(part, results.inpainting)).toBeLessThan(allowed);
    expect(seen).toEqual(["1/3", "2/3", "3/3"]);
  });
});

test("at full strength LongCat makes the picture that it makes without an image", async () => {
  const { folder } = await openCase("longcat-prompt", {}, { hasEncoders: false });
  using pipeline = await loadPipeline(folder, { device: cpu });
  const plain = {
    promptEmbeds: cpu.randn([1, 2, 128], "float32", { seed: 1 }),
    guidance: 1,
    width: 16,
    height: 16,
    steps: 1,
    seed: 1,
  };
  const image = await filled("red").png().toBuffer();
  using warning = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  expect(await pipeline.generate({ ...plain, image, strength: 1 })).toEqual(await pipeline.generate(plain));
  expect(warning).not.toHaveBeenCalled();
  await denoised(pipeline, { ...plain, image, steps: 2 });
  expect(warning).toHaveBeenCalledWith(expect.stringContaining("leaves nothing of the image"), "WarpfuseWarning");
});

test("a mask of any kind and size marks the same pixels", async () => {
  const halves = (left, right) => filled(left, 16).extend({ right: 16, background: right });
  for (const [file, repaint] of [
    [halves("white", "black").jpeg()],
    [halves("white", "black").removeAlpha().toColourspace("b-w").png()],
    [halves("white", "black").toColourspace("grey16").png()],
    [halves("white", "#ffffff00").png({ palette: true })],
    [halves("#00000000", "white").webp(), "transparent"],
  ]) {
    const isRepainted = await readMask({ mask: await file.toBuffer(), repaint }, { width: 64, height: 16 }, SQUARE);
    expect([0, 24, 40, 63].map((x) => isRepainted(x, 8))).toEqual([true, true, false, false]);
  }
});

test("what cannot be repainted is refused", async () => {
  const { folder, request } = await openResults("flux-prompt");
  using pipeline = await loadPipeline(folder, { device: cpu });
  const [image, large] = await Promise.all([64, 128].map((it) => filled("black", it).png().toBuffer()));
  const turned = await filled("white").withMetadata({ orientation: 6 }).jpeg().toBuffer();
  const hairline = await filled("black", 63).extend({ right: 1, background: "white" }).png().toBuffer();
  for (const [change, message, code = "ERR_ARGUMENT"] of [
    [{ strength: 0.5 }, "strength needs an image"],
    [{ mask: image }, "mask needs an image"],
    [{ image, strength: 0 }, "strength must be a number above 0"],
    [{ image, strength: 60 }, "at most 1"],
    [{ image, repaint: "transparent" }, "repaint needs a mask"],
    [{ image, mask: image }, "nothing in the mask is white"],
    [{ image, mask: hairline }, "nothing in the mask is white over 8 x 8 pixels"],
    [{ image, mask: turned }, "the mask has 32 x 64 pixels, and the upright image 64 x 32"],
    [{ image, mask: "absent.png" }, 'the mask "absent.png" cannot be read', "ERR_FORMAT"],
    [{ image, mask: large, maxImagePixels: 2048 }, "the mask has 128 x 32 pixels; the most is 2048"],
  ])
    await expectFailure(pipeline.check({ ...request, ...change }), code, message);
  const size = await pipeline.check({ ...request, noise: undefined, image: large, width: undefined });
  expect(size).toEqual({ width: 128, height: 32, steps: 2 });
  const edit = await openCase("longcat-edit-prompt", {}, { hasEncoders: false });
  const firstRequest = { ...edit.request, strength: 0.5 };
  await expectFailure(loadPipeline(edit.folder, { device: cpu, firstRequest }), "ERR_ARGUMENT", "takes no strength");
});
