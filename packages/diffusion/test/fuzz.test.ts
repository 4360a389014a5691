import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cpu } from "@warpfuse/testing";
import { readProcessor, readQwen25TowerConfig } from "@warpfuse/vision";
import { expect, test, vi } from "vitest";
import { everyMutation, someMutations, unclearFailures } from "../../core/test/mutations.ts";
import { readClipConfig } from "../dist/encoders/clip.js";
import { EncoderMemory } from "../dist/encoders/EncoderMemory.js";
import { readQwen3TextConfig, readQwenTextConfig } from "../dist/encoders/qwenConfig.js";
import { bucketOf, readT5Config } from "../dist/encoders/t5.js";
import { loadPipeline } from "../dist/index.js";
import { readQwenImageConfig } from "../dist/models/qwenImage/transformerTable.js";
import { readTransformerConfig } from "../dist/models/transformerConfig.js";
import { readVaeConfig } from "../dist/models/vaeConfig.js";
import { readSchedule } from "../dist/pipeline/schedule.js";
import { configOf, openCase } from "./folders.ts";

vi.spyOn(process, "emitWarning").mockImplementation(() => {});

const ENOUGH = new Error("the passes are too slow to repeat");
const FLUX = "flux-prompt";
const EDIT = "longcat-edit-prompt";
const FLUX_CLASS = { className: "FluxTransformer2DModel", textWidth: 4096, embedsMoreThanTime: true };

/** Each reader, with the numbers that follow from what it takes. */
const READERS: [name: string, file: string, read: (json) => number[]][] = [
  [FLUX, "transformer/config.json", (json) => [readTransformerConfig(json, FLUX_CLASS).width]],
  [FLUX, "scheduler/scheduler_config.json", (json) => [1, 65_536].flatMap((it) => readSchedule(json)(1000, it))],
  ["qwen-image", "transformer/config.json", (json) => [readQwenImageConfig(json).mlpWidth]],
  ["qwen-image", "text_encoder/config.json", (json) => [1 / readQwen3TextConfig(json).theta]],
  [FLUX, "vae/config.json", (json) => [readVaeConfig(json)].flatMap((it) => [it.scale, 1 / it.scale, it.shift])],
  [FLUX, "text_encoder/config.json", (json) => [readClipConfig(json).eps]],
  [FLUX, "text_encoder_2/config.json", (json) => [0, 8, 511].map((it) => bucketOf(it, readT5Config(json)))],
  [
    EDIT,
    "text_encoder/config.json",
    (json) => [1 / readQwenTextConfig(json).theta, readQwen25TowerConfig(json.vision_config, "it").window],
  ],
  [
    EDIT,
    "text_processor/preprocessor_config.json",
    (json) =>
      [readProcessor(json, { patch: 14, frames: 2, merge: 2 }, "it")].flatMap((it) => [...it.factors, ...it.offsets]),
  ],
];

test.each(READERS)("in %s, a damaged %s is refused, or gives finite numbers", async (name, file, read) => {
  const json = await configOf(name, file);
  const isFiniteIn = (it: unknown): boolean => Float32Array.from(read(it)).every(Number.isFinite);
  expect(isFiniteIn(json)).toBe(true);
  const failures = await unclearFailures(everyMutation(json), (text) => {
    expect(isFiniteIn(JSON.parse(text || "null") ?? {})).toBe(true);
  });
  expect(failures).toEqual([]);
});

test.each([
  ...READERS.map(([name, file]) => [name, file]),
  [FLUX, "model_index.json"],
  [FLUX, "tokenizer/tokenizer_config.json"],
])("%s with a damaged %s is refused, or comes to its first pass", async (name, file) => {
  using _ = vi.spyOn(EncoderMemory.prototype, "run").mockRejectedValue(ENOUGH);
  const { folder, request } = await openCase(name);
  const json = JSON.parse(readFileSync(join(folder, file), "utf8"));
  const small = { prompt: "cat", image: request.image, width: 32, height: 32, steps: 1, maxTextTokens: 4, seed: 1 };
  const failures = await unclearFailures(someMutations(json, 10), async (text) => {
    writeFileSync(join(folder, file), text);
    using pipeline = await loadPipeline(folder, { device: cpu });
    await pipeline.generate(small).catch((error) => error === ENOUGH || Promise.reject(error));
  });
  expect(failures).toEqual([]);
});
