// The LoRAs of tools/oracle/make_lora_cases.py, as each trainer saves them.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { loadTensors, saveTensors } from "@warpfuse/core";
import { relativeError } from "@warpfuse/core/kit";
import { cpu } from "@warpfuse/testing";
import { expect, vi } from "vitest";
import { Denoiser } from "../dist/pipeline/Denoiser.js";
import { openCase, seeded } from "./folders.ts";

/** A case's folder, with a short request, and diffusers' latents for what `results` names. */
export async function openResults(name) {
  const { folder, weights } = await openCase(name, {}, { hasEncoders: false });
  const { tensors } = await loadTensors(new URL(`fixtures/${name}.results.safetensors`, import.meta.url), {
    device: cpu,
  });
  const { promptEmbeds, pooledEmbeds, noise, ...results } = tensors;
  return { folder, weights, results, request: { promptEmbeds, pooledEmbeds, noise, width: 64, height: 32, steps: 2 } };
}

/** A request's `latents`. It ends before the decoder, which would take most of the time. */
export async function denoised(pipeline, request) {
  const { denoise } = Denoiser.prototype;
  const made = new Error("the latents are made");
  using _ = vi.spyOn(Denoiser.prototype, "denoise").mockImplementation(async function (...args) {
    using latents = (await denoise.apply(this, args)).latents;
    throw Object.assign(made, { latents: await latents.toArray() });
  });
  await expect(pipeline.generate(request)).rejects.toBe(made);
  return { latents: made.latents };
}

export async function errorOf({ latents }, want) {
  using got = cpu.tensor(latents, want.shape, "float32");
  return await relativeError(got, want);
}

const LORAS = {
  style: [/./, { r: 4, lora_alpha: 1 }],
  face: [/\.to_[qv]$/, { r: 9, lora_alpha: 3, use_rslora: true, alpha_pattern: { "attn.to_v": 6 } }],
};

/** Layers that other namings fuse, and so give one down matrix. */
const FUSED = [
  [/(single.*)proj_mlp/, "$1attn.to_q"],
  [/to_[kv]$/, "to_q"],
  [/add_[kv]_/, "add_q_"],
  [/img_mlp\.proj$/, "img_mlp.gate_layer"],
];

/** `layers` has `[name, down, up]` in diffusers' naming. */
export async function drawLora(name, weights) {
  const [pattern, config] = LORAS[name];
  const layers = [];
  for (const [key, { shape }] of Object.entries(weights)) {
    const layer = key.replace(/\.weight$/, "");
    if (shape.length !== 2 || !pattern.test(layer)) continue;
    const first = (name === "style" ? FUSED : []).reduce((text, [from, to]) => text.replace(from, to), layer);
    const down = await seeded(`${name} ${first} down`, [config.r, shape[1]]);
    layers.push([layer, down, await seeded(`${name} ${layer} up`, [shape[0], config.r])]);
  }
  return { layers, config };
}

/** `rename` gives a model's weights in the naming of its single files. */
function fused(layers, rename) {
  const ups = rename(Object.fromEntries(layers.map(([name, , up]) => [`${name}.weight`, up])));
  const downs = rename(Object.fromEntries(layers.map(([name, down]) => [`${name}.weight`, down])));
  const [[, { shape }]] = layers;
  return Object.entries(ups).map(([key, up]) => {
    // Joined layers share a down matrix, and swapped outputs leave it as it is.
    const down = key.includes("adaLN") ? layers.find(([name]) => name === "norm_out.linear")[1] : downs[key];
    return [key.replace(/^model\.diffusion_model\.|\.weight$/g, ""), down.narrow(0, 0, shape[0]), up];
  });
}

function tensorsOf(layers, stemOf, [downEnding, upEnding], alpha) {
  const entries = layers.flatMap(([name, down, up]) => [
    [`${stemOf(name)}.${downEnding}.weight`, down],
    [`${stemOf(name)}.${upEnding}.weight`, up],
    ...(alpha ? [[`${stemOf(name)}.alpha`, alpha]] : []),
  ]);
  return Object.fromEntries(entries);
}

const PEFT = ["lora_A", "lora_B"];
const KOHYA = ["lora_down", "lora_up"];
const under = (root) => (name) => root + name;
const flatUnder = (root) => (name) => root + name.replaceAll(".", "_");

export async function saveAsDiffusers(path, { layers, config }) {
  const header = Object.fromEntries(Object.entries(config).map(([key, it]) => [`transformer.${key}`, it]));
  const metadata = { lora_adapter_metadata: JSON.stringify(header) };
  await saveTensors(path, tensorsOf(layers, under("transformer."), PEFT), { metadata });
  return path;
}

/** By naming. A file without an alpha has its scale in `strength`. */
export async function saveInEveryNaming(folder, lora, rename) {
  const { layers, config } = lora;
  const strength = config.lora_alpha / config.r;
  const alpha = (dtype) => cpu.tensor([config.lora_alpha], [], dtype);
  const single = fused(layers, rename);
  mkdirSync(join(folder, "peft"));
  writeFileSync(join(folder, "peft/adapter_config.json"), JSON.stringify({ peft_type: "LORA", ...config }));
  const choices = { diffusers: { path: await saveAsDiffusers(join(folder, "diffusers.safetensors"), lora) } };
  for (const [name, tensors, more] of [
    ["peft/adapter_model", tensorsOf(layers, under("base_model.model."), PEFT)],
    ["a named adapter", tensorsOf(layers, under(""), ["lora_A.default", "lora_B.default"]), { strength }],
    ["kohya", tensorsOf(single, flatUnder("lora_unet_"), KOHYA, alpha("float16"))],
    ["kohya on diffusers' names", tensorsOf(layers, flatUnder("lora_transformer_"), KOHYA, alpha("int32"))],
    ["ComfyUI", tensorsOf(single, under("diffusion_model."), KOHYA, alpha("float32"))],
    ["ComfyUI with PEFT's endings", tensorsOf(single, under("diffusion_model."), PEFT), { strength }],
  ]) {
    choices[name] = { path: join(folder, `${name}.safetensors`), ...more };
    await saveTensors(choices[name].path, tensors);
  }
  return choices;
}
