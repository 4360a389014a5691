// Against the cases of tools/oracle/make_qwen_image_cases.py.

import { join } from "node:path";
import { loadTensors, saveTensors } from "@warpfuse/core";
import { relativeError } from "@warpfuse/core/kit";
import { floatGemm } from "@warpfuse/float-gemm";
import { openPipelineFolder } from "@warpfuse/hub";
import { concat, fileWeights } from "@warpfuse/layers";
import { ropeTable } from "@warpfuse/ops";
import { cpu, describeDevices, expectFailure, expectMatch } from "@warpfuse/testing";
import sharp from "sharp";
import { expect, test, vi } from "vitest";
import { qwenImage } from "../dist/families/qwenImage.js";
import { loadPipeline } from "../dist/index.js";
import { loadNetworks } from "../dist/models/loadNetworks.js";
import { readSchedule } from "../dist/pipeline/schedule.js";
import { readSources } from "../dist/pipeline/sizes.js";
import { asComfyFile, openCase, storedAs } from "./folders.ts";
import { pictureOf, tensorOf } from "./generating.ts";

vi.setConfig({ testTimeout: 120_000 });

/** Four tokens, from embeddings. */
const small = () => ({
  promptEmbeds: cpu.randn([1, 3, 64], "float32", { seed: 1 }),
  width: 32,
  height: 32,
  steps: 2,
  seed: 1,
});

async function saved(folder, name, tensors) {
  await saveTensors(join(folder, name), tensors);
  return join(folder, name);
}

describeDevices("Qwen-Image", (device) => {
  test.each([
    ["qwen-image", undefined, 0.02, 2.5],
    ["qwen-image", "int8", 0.05, 5],
    ["qwen-image-edit", undefined, 0.02, 2.5],
    ["qwen-image-edit", "int8", 0.05, 5],
  ])("gives diffusers' last latents and RGBA picture for %s, quantize %s", async (name, quantize, allowed, levels) => {
    const found = await openCase(name);
    const { liveBytes } = device.memory();
    const picture = await pictureOf(found, { device, quantize });
    expect(device.memory().liveBytes).toBeLessThanOrEqual(liveBytes);
    const want = await found.pixels.toBytes();
    expect(await relativeError(tensorOf(picture), found.latents)).toBeLessThan(allowed);
    expect([picture.channels, picture.pixels.length]).toEqual([4, want.length]);
    expect(picture.pixels.reduce((sum, it, i) => sum + Math.abs(it - want[i]), 0) / want.length).toBeLessThan(levels);
  });

  test("gives diffusers' latents for the references, and its cached values for them and the text", async () => {
    const { folder, request, text } = await openCase("qwen-image-edit");
    const file = new URL("fixtures/qwen-image-cache.safetensors", import.meta.url);
    const { tensors: want } = await loadTensors(file, { device: cpu });
    const { index, config, weights } = await openPipelineFolder(folder);
    const model = await qwenImage.describe({ index, config, names: [] });
    const { transformer, vae, owned } = await loadNetworks(
      { blueprint: model.transformer([]), source: fileWeights(await weights("transformer")) },
      { blueprint: model.vae, source: fileWeights(await weights("vae")) },
      { device },
    );
    const places = await want.places.toArray();
    const references = (await readSources(request, model.rules)).images.map(({ width, height, pixels }, i) => ({
      latents: vae.encode(device.fromBytes(pixels, [height, width, 4], "uint8")),
      grid: { rows: height / 16, columns: width / 16 },
      place: places[i],
    }));
    const positions = model.positions(text.shape[1], { rows: 2, columns: 2 }, references);
    const angles = ropeTable(device, positions, { axes: transformer.ropeAxes });
    const cache = transformer.embedText(text.to(device).cast("bfloat16").select(0, 0), { references, ...angles });
    const latents = references.map((it) => it.latents);
    expect(await relativeError(concat(latents, 1), want.references)).toBeLessThan(0.02);
    expect(await relativeError(cache.select(0, 1).narrow(1, 256, 256), want.values)).toBeLessThan(0.02);
    for (const it of owned) it[Symbol.dispose]();
  });

  test("ComfyUI's file gives the folder's bits, and stays close in INT8 ConvRot, as does FP8", async () => {
    const { folder, weights } = await openCase("qwen-image");
    const latentsOf = async (options) =>
      tensorOf(await pictureOf({ folder, request: small() }, { device, ...options }));
    const floats = asComfyFile(weights);
    const want = await latentsOf({});
    await expectMatch(await latentsOf({ transformer: await saved(folder, "floats.safetensors", floats) }), want);
    const transformer = await saved(folder, "codes.safetensors", await storedAs("INT8", floats));
    expect(await relativeError(await latentsOf({ transformer }), want)).toSatisfy((it) => it > 0 && it < 0.05);
    expect(await relativeError(await latentsOf({ quantize: "fp8" }), want)).toSatisfy((it) => it > 0 && it < 0.1);
  });

  test("a LoRA in either naming acts as changed weights do, on the cached prompt too", async () => {
    const { folder, weights } = await openCase("qwen-image");
    const changed = asComfyFile(weights);
    const comfy = {};
    const peft = {};
    const layers = ["transformer_blocks.0.attn.to_v", "transformer_blocks.0.img_mlp.gate_up", "txt_in.out_layer"];
    for (const [seed, layer] of layers.entries()) {
      const name = `model.diffusion_model.${layer}.weight`;
      const [up, down] = changed[name].shape.map((it) =>
        cpu.randn([it, 8], "bfloat16", { seed: seed + it, std: 0.15 }),
      );
      changed[name] = floatGemm({ a: up, weight: down, residual: changed[name] });
      comfy[`diffusion_model.${layer}.lora_down.weight`] = down.permute(1, 0).contiguous();
      comfy[`diffusion_model.${layer}.lora_up.weight`] = up;
      const parts = layer.endsWith("gate_up")
        ? ["gate_layer", "proj"].map((it) => layer.replace("gate_up", it))
        : [layer];
      for (const [i, part] of parts.entries()) {
        const rows = up.shape[0] / parts.length;
        peft[`transformer.${part}.lora_A.weight`] = down.permute(1, 0).contiguous();
        peft[`transformer.${part}.lora_B.weight`] = up.narrow(0, i * rows, rows);
      }
    }
    const request = small();
    const transformer = await saved(folder, "changed.safetensors", changed);
    const want = tensorOf(await pictureOf({ folder, request }, { device, transformer }));
    using pipeline = await loadPipeline(folder, { device });
    expect(await relativeError(tensorOf(await pipeline.generate(request)), want)).toBeGreaterThan(0.1);
    for (const [name, tensors] of Object.entries({ comfy, peft })) {
      const loras = [{ path: await saved(folder, `${name}.safetensors`, tensors) }];
      expect(await relativeError(tensorOf(await pipeline.generate({ ...request, loras })), want)).toBeLessThan(0.02);
    }
  });
});

