import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { saveTensors } from "@warpfuse/core";
import { cpu, expectFailure } from "@warpfuse/testing";
import { expect, test } from "vitest";
import { loadModel } from "../dist/index.js";
import { seededCase, writeFolder } from "./folders.ts";

const { config, weights, ids } = await seededCase("qwen3.5-tied");
const TEXT = "model.language_model.";
const extra = () => cpu.zeros([2], "float32");
const renamed = (from, to) =>
  Object.fromEntries(Object.entries(weights).map(([name, it]) => [name.replace(from, to), it]));

async function logitsOf(folder) {
  using model = await loadModel(folder, { device: cpu, maxContext: 64, maxRequests: 1 });
  using logits = await model.logits(ids.slice(0, 2));
  return await logits.toArray();
}

let clean: unknown;
async function expectAsClean(folder) {
  clean ??= await logitsOf(await writeFolder({ config, weights }));
  expect(await logitsOf(folder)).toEqual(clean);
}

test.each(["FSDPQwen3_5ForConditionalGeneration", "Qwen3_5ForCausalLMWithValueHead", "Qwen3_5Model"])(
  "the architecture %s loads by its model_type",
  async (name) => expectAsClean(await writeFolder({ config: { ...config, architectures: [name] }, weights })),
);

test.each([
  [TEXT, `${TEXT}language_model.language_model.`],
  [TEXT, "language_model."],
  [TEXT, ""],
  [`${TEXT}embed_tokens`, "lm_head"],
])("%s may be saved as %j", async (from, to) => {
  expect(renamed(from, to)).not.toHaveProperty([`${TEXT}embed_tokens.weight`]);
  await expectAsClean(await writeFolder({ config, weights: renamed(from, to) }));
});

test("a vision tower under any prefix, and a value head, are passed over", async () => {
  const names = [`${TEXT}visual.blocks.0.norm1.weight`, "visual.pos_embed.weight", "v_head.summary.weight"];
  const more = Object.fromEntries(names.map((it) => [it, extra()]));
  await expectAsClean(await writeFolder({ config, weights: { ...weights, ...more } }));
});

async function withIndex(stored, placeOf) {
  const folder = await writeFolder({ config, weights: stored });
  renameSync(join(folder, "model.safetensors"), join(folder, "a.safetensors"));
  await saveTensors(join(folder, "b.safetensors"), { "model.visual.pos_embed.weight": extra() });
  const weight_map = { ...Object.fromEntries(Object.keys(weights).map((it) => [it, "a.safetensors"])), ...placeOf };
  writeFileSync(join(folder, "model.safetensors.index.json"), JSON.stringify({ weight_map }));
  return folder;
}

test("an index may list a draft head that was not saved, or misplace a tensor", async () => {
  const trunk = Object.fromEntries(Object.entries(weights).filter(([name]) => !name.startsWith("mtp.")));
  const stale = { "mtp.fc.weight": "a.safetensors", [`${TEXT}norm.weight`]: "b.safetensors" };
  await expectAsClean(await withIndex(trunk, stale));
});

test("a tensor that the model needs and only the index has is still missed", async () => {
  const { [`${TEXT}norm.weight`]: _, ...rest } = weights;
  await expectFailure(logitsOf(await withIndex(rest, {})), "ERR_FORMAT", `lacks "${TEXT}norm.weight"`);
});

test("Qwen3.6's added config fields change nothing", async () => {
  const added = { output_gate_type: "swish", partial_rotary_factor: 0.25, mamba_ssm_dtype: "float32" };
  const text_config = { ...config.text_config, ...added };
  await expectAsClean(await writeFolder({ config: { ...config, language_model_only: false, text_config }, weights }));
});

test("the decay rates and the gated norm may be FP32, as in Qwen3.5, or BF16, as in Qwen3.8", async () => {
  const names = Object.keys(weights).filter((it) => /linear_attn\.(A_log|norm\.weight)$/.test(it));
  async function storedAs(dtype) {
    const cast = Object.fromEntries(names.map((it) => [it, weights[it].cast("bfloat16").cast(dtype)]));
    return logitsOf(await writeFolder({ config, weights: { ...weights, ...cast } }));
  }
  expect(names.length).toBeGreaterThan(1);
  expect(await storedAs("bfloat16")).toEqual(await storedAs("float32"));
});
