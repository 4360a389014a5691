import { readFileSync, renameSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { saveTensors } from "@warpfuse/core";
import { relativeError } from "@warpfuse/core/kit";
import { cpu, describeDevices, expectFailure, freeDropped, temporaryFolder } from "@warpfuse/testing";
import { expect, test, vi } from "vitest";
import { piecesOf } from "../dist/encoders/prompts.js";
import { readQwenTextConfig } from "../dist/encoders/qwenConfig.js";
import { bucketOf } from "../dist/encoders/t5.js";
import { loadPipeline } from "../dist/index.js";
import { Denoiser } from "../dist/pipeline/Denoiser.js";
import { openCase } from "./folders.ts";

vi.setConfig({ testTimeout: 120_000 });

const ENOUGH = new Error("the embeddings are all that is wanted");

/** What a request would start its steps with. */
async function jobOf(pipeline, request) {
  let job: object | undefined;
  using _ = vi.spyOn(Denoiser.prototype, "denoise").mockImplementation(async (given) => {
    const copies = ["promptEmbeds", "pooledEmbeds", "negativeEmbeds"].map((it) => [it, given[it]?.clone()]);
    job = { ...given, ...Object.fromEntries(copies) };
    throw ENOUGH;
  });
  await pipeline.generate(request).catch((error) => error === ENOUGH || Promise.reject(error));
  return job;
}

async function jobIn({ folder, request }, more = {}, device = cpu) {
  using pipeline = await loadPipeline(folder, { device });
  return await jobOf(pipeline, { ...request, ...more });
}

const bytesOf = async (found, more?) => (await jobIn(found, more)).promptEmbeds.toBytes();

describeDevices("the encoders", (device) => {
  test.each(["flux-prompt", "longcat-prompt", "longcat-edit-prompt", "qwen-image", "qwen-image-edit"])(
    "give transformers' states for %s",
    async (name) => {
      const found = await openCase(name);
      const { promptEmbeds, pooledEmbeds } = await jobIn(found, {}, device);
      expect(promptEmbeds.shape).toEqual(found.text.shape);
      expect(await relativeError(promptEmbeds, found.text)).toBeLessThan(0.015);
      if (found.pooled) expect(await relativeError(pooledEmbeds, found.pooled)).toBeLessThan(0.015);
    },
  );

  test("stay while there is room, pass through when there is not, and leave nothing behind", async () => {
    // `run` holds the whole case, so that its tensors are in every count.
    const found = await openCase("flux-prompt");
    await freeDropped();
    const phases = [];
    const memory = device.memory.bind(device);
    const before = device.memory().liveBytes;
    const pipeline = await loadPipeline(found.folder, { device, onProgress: (it) => phases.push(it) });
    const run = async () => {
      phases.length = 0;
      const { latents } = await pipeline.generate({ ...found.request, steps: 1, maxTextTokens: 16 });
      return { latents, loads: phases.length, liveBytes: memory().liveBytes };
    };
    const first = await run();
    const second = await run();
    expect([first.loads, second]).toEqual([8, { ...first, loads: 0 }]);

    // Room for the request only once the encoders have gone.
    const totalBytes = first.liveBytes + 4e6;
    using _ = vi
      .spyOn(device, "memory")
      .mockImplementation(() => ({ ...memory(), freeBytes: totalBytes - memory().reservedBytes }));
    const tight = [await run(), await run()];
    expect(tight.map(({ latents }) => latents)).toEqual([first.latents, first.latents]);
    expect(tight[1]).toSatisfy(({ loads, liveBytes }) => loads > 0 && liveBytes < first.liveBytes);
    pipeline.dispose();
    expect(memory().liveBytes).toBeLessThanOrEqual(before);
  });
});

test.each([
  [
    "flux-prompt",
    "text_encoder",
    (name) => (name.startsWith("text_model.") ? name.slice(11) : `text_model.${name}`),
    "pooledEmbeds",
  ],
  ["flux-prompt", "text_encoder_2", (name) => name.replace("shared", "encoder.embed_tokens"), "promptEmbeds"],
  [
    "longcat-edit-prompt",
    "text_encoder",
    (name) => name.replace(/model\.(?=visual)|language_model\./, ""),
    "promptEmbeds",
  ],
])("%s's %s loads in its other naming", async (name, part, renamed, result) => {
  const found = await openCase(name);
  const short = { maxTextTokens: 40 };
  const want = await jobIn(found, short);
  const tensors = Object.entries(found.parts[part]).map(([key, it]) => [renamed(key), it]);
  expect(tensors.map(([key]) => key)).not.toEqual(Object.keys(found.parts[part]));
  await saveTensors(join(found.folder, part, "model.safetensors"), Object.fromEntries(tensors));
  expect(await (await jobIn(found, short))[result].toBytes()).toEqual(await want[result].toBytes());
});

test.each(["onProgress", "onStep"])("disposing in %s stops the request, and leaves nothing behind", async (hook) => {
  const { folder, request } = await openCase("flux-prompt");
  const before = cpu.memory().liveBytes;
  let pipeline: Disposable | undefined;
  const hooks = { [hook]: () => pipeline?.[Symbol.dispose]() };
  pipeline = await loadPipeline(folder, { device: cpu, onProgress: hooks.onProgress });
  await expectFailure(
    pipeline.generate({ ...request, steps: 1, maxTextTokens: 16, onStep: hooks.onStep }),
    "ERR_DISPOSED",
    "the model has been disposed",
  );
  expect(cpu.memory().liveBytes).toBeLessThanOrEqual(before);
});

test("a prompt that is cut gets a warning from each encoder that cuts it", async () => {
  const found = await openCase("flux-prompt");
  using warned = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  const cut = await bytesOf(found, { prompt: "red ".repeat(80), maxTextTokens: 4 });
  expect(warned.mock.calls.map(([text]) => text)).toEqual([
    "The prompt has 80 tokens, and CLIP reads only the first 75.",
    "The prompt has 80 tokens, and T5 reads only the first 3.",
  ]);
  expect(await bytesOf(found, { prompt: "red red red", maxTextTokens: 4 })).toEqual(cut);
  expect(warned).toHaveBeenCalledTimes(2);
});

test("Qwen's config means the same with its fields at the top, and in transformers 5's form", async () => {
  const json = JSON.parse(readFileSync(join((await openCase("longcat-prompt")).folder, "text_encoder/config.json")));
  const { rope_scaling, rope_theta, ...text } = json.text_config;
  const rope_parameters = { rope_type: "default", rope_theta, mrope_section: rope_scaling.mrope_section };
  const want = readQwenTextConfig(json);
  expect(want).toMatchObject({ theta: 1000, axes: [8, 12, 12].flatMap((it, axis) => Array(it).fill(axis)) });
  expect(readQwenTextConfig({ ...json.text_config, model_type: "qwen2_5_vl" })).toEqual(want);
  expect(readQwenTextConfig({ model_type: "qwen2_5_vl", text_config: { ...text, rope_parameters } })).toEqual(want);
});

test.each(["longcat-prompt", "longcat-edit-prompt"])("in %s, padding on the left moves no position", async (name) => {
  const right = await openCase(name);
  const left = await openCase(name, { "tokenizer/tokenizer_config.json": { padding_side: "left" } });
  const short = { prompt: "a", maxTextTokens: 3 };
  const first = (await jobIn(right, short)).promptEmbeds.select(1, -3);
  const last = (await jobIn(left, short)).promptEmbeds.select(1, -1);
  expect(await relativeError(last, first)).toBeLessThan(1e-3);
});

test("a folder or link named Turbo has its own defaults, and any other the empty negative prompt", async () => {
  const found = await openCase("longcat-prompt");
  const usual = { steps: undefined, guidance: undefined, negativePrompt: undefined, maxTextTokens: 40 };
  const plain = await jobIn(found, usual);
  expect(plain).toMatchObject({ steps: 50, guidance: 4.5 });
  expect(await plain.negativeEmbeds.toBytes()).toEqual(await bytesOf(found, { ...usual, prompt: "" }));
  const folder = join(temporaryFolder(), "LongCat-Turbo");
  renameSync(found.folder, folder);
  expect(await jobIn({ ...found, folder }, usual)).toMatchObject({ steps: 8, guidance: 1, negativeEmbeds: undefined });
  renameSync(folder, found.folder);
  symlinkSync(found.folder, folder);
  expect(await jobIn({ ...found, folder }, usual)).toMatchObject({ steps: 8, guidance: 1 });
});

test.each([
  ["flux-prompt", "text_encoder/config.json", { hidden_act: "relu" }, 'hidden_act is "relu"'],
  ["flux-prompt", "text_encoder/config.json", { num_attention_heads: 2 }, "a head is 32 wide"],
  ["flux-prompt", "text_encoder_2/config.json", { feed_forward_proj: "relu" }, 'feed_forward_proj is "relu"'],
  ["flux-prompt", "text_encoder_2/config.json", { d_model: 64 }, "gives rows of 64, but rows of 32 are needed"],
  ["flux-prompt", "text_encoder_2/config.json", { num_layers: 1 }, "for which its config has no place"],
  ["flux-prompt", "text_encoder_2/config.json", { relative_attention_max_distance: 8 }, "expected more than 8"],
  ["flux-prompt", "tokenizer_2/tokenizer_config.json", { pad_token: null }, "names no pad_token"],
  [
    "longcat-edit-prompt",
    "text_encoder/config.json",
    { rope_parameters: { type: "yarn" } },
    'rope_parameters.type is "yarn"',
  ],
  ["longcat-edit-prompt", "text_processor/preprocessor_config.json", { merge_size: 1 }, "the patches differ"],
])("%s with %s holding %j is refused", async (name, file, change, message) => {
  await expectFailure(jobIn(await openCase(name, { [file]: change })), "ERR_FORMAT", message);
});

test("quoted text goes by character, and an apostrophe is no quote", () => {
  expect(piecesOf(`It's Bo's "a 🐈" and don't ‘b’`)).toEqual(["It's Bo's ", ...'"a 🐈"', " and don't ", ..."‘b’"]);
});

test("T5's buckets change where transformers' do", () => {
  const bucket = (distance) => bucketOf(distance, { buckets: 32, farthest: 128 });
  const starts = Array.from({ length: 511 }, (_, i) => i + 1).filter((it) => bucket(-it) !== bucket(1 - it));
  expect(starts).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91]);
  expect([0, 1, -1, 511].map(bucket)).toEqual([0, 17, 1, 31]);
});
