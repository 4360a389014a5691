import { join } from "node:path";
import { Graph, loadTensors, saveTensors } from "@warpfuse/core";
import { relativeError } from "@warpfuse/core/kit";
import { cpu, describeDevices, expectFailure, expectMatch } from "@warpfuse/testing";
import sharp from "sharp";
import { expect, test, vi } from "vitest";
import { loadPipeline } from "../dist/index.js";
import { sizeForEditing } from "../dist/pipeline/sizes.js";
import { asSingleFile, openCase, storedAs } from "./folders.ts";
import { pictureOf, tensorOf } from "./generating.ts";

vi.setConfig({ testTimeout: 120_000 });

const latentsOf = async (...args) => tensorOf(await pictureOf(...args));

/**
 * A token's spread is how far errors of BF16's size move the oracle's own result (tools/oracle/fp8_diffusion.py). Ours
 * is one more such run. The norm of 64 errors varies by 1 / sqrt(128), and so a tenth with the spread's own
 * uncertainty: this allows five standard deviations.
 */
const MOST_SPREADS = 1.5;

describeDevices("the pipeline", (device) => {
  test.each([
    "flux-dev",
    "flux-schnell",
    "longcat",
    "longcat-edit",
    "longcat-edit-turbo",
    "flux-prompt",
    "longcat-prompt",
    "longcat-edit-prompt",
  ])("gives diffusers' last latents and picture for %s", async (name) => {
    const found = await openCase(name);
    const picture = await pictureOf(found, { device });
    const want = await found.pixels.toBytes();
    const meanDistance = picture.pixels.reduce((sum, it, i) => sum + Math.abs(it - want[i]), 0) / want.length;
    expect(await relativeError(tensorOf(picture), found.latents)).toBeLessThan(0.01);
    expect([picture.pixels.length, meanDistance < 1.5]).toEqual([want.length, true]);
  });

  test("stays close in INT8", async () => {
    const found = await openCase("flux-dev");
    expect(await relativeError(await latentsOf(found, { device, quantize: "int8" }), found.latents)).toBeLessThan(0.02);
  });

  test.each(["FP8 on load", "plain FP8", "scaled FP8"])(
    "%s gives each token as the oracle does in FP8",
    async (kind) => {
      const isStored = kind !== "FP8 on load";
      const found = await openCase(isStored ? "flux-schnell" : "flux-dev");
      const transformer = join(found.folder, "single.safetensors");
      if (isStored) await saveTensors(transformer, await storedAs(kind, asSingleFile(found.weights, "", "scale")));
      const { latents } = await pictureOf(found, { device, ...(isStored ? { transformer } : { quantize: "fp8" }) });
      const { tensors } = await loadTensors(new URL("fixtures/flux-fp8.safetensors", import.meta.url), { device: cpu });
      const want = await tensors[`${kind}: latents`].toArray();
      const spreads = [...(await tensors[`${kind}: spread`].toArray())];
      const distances = spreads.map((spread, row) => {
        const errors = latents.slice(64 * row, 64 * (row + 1)).map((it, i) => it - want[64 * row + i]);
        return Math.hypot(...errors) / spread;
      });
      expect(64 * distances.length).toBe(latents.length);
      expect(Math.max(...distances)).toBeLessThan(MOST_SPREADS);
    },
  );

  test.each([
    ["flux-dev", "", "scale"],
    ["longcat-edit-turbo", "model.diffusion_model.", "weight"],
  ])("a single file of %s gives the folder's bits", async (name, prefix, normEnding) => {
    const found = await openCase(name);
    const transformer = join(found.folder, "single.safetensors");
    await saveTensors(transformer, asSingleFile(found.weights, prefix, normEnding));
    await expectMatch(await latentsOf(found, { device, transformer }), await latentsOf(found, { device }));
  });

  test.each([
    ["INT8", 0.03],
    ["INT4", 0.2],
  ])("a single file in %s stays close", async (format, allowed) => {
    const found = await openCase("flux-schnell");
    const transformer = join(found.folder, "single.safetensors");
    await saveTensors(transformer, await storedAs(format, asSingleFile(found.weights, "", "scale")));
    const error = await relativeError(await latentsOf(found, { device, transformer }), found.latents);
    expect(error).toSatisfy((it) => it > allowed / 10 && it < allowed);
  });

  test("attention in 8 bits stays close, and warns just where it has no effect", async () => {
    const found = await openCase("longcat-edit-turbo");
    using warned = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
    const plain = await latentsOf(found, { device });
    const latents = await latentsOf(found, { device, attention: "fp8" });
    expect(await relativeError(latents, found.latents)).toBeLessThan(0.02);
    const hasEffect = (await relativeError(latents, plain)) > 0;
    expect(warned.mock.calls.map(([text]) => text)).toEqual(hasEffect ? [] : [expect.stringContaining("in BF16")]);
  });

  test("every step of a non-square edit replays the graph that the first request captured", async () => {
    const { folder, request } = await openCase("longcat-edit-turbo");
    expect(request.width).not.toBe(request.height);
    using pipeline = await loadPipeline(folder, { device });
    using replayed = vi.spyOn(Graph.prototype, "replayAfter");
    for (const steps of [2, 3]) await pipeline.generate({ ...request, steps });
    expect([replayed.mock.calls.length, new Set(replayed.mock.contexts).size]).toEqual([5, 1]);
  });

  test("a seed repeats its latents after another size, a signal stops the steps, and nothing leaks", async () => {
    const {
      folder,
      request: { noise, ...request },
    } = await openCase("flux-schnell");
    const { liveBytes } = device.memory();
    const pipeline = await loadPipeline(folder, { device });
    async function values(more) {
      return (await pipeline.generate({ ...request, steps: 1, ...more })).latents;
    }
    const first = await values({ seed: 1 });
    // As many tokens, so the graph is the same one.
    expect(await values({ seed: 1, width: request.height, height: request.width })).not.toEqual(first);
    expect(await values({ seed: 2 })).not.toEqual(first);
    expect(await values({ seed: 1 })).toEqual(first);
    const stopping = new AbortController();
    const seen = [];
    const onStep = (it) => seen.push(it) === 2 && stopping.abort(new Error("enough"));
    await expect(values({ steps: 9, onStep, signal: stopping.signal })).rejects.toThrow("enough");
    expect(seen).toEqual([1, 2].map((done) => ({ done, total: 9 })));
    pipeline.dispose();
    await expectFailure(values({}), "ERR_DISPOSED", "disposed");
    expect(device.memory().liveBytes).toBeLessThanOrEqual(liveBytes);
  });
});

