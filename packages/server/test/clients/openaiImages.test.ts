// The `openai` package's `images`, on seeded models.
import { writeFileSync } from "node:fs";
import { device } from "@warpfuse/core";
import { loadPipeline } from "@warpfuse/diffusion";
import { toFile } from "openai";
import { expect, onTestFinished, test, vi } from "vitest";
import { openCase } from "../../../diffusion/test/folders.ts";
import { writeLora } from "../seededLora.ts";
import { open } from "../servers.ts";

const ASKED = { prompt: "A red\ncat", size: "32x32", num_inference_steps: 2, max_sequence_length: 16, seed: 7 };
const REQUEST = { prompt: "A red\ncat", width: 32, height: 32, steps: 2, maxTextTokens: 16, seed: 7 };

/** A PNG of 2 x 2 pixels, whose left half is transparent. */
const MASK = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAIAAAACCAQAAADYv8WvAAAAEklEQVR4nGNgYGD4z8TAwMAAAAYOAQIs1OaUAAAAAElFTkSuQmCC",
  "base64",
);

/** One whose header claims 9000 x 9000. */
const HUGE = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAIygAACMoCAAAAABIvi1mAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==",
  "base64",
);

const base64 = async (picture, ...args) => Buffer.from(await picture.encode(...args)).toString("base64");

async function served(name) {
  const { folder, weights } = await openCase(name);
  const pipeline = await loadPipeline(folder, { device: "cpu" });
  onTestFinished(() => pipeline.dispose());
  const path = await writeLora(folder, weights);
  return { pipeline, folder, path, ...(await open(pipeline, { apiKey: "sesame", loras: { sketch: path } })) };
}

test("generate and edit give the pipeline's own pictures, with masks and LoRAs", async () => {
  const { client, pipeline, path } = await served("flux-prompt");
  const made = await client.images.generate({ ...ASKED, model: "toy/chat", n: 2 });
  const second = await pipeline.generate({ ...REQUEST, seed: 8 });
  expect(made).toMatchObject({ output_format: "png", size: "32x32", data: [{ seed: 7 }, { seed: 8 }] });
  expect(made.data[1].b64_json).toBe(await base64(second, "png"));

  const image = Buffer.from(made.data[0].b64_json, "base64");
  const events = await client.images.edit({
    ...ASKED,
    image: [await toFile(image, "cat.png")],
    mask: await toFile(MASK, "mask.png"),
    loras: { sketch: 0.5 },
    output_format: "webp",
    stream: true,
  });
  const repainting = { ...REQUEST, image, mask: MASK, repaint: "transparent", strength: 1 };
  const edited = await pipeline.generate({ ...repainting, loras: [{ path, strength: 0.5 }] });
  const b64_json = await base64(edited, "webp", { quality: 100 });
  const given = [];
  for await (const event of events) given.push(event);
  expect(given).toMatchObject([{ type: "image_edit.completed", size: "32x32", output_format: "webp", b64_json }]);
});

test("what the model refuses is a 400 that names the field, and a LoRA's path is never told", async () => {
  const { client, folder, path, lines } = await served("flux-prompt");
  const edit = async (bytes, more = {}) => client.images.edit({ ...ASKED, image: await toFile(bytes), ...more });
  for (const [param, words, ask] of [
    ["size", "such as 32 or 48", () => client.images.generate({ ...ASKED, size: "40x32" })],
    ["negative_prompt", "no negative_prompt", () => client.images.generate({ ...ASKED, negative_prompt: "dog" })],
    ["strength", "needs an image", () => client.images.generate({ ...ASKED, strength: 0.5 })],
    ["image", "cannot be read", () => edit(MASK.subarray(0, 40))],
    ["image", "the most is", () => edit(HUGE)],
    ["image", "one image", async () => edit(MASK, { image: [await toFile(MASK), await toFile(MASK)] })],
    ["mask", "cannot be read", async () => edit(MASK, { mask: await toFile(MASK.subarray(0, 40)) })],
  ]) {
    await expect(ask()).rejects.toMatchObject({ status: 400, param, message: expect.stringContaining(words) });
  }
  writeFileSync(path, "spoilt");
  const failure = await client.images.generate({ ...ASKED, loras: { sketch: 1 } }).catch((it) => it);
  expect(failure).toMatchObject({ status: 500, message: expect.not.stringContaining(folder) });
  await expect.poll(() => lines.at(-1)).toContain(path);
});

test("an edit model takes several images, and gives RGBA", async () => {
  const { folder, request } = await openCase("qwen-image-edit");
  using pipeline = await loadPipeline(folder, { device: "cpu" });
  const { client } = await open(pipeline);
  const { prompt, width, height, image } = request;
  const asked = {
    prompt,
    size: `${width}x${height}`,
    seed: 3,
    image: await Promise.all(image.map((it) => toFile(it))),
  };
  const { data } = await client.images.edit(asked);
  const picture = await pipeline.generate({ prompt, width, height, seed: 3, image });
  expect([image.length, picture.channels, data[0].b64_json]).toEqual([2, 4, await base64(picture, "png")]);
  await expect(client.images.edit({ ...asked, mask: await toFile(MASK) })).rejects.toMatchObject({ param: "mask" });
});

test("a size that the device has no room for is a 400, and a smaller one is then made", async () => {
  const { client } = await served("flux-prompt");
  const cpu = device("cpu");
  using _ = vi
    .spyOn(cpu, "memory")
    .mockReturnValue({ ...cpu.memory(), freeBytes: 2 ** 26, reservedBytes: 0, liveBytes: 0 });
  await expect(client.images.generate({ ...ASKED, size: "2048x2048" })).rejects.toMatchObject({
    status: 400,
    param: "size",
    message: expect.stringMatching(/a picture of 2048 x 2048 needs .* has room for .*; ask for a smaller size$/),
  });
  expect((await client.images.generate(ASKED)).data).toHaveLength(1);
});
