import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { saveTensors } from "@warpfuse/core";
import { scaledAdd } from "@warpfuse/ops";
import { cpu, describeDevices, expectFailure } from "@warpfuse/testing";
import { expect, test, vi } from "vitest";
import { EncoderMemory } from "../dist/encoders/EncoderMemory.js";
import { loadPipeline } from "../dist/index.js";
import { asComfyFile, asSingleFile, seeded, storedAs } from "./folders.ts";
import { denoised, drawLora, errorOf, openResults, saveAsDiffusers, saveInEveryNaming } from "./loras.ts";

vi.setConfig({ testTimeout: 120_000 });

const FLUX = "flux-prompt";
const asFlux = (weights) => asSingleFile(weights, "", "scale");
const FAMILIES = [
  [FLUX, asFlux],
  ["qwen-image", asComfyFile],
];

/** With the two LoRAs, at the strengths of the result `both`. */
async function openWithLoras(name) {
  const found = await openResults(name);
  const both = [];
  for (const [lora, strength] of Object.entries({ style: 0.7, face: -0.5 })) {
    const path = join(found.folder, `${lora}.safetensors`);
    both.push({ path: await saveAsDiffusers(path, await drawLora(lora, found.weights)), strength });
  }
  return { ...found, both };
}

describeDevices("LoRAs", (device) => {
  for (const [name, rename] of FAMILIES) {
    test.each([
      [undefined, true, 0.02],
      ["int8", false, 0.05],
    ])(`every naming gives diffusers' latents for ${name}, quantize: %s`, async (quantize, mergeLoras, allowed) => {
      const { folder, weights, request, results } = await openResults(name);
      using pipeline = await loadPipeline(folder, { device, quantize, mergeLoras });
      const choices = await saveInEveryNaming(folder, await drawLora("style", weights), rename);
      // The others differ from these three only in how their keys are spelled.
      for (const naming of quantize || name !== FLUX ? ["diffusers", "kohya", "ComfyUI"] : Object.keys(choices)) {
        const picture = await denoised(pipeline, { ...request, loras: [choices[naming]] });
        expect(await errorOf(picture, results.style), naming).toBeLessThan(allowed);
        expect(await errorOf(picture, results.plain), naming).toBeGreaterThan(0.2);
      }
    });

    test.each([
      [undefined, false, 0.02],
      ["int8", true, 0.05],
    ])(`two add up for ${name}, quantize: %s, and leave no trace`, async (quantize, mergeLoras, allowed) => {
      const { folder, request, results, both } = await openWithLoras(name);
      using pipeline = await loadPipeline(folder, { device, quantize, mergeLoras });
      const before = await denoised(pipeline, request);
      expect(await errorOf(await denoised(pipeline, { ...request, loras: both }), results.both)).toBeLessThan(allowed);
      expect(await denoised(pipeline, { ...request, loras: [{ ...both[0], strength: 0 }] })).toEqual(before);
    });
  }

  test.each([
    ["INT8", 0.05],
    ["scaled FP8", 0.1],
  ])("those in diffusers' naming merge into a single file in %s", async (format, allowed) => {
    const { folder, weights, request, results, both } = await openWithLoras(FLUX);
    const transformer = join(folder, "single.safetensors");
    await saveTensors(transformer, await storedAs(format, asFlux(weights)));
    using pipeline = await loadPipeline(folder, { device, transformer, mergeLoras: true });
    expect(await errorOf(await denoised(pipeline, { ...request, loras: both }), results.both)).toBeLessThan(allowed);
  });

  test("ComfyUI's differences give the model that has them in its weights", async () => {
    const { folder, weights, request, results } = await openResults(FLUX);
    const changed = asFlux(weights);
    const differences = {};
    for (const [name, it] of Object.entries(changed)) {
      if (it.shape.length > 1 && !/img_in|final_layer|img_attn.proj/.test(name)) continue;
      const y = await seeded(`${name} difference`, it.shape);
      differences[`diffusion_model.${name.replace(/(weight|scale)$/, "diff").replace(/bias$/, "diff_b")}`] = y;
      changed[name] = scaledAdd({ x: it, y, scale: cpu.empty(it.shape.slice(-1), "float32").fill(0.5) });
    }
    const [path, transformer] = ["lora", "changed"].map((it) => join(folder, `${it}.safetensors`));
    await saveTensors(path, differences);
    await saveTensors(transformer, changed);
    using pipeline = await loadPipeline(folder, { device });
    using other = await loadPipeline(folder, { device, transformer });
    const picture = await denoised(pipeline, { ...request, loras: [{ path, strength: 0.5 }] });
    const want = cpu.tensor((await denoised(other, request)).latents, results.plain.shape, "float32");
    expect(await errorOf(picture, want)).toBeLessThan(0.02);
    expect(await errorOf(picture, results.plain)).toBeGreaterThan(0.2);
  });

  test("requests that overlap keep their own, one that waits can be stopped, and nothing leaks", async () => {
    const { folder, request, results, both } = await openWithLoras(FLUX);
    const { liveBytes } = device.memory();
    const pipeline = await loadPipeline(folder, { device, mergeLoras: true });
    const stopping = new AbortController();
    const events = [];
    let later = [];
    function onStep({ done }) {
      if (done > 1) return stopping.abort(new Error("enough"));
      later = [
        pipeline.generate({ ...request, loras: both, signal: stopping.signal }).catch((it) => events.push(it.message)),
        pipeline.generate({ ...request, loras: [{ path: both[0].path }] }),
        pipeline.generate(request),
      ];
    }
    const first = await pipeline.generate({ ...request, loras: both, onStep });
    const [, style, plain] = await Promise.all(later);
    expect(events).toEqual(["enough"]);
    for (const [name, picture] of Object.entries({ both: first, style, plain }))
      expect(await errorOf(picture, results[name]), name).toBeLessThan(0.02);
    pipeline.dispose();
    expect(device.memory().liveBytes).toBeLessThanOrEqual(liveBytes);
  });
});

test("a file that was written again is read again, and one that holds NaN is an error", async () => {
  const { folder, request } = await openResults(FLUX);
  using pipeline = await loadPipeline(folder, { device: cpu });
  const path = join(folder, "checkpoint.safetensors");
  async function generateWith(value) {
    await saveTensors(path, { "proj_out.diff_b": cpu.empty([64], "float32").fill(value) });
    return pipeline.generate({ ...request, steps: 1, loras: [{ path }] });
  }
  expect((await generateWith(1)).metadata.loras).toEqual([{ name: "checkpoint.safetensors", strength: 1 }]);
  await expectFailure(generateWith(NaN), "ERR_FORMAT", "one holds NaN");
});

test("a file that is replaced between its check and its use is an error", async () => {
  const { folder, request, both } = await openWithLoras(FLUX);
  using pipeline = await loadPipeline(folder, { device: cpu });
  using _ = vi
    .spyOn(EncoderMemory.prototype, "makeRoom")
    .mockImplementation(() => copyFileSync(both[0].path, both[1].path));
  await expectFailure(pipeline.generate({ ...request, loras: [both[1]] }), "ERR_FILE", "changed during the request");
});

test("a copy of the weights that cannot fit is refused, with the way out", async () => {
  const { folder, request, both } = await openWithLoras(FLUX);
  using pipeline = await loadPipeline(folder, { device: cpu, mergeLoras: true });
  using _ = vi.spyOn(cpu, "memory").mockReturnValue({ freeBytes: 5e6, reservedBytes: 0, liveBytes: 0 });
  await expectFailure(pipeline.generate({ ...request, loras: both }), "ERR_OUT_OF_MEMORY", "try mergeLoras: false");
});