const blank = (width, height) =>
  sharp({ create: { width, height, channels: 4, background: "#ff000080" } })
    .png()
    .toBuffer();

test("each reference keeps its proportions at the result's area, and the last gives the result's", async () => {
  const rules = { mostImages: 16, channels: 4, sideStep: 32 };
  const image = [await blank(30, 30), await blank(60, 40)];
  async function sizesFor(request) {
    const { images, ...result } = await readSources({ image, ...request }, rules);
    return [result, ...images].map((it) => `${it.width} x ${it.height}`);
  }
  expect(await sizesFor({})).toEqual(["1248 x 832", "1024 x 1024", "1248 x 832"]);
  expect(await sizesFor({ width: 192 })).toEqual(["192 x 128", "160 x 160", "192 x 128"]);
  expect(await sizesFor({ width: 64, height: 256 })).toEqual(["64 x 256", "128 x 128", "160 x 96"]);
});

test("shift_terminal moves the last level, and leaves a sole one at 1", () => {
  const schedule = readSchedule({ _class_name: "FlowMatchEulerDiscreteScheduler", shift_terminal: 0.25 });
  expect([schedule(2, 1), schedule(1, 1)]).toEqual([
    [1, 0.25, 0],
    [1, 0],
  ]);
});

test("what Qwen-Image cannot take is refused", async () => {
  const { folder, request } = await openCase("qwen-image-edit");
  using pipeline = await loadPipeline(folder, { device: cpu });
  const [image] = request.image;
  for (const [change, message] of [
    [{ width: 48 }, "a multiple of 32, such as 32 or 64"],
    [{ steps: 40 }, "the number of sample_sigmas"],
    [{ image: Array(17).fill(image) }, "at most 16 images"],
    [{ image: await blank(2000, 2) }, "an image of 2000 x 2 would become"],
    [{ prompt: undefined, promptEmbeds: small().promptEmbeds }, "give texts in place of embeddings"],
    [{ strength: 0.5 }, "strength"],
  ])
    await expectFailure(pipeline.check({ ...request, ...change }), "ERR_ARGUMENT", message);
});

test.each([
  ["transformer/config.json", { causal_condition: false }, "causal_condition"],
  ["vae/config.json", { dim_mult: [1, 3, 4, 8, 8] }, "keep or double"],
  ["model_index.json", { sample_sigmas: [] }, "sample_sigmas"],
])("a %s that would change the arithmetic is refused", async (file, change, message) => {
  const { folder } = await openCase("qwen-image", { [file]: change });
  await expectFailure(loadPipeline(folder, { device: cpu }), "ERR_FORMAT", message);
});
