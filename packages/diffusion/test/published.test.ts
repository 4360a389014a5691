// Checkpoints in the forms in which people have them.
import { mkdirSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { saveTensors } from "@warpfuse/core";
import { relativeError } from "@warpfuse/core/kit";
import { cpu, expectFailure, temporaryFolder } from "@warpfuse/testing";
import { expect, test, vi } from "vitest";
import { loadPipeline } from "../dist/index.js";
import { namesOf } from "../dist/namesOf.js";
import { asSingleFile, openCase } from "./folders.ts";

vi.setConfig({ testTimeout: 120_000 });

const SMALL = { width: 16, height: 16, seed: 1 };
const PROMPT = { ...SMALL, prompt: "a cat", steps: 1, maxTextTokens: 8 };

async function pictureOf(folder, request, options = {}) {
  using pipeline = await loadPipeline(folder, { device: cpu, ...options });
  return await pipeline.generate(request);
}

const mapValues = (tensors, change) =>
  Object.fromEntries(Object.entries(tensors).map(([name, it]) => [name, change(it)]));
const stemOf = (part) => (part.startsWith("text") ? "model" : "diffusion_pytorch_model");

test.each([
  ["flux-prompt", "text_encoder_2", "float8_e4m3fn"],
  ["flux-prompt", "text_encoder", "float8_e5m2"],
  ["flux-prompt", "vae", "float8_e4m3fn"],
  ["flux-prompt", "transformer", "float8_e5m2"],
  ["longcat-prompt", "text_encoder", "float8_e4m3fn"],
])("%s with its %s cast to %s gives the picture of those values in BF16", async (name, part, dtype) => {
  const { folder, parts } = await openCase(name);
  const pictures = [];
  for (const stored of ["bfloat16", dtype]) {
    const tensors = mapValues(parts[part], (it) => it.cast(dtype).cast(stored));
    await saveTensors(join(folder, part, `${stemOf(part)}.safetensors`), tensors);
    pictures.push(await pictureOf(folder, { ...PROMPT, guidance: 1 }));
  }
  expect(pictures[1]).toEqual(pictures[0]);
});

test("a T5 with scales, as ComfyUI has it, leaves its activations in BF16", async () => {
  const { folder, parts } = await openCase("flux-prompt");
  const floats = { ...parts.text_encoder_2 };
  const scaled = { ...floats, scaled_fp8: cpu.zeros([0], "float8_e4m3fn") };
  for (const name of Object.keys(floats).filter((it) => /\.([qkvo]|wi_.|wo)\.weight$/.test(it))) {
    scaled[name] = floats[name].cast("float8_e4m3fn");
    scaled[name.replace(/weight$/, "scale_weight")] = cpu.tensor([0.5], [], "float32");
    floats[name] = cpu.tensor(
      (await scaled[name].toArray()).map((it) => it / 2),
      scaled[name].shape,
      "bfloat16",
    );
  }
  const latents = [];
  for (const tensors of [floats, scaled]) {
    await saveTensors(join(folder, "text_encoder_2/model.safetensors"), tensors);
    latents.push(cpu.tensor((await pictureOf(folder, PROMPT)).latents, [64], "float32"));
  }
  // The weights are equal, so at most a rounding to BF16 may differ.
  expect(await relativeError(latents[1], latents[0])).toBeLessThan(2 ** -8);
});

test("a folder that was saved as a variant gives the same picture, and other names are listed", async () => {
  const { folder, parts } = await openCase("flux-prompt");
  const want = await pictureOf(folder, PROMPT);
  const rename = (part, from, to) => renameSync(join(folder, part, from), join(folder, part, to));
  for (const part of ["text_encoder", "text_encoder_2", "vae"])
    rename(part, `${stemOf(part)}.safetensors`, `${stemOf(part)}.fp16.safetensors`);
  const shard = "diffusion_pytorch_model.bf16-00001-of-00001.safetensors";
  rename("transformer", "diffusion_pytorch_model.safetensors", shard);
  const index = JSON.stringify({ weight_map: mapValues(parts.transformer, () => shard) });
  writeFileSync(join(folder, "transformer/diffusion_pytorch_model.safetensors.index.bf16.json"), index);
  writeFileSync(join(folder, "transformer/diffusion_pytorch_model.fp16.safetensors"), "BF16 is preferred");
  expect(await pictureOf(folder, PROMPT)).toEqual(want);
  rename("vae", "diffusion_pytorch_model.fp16.safetensors", "ae.safetensors");
  await expectFailure(pictureOf(folder, PROMPT), "ERR_FILE", '"ae.safetensors"');
});

test.each([
  ["flux-schnell", true, "FLUX.1-schnell", 4],
  ["flux-dev", false, "FLUX.1-dev", 28],
])("a single file of %s runs as what it is in the other's folder", async (name, guidance_embeds, kind, total) => {
  const own = await openCase(name);
  const other = await openCase(name, { "transformer/config.json": { guidance_embeds } });
  const transformer = join(own.folder, "merge.safetensors");
  await saveTensors(transformer, asSingleFile(own.weights, "", "scale"));
  using warned = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  const { promptEmbeds, pooledEmbeds } = own.request;
  const request = { ...SMALL, promptEmbeds, pooledEmbeds, onStep: vi.fn() };
  const picture = await pictureOf(other.folder, request, { transformer });
  expect(request.onStep).toHaveBeenLastCalledWith({ done: total, total });
  expect(picture).toEqual(await pictureOf(own.folder, request));
  expect(warned.mock.calls.map(([text]) => text)).toEqual([expect.stringContaining(`file is of ${kind}'s kind`)]);
  await expectFailure(loadPipeline(transformer), "ERR_FILE", "as `transformer`");
});

test("a model goes by the name that was typed and by that of each link, but not by its parent folder's", () => {
  const root = temporaryFolder();
  const at = (path) => join(root, path);
  for (const it of ["1234/transformer", "models--a--Turbo/snapshots/abc", "turbo/plain"])
    mkdirSync(at(it), { recursive: true });
  writeFileSync(at("1234/transformer/diffusion_pytorch_model.safetensors"), "");
  symlinkSync("1234", at("Turbo"));
  symlinkSync("Turbo", at("current"));
  symlinkSync("models--a--Turbo/snapshots/abc", at("cached"));
  const isTurbo = (path) => namesOf(path).some((it) => /turbo/i.test(it));
  const turbos = ["Turbo", "Turbo/", "current", "cached", "Turbo/transformer/diffusion_pytorch_model.safetensors"];
  expect([...turbos, "1234", "turbo/plain"].filter((it) => isTurbo(at(it)))).toEqual(turbos);
  expect(["owner/Edit-Turbo", "turbo/Edit"].map(isTurbo)).toEqual([true, false]);
});