test.each([
  ["model_index.json", { _class_name: "FluxFillPipeline" }, 'names the pipeline "FluxFillPipeline"'],
  ["model_index.json", { _class_name: "LongCatImagePipeline" }, '_class_name is "FluxTransformer2DModel"'],
  ["transformer/config.json", { in_channels: 384 }, "in_channels is 384"],
  ["transformer/config.json", { mlp_ratio: 3 }, 'transformer/config.json: "mlp_ratio" is unknown'],
  ["transformer/config.json", { guidance_embeds: true }, "lacks"],
  ["vae/config.json", { use_quant_conv: true }, "use_quant_conv is true"],
  ["vae/config.json", { norm_num_groups: 7 }, "norm_num_groups is 7: expected a divisor"],
  ["scheduler/scheduler_config.json", { use_dynamic_shifting: true, max_image_seq_len: 256 }, "no finite shift"],
  ["scheduler/scheduler_config.json", { use_karras_sigmas: true }, "use_karras_sigmas is true"],
])("%s with %j is refused", async (file, change, message) => {
  const { folder } = await openCase("flux-schnell", { [file]: change });
  await expectFailure(loadPipeline(folder, { device: cpu }), "ERR_FORMAT", message);
});

test("weights or a picture that cannot fit are refused before the long work", async () => {
  const {
    folder,
    request: { noise, ...request },
  } = await openCase("flux-schnell");
  using pipeline = await loadPipeline(folder, { device: cpu });
  using _ = vi.spyOn(cpu, "memory").mockReturnValue({ freeBytes: 2 ** 20, reservedBytes: 0, liveBytes: 0 });
  await expectFailure(loadPipeline(folder, { device: cpu }), "ERR_OUT_OF_MEMORY", 'try quantize: "int8"');
  await expectFailure(
    pipeline.generate({ ...request, width: 2048 }),
    "ERR_OUT_OF_MEMORY",
    "a picture of 2048 x 48 needs",
  );
});

