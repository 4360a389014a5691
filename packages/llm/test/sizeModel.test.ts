import { expectFailure } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { expectRoomFor, sizeModel } from "../dist/engine/sizeModel.js";
import { readConfig } from "../dist/models/readConfig.js";

const QWEN_27B = {
  model_type: "qwen3_5_text",
  vocab_size: 248320,
  hidden_size: 5120,
  intermediate_size: 17408,
  num_hidden_layers: 64,
  num_attention_heads: 24,
  linear_num_value_heads: 48,
  max_position_embeddings: 262144,
};

const card = (gibibytes) => ({ name: "the card", kind: "cuda", bytes: 0.95 * gibibytes * 2 ** 30 });
const size = (gibibytes, options, more = {}) =>
  sizeModel({ config: readConfig({ ...QWEN_27B, ...more }) }, card(gibibytes), options);

test("the four-bit 27B has room for 32,768 tokens and a reply in 22 GiB, with drafts", () => {
  expect(size(22, { quantize: "int4" }).maxContext).toBeGreaterThan(32768 + 1024);
});

test.each([
  [48, {}, /too large.*; it would fit with quantize: "int8" or quantize: "int4"$/],
  [24, { quantize: "fp8" }, /; it would fit with quantize: "int4"$/],
  [22, { quantize: "int4", maxContext: 65536 }, /at most \d+ tokens fit.*; it would fit with kvCache: "fp8"/],
  [8, {}, /has room for [^;]*$/],
])("in %i GiB, the refusal of %j names the options that would fit", (gibibytes, options, message) => {
  expectFailure(() => size(gibibytes, options), "ERR_OUT_OF_MEMORY", message);
});

test("a quantised checkpoint's config is sized as four bits, and is not told to quantise", () => {
  const stored = { quantization_config: { quant_method: "modelopt", quant_algo: "NVFP4" } };
  expect(size(24, {}, stored).maxContext).toBeGreaterThan(32768);
  expectFailure(() => size(12, {}, stored), "ERR_OUT_OF_MEMORY", /has room for [^;]*$/);
});

test("choosing the depth leaves room for as many requests as three drafts do, and nearly as many snapshots", () => {
  const [chosen, fixed] = [{}, { drafts: 3 }].map((it) => size(76, { quantize: "fp8", ...it }));
  expect([chosen.drafts, chosen.requests]).toEqual([7, fixed.requests]);
  expect(chosen.slots).toBeGreaterThanOrEqual(0.97 * fixed.slots);
});

test("a context that fits a card fits every larger one", () => {
  for (let gibibytes = 26; gibibytes < 40; gibibytes += 0.5)
    expect(size(gibibytes, { quantize: "int4", maxContext: 98304 }).maxContext).toBe(98304);
});

test("advice before the download allows for the drafts that the checkpoint may bring", () => {
  const check = (options) => expectRoomFor({ config: readConfig(QWEN_27B) }, card(30.25), options);
  expectFailure(() => check({}), "ERR_OUT_OF_MEMORY", 'quantize: "int8" with drafts: 0 or quantize: "int4"');
  expect(() => check({ quantize: "int8" })).not.toThrow();
});