test("a request that the model cannot take is refused before a step", async () => {
  const { folder, request } = await openCase("flux-schnell");
  using pipeline = await loadPipeline(folder, { device: cpu });
  for (const [change, code, message] of [
    [{ width: 72 }, "ERR_ARGUMENT", "width must be a multiple of 16, such as 64 or 80"],
    [{ width: 80 }, "ERR_SHAPE", "noise"],
    [{ guidance: 3.5 }, "ERR_ARGUMENT", "takes no guidance"],
    [{ seed: 1 }, "ERR_ARGUMENT", "either seed or noise"],
    [{ pooledEmbeds: undefined }, "ERR_ARGUMENT", "pooledEmbeds"],
    [{ negativeEmbeds: request.promptEmbeds }, "ERR_ARGUMENT", "negativeEmbeds has no place"],
    [{ noise: request.noise.cast("int32") }, "ERR_DTYPE", "noise must be"],
    [{ prompt: "A cat" }, "ERR_ARGUMENT", "either prompt or promptEmbeds"],
    [{ prompt: "A cat", promptEmbeds: undefined }, "ERR_ARGUMENT", "pooledEmbeds has no place"],
    [{ prompt: "a".repeat(20_001) }, "ERR_ARGUMENT", "20001 characters"],
    [{ negativePrompt: "A dog" }, "ERR_ARGUMENT", "FLUX.1-schnell takes no negativePrompt"],
    [{ maxTextTokens: 9 }, "ERR_ARGUMENT", "maxTextTokens needs a prompt"],
    [{ prompt: "A cat", promptEmbeds: undefined, pooledEmbeds: undefined }, "ERR_FILE", "text_encoder/config.json"],
    [{ sampler: "euler" }, "ERR_ARGUMENT", '"sampler" is unknown'],
  ]) {
    await expectFailure(pipeline.generate({ ...request, ...change, onStep: () => expect.fail("ran") }), code, message);
  }
});

test("an edit takes its proportions from an upright picture of any kind, and refuses what is none", async () => {
  const {
    folder,
    request: { promptEmbeds },
  } = await openCase("longcat-edit-turbo");
  using pipeline = await loadPipeline(folder, { device: cpu });
  const edit = (image) => pipeline.generate({ promptEmbeds, image, height: 32, steps: 1, guidance: 1, seed: 1 });
  const grey = (width, height, background = "#808080") => sharp({ create: { width, height, channels: 4, background } });
  const plain = await edit(await grey(10, 20).png().toBuffer());
  expect([plain.width, plain.height]).toEqual([16, 32]);
  for (const it of [
    grey(20, 10).withMetadata({ orientation: 6 }).jpeg(),
    grey(10, 20).toColourspace("b-w").png(),
    grey(10, 20).toColourspace("rgb16").png(),
  ]) {
    expect(await edit(await it.toBuffer())).toEqual(plain);
  }
  const [clear, white] = await Promise.all(["#00000000", "white"].map((it) => grey(10, 20, it).png().toBuffer()));
  expect(await edit(clear)).toEqual(await edit(white));
  await expectFailure(edit(Buffer.from("no picture")), "ERR_FORMAT", "the image cannot be read");
  await expectFailure(edit(undefined), "ERR_ARGUMENT", "needs an image");

  const path = join(folder, "out.png");
  await plain.save(path);
  expect(new Uint8Array(await sharp(path).raw().toBuffer())).toEqual(plain.pixels);
  await expectFailure(plain.save(join(folder, "out.txt")), "ERR_ARGUMENT", "ends in .png");
  await expectFailure(plain.save(join(folder, "missing/out.png")), "ERR_FILE", "missing");
});

test("on the CPU each step is reported before the next begins, and its time is the device's", async () => {
  const { folder, request } = await openCase("flux-schnell");
  using pipeline = await loadPipeline(folder, { device: cpu });
  using replayed = vi.spyOn(Graph.prototype, "replayAfter");
  using _ = vi.spyOn(performance, "now").mockImplementation(() => 50 * replayed.mock.calls.length);
  const begun = [];
  const picture = await pipeline.generate({
    ...request,
    steps: 3,
    onStep: () => begun.push(replayed.mock.calls.length),
  });
  expect([begun, picture.stepMilliseconds]).toEqual([[1, 2, 3], 50]);
});

test("an edit of 3 by 2 is made at 1264 x 848", () => {
  expect(sizeForEditing({}, { width: 3000, height: 2000 })).toEqual({ width: 1264, height: 848 });
});
