// Folders as diffusers saves them, for the cases of tools/oracle/make_diffusion_cases.py.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { crc32 } from "node:zlib";
import { listTensors, loadTensors, saveTensors } from "@warpfuse/core";
import { convRot } from "@warpfuse/core/kit";
import { concat } from "@warpfuse/layers";
import { cpu, temporaryFolder } from "@warpfuse/testing";
import sharp from "sharp";

async function drawn(name, shape) {
  if (shape.length > 1)
    return cpu.randn(shape, "bfloat16", {
      seed: crc32(name),
      std: shape.slice(1).reduce((a, b) => a * b) ** -0.5 / (name.endsWith("SelfAttention.q.weight") ? 8 : 1),
    });
  const noise = await cpu.randn(shape, "float32", { seed: crc32(name), std: 0.2 }).toArray();
  return cpu.tensor(
    noise.map((it) => it + Number(name.endsWith("weight"))),
    shape,
    "bfloat16",
  );
}

// This module loads again for each test file, and the weights outlast it.
globalThis.seededBytes ??= new Map();
const { seededBytes } = globalThis;

/** Most tests open the same cases, so each weight is drawn once. */
export async function seeded(name, shape) {
  const key = `${name} ${shape}`;
  if (!seededBytes.has(key)) seededBytes.set(key, await (await drawn(name, shape)).toBytes());
  return cpu.fromBytes(seededBytes.get(key), shape, "bfloat16");
}

export async function asPng(bytes) {
  const [height, width, channels = 1] = bytes.shape;
  return sharp(await bytes.toBytes(), { raw: { width, height, channels } })
    .png()
    .toBuffer();
}

/** One of a case's JSON files, without a folder. */
export async function configOf(name, file) {
  const { metadata } = await listTensors(new URL(`fixtures/${name}.safetensors`, import.meta.url));
  const json = JSON.parse(metadata.case).files[file];
  return typeof json === "string" ? JSON.parse(json) : json;
}

/** `changes` go into the configs, by file. The folder lasts until the test ends. */
export async function openCase(name, changes = {}, { hasEncoders = true } = {}) {
  const { tensors, metadata } = await loadTensors(new URL(`fixtures/${name}.safetensors`, import.meta.url), {
    device: cpu,
  });
  const { files, shapes, factors = {}, request } = JSON.parse(metadata.case);
  const { latents, pixels, source, text, pooled, ...inputs } = tensors;
  const folder = temporaryFolder();
  for (const [file, json] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, file)), { recursive: true });
    writeFileSync(join(folder, file), typeof json === "string" ? json : JSON.stringify({ ...json, ...changes[file] }));
  }
  const parts = Object.keys(shapes).filter((it) => hasEncoders || !it.startsWith("text"));
  const weights = Object.fromEntries(parts.map((part) => [part, {}]));
  for (const [part, own] of Object.entries(weights)) {
    for (const [key, shape] of Object.entries(shapes[part])) own[key] = await seeded(key, shape);
    for (const [key, factor] of Object.entries(factors))
      own[key]?.write((await own[key].toArray()).map((it) => it * factor));
    await saveTensors(
      join(folder, part, part.startsWith("text") ? "model.safetensors" : "diffusion_pytorch_model.safetensors"),
      own,
    );
  }
  const references = Object.keys(inputs).filter((it) => it.startsWith("source "));
  const image = references.length
    ? await Promise.all(references.sort().map((it) => asPng(inputs[it])))
    : source && (await asPng(source));
  for (const it of references) delete inputs[it];
  return {
    folder,
    weights: weights.transformer,
    parts: weights,
    latents,
    pixels,
    text,
    pooled,
    request: { ...request, ...inputs, image },
  };
}

const RENAMINGS = [
  [/^x_embedder/, "img_in"],
  [/^context_embedder/, "txt_in"],
  [
    /^time\w+\.(time|guidance|text)\w+\.linear_(.)/,
    (_, kind, i) => `${kind.replace("text", "vector")}_in.${i === "1" ? "in" : "out"}_layer`,
  ],
  [/^norm_out.linear/, "final_layer.adaLN_modulation.1"],
  [/^proj_out/, "final_layer.linear"],
  [/^(single.*)(attn.to_.|proj_mlp)/, "$1linear1"],
  [/^(single.*)proj_out/, "$1linear2"],
  [/^(single.*)norm.linear/, "$1modulation.lin"],
  [/^(single.*)attn.norm_/, "$1norm."],
  [/norm1(_context)?.linear/, (_, text) => `${text ? "txt" : "img"}_mod.lin`],
  [/ff(_context)?.net.(.)(.proj)?/, (_, text, i) => `${text ? "txt" : "img"}_mlp.${i}`],
  [/attn.to_add_out/, "txt_attn.proj"],
  [/attn.to_out.0/, "img_attn.proj"],
  [/attn.add_._proj/, "txt_attn.qkv"],
  [/attn.to_./, "img_attn.qkv"],
  [/attn.norm_(added_)?/, (_, text) => `${text ? "txt" : "img"}_attn.norm.`],
  [/norm.q\./, "norm.query_norm."],
  [/norm.k\./, "norm.key_norm."],
  [/^single_transformer_/, "single_"],
  [/^transformer_/, "double_"],
];

/** In Black Forest Labs' naming, where q, k, v and the MLP are joined, and the last modulation's halves swapped. */
export function asSingleFile(weights, prefix, normEnding) {
  const parts = {};
  const rankOf = (name) => ["q", "k", "v", "mlp"].indexOf(name.match(/(?:to|add|proj)_(q|k|v|mlp)[._]/)?.[1]);
  for (const [name, it] of Object.entries(weights).sort(([a], [b]) => rankOf(a) - rankOf(b))) {
    const renamed = RENAMINGS.reduce((text, [from, to]) => text.replace(from, to), name).replace(
      "_norm.weight",
      `_norm.${normEnding}`,
    );
    const half = it.shape[0] / 2;
    parts[renamed] = [
      ...(parts[renamed] ?? []),
      ...(name.startsWith("norm_out") ? [it.narrow(0, half, half), it.narrow(0, 0, half)] : [it]),
    ];
  }
  const stacked = Object.entries(parts).map(([name, all]) => {
    const whole = cpu.empty(
      all[0].shape.with(
        0,
        all.reduce((sum, { shape }) => sum + shape[0], 0),
      ),
      "bfloat16",
    );
    all.reduce((first, it) => first + whole.narrow(0, first, it.shape[0]).copyFrom(it).shape[0], 0);
    return [prefix + name, whole];
  });
  return Object.fromEntries(stacked);
}

/** Qwen-Image's weights with the prefix, and the MLP's joined layer, of ComfyUI's files. */
export function asComfyFile(weights) {
  const entries = Object.entries(weights).filter(([name]) => !name.includes("img_mlp.proj"));
  return Object.fromEntries(
    entries.map(([name, it]) => [
      `model.diffusion_model.${name.replace("gate_layer", "gate_up")}`,
      name.includes("gate_layer") ? concat([it, weights[name.replace("gate_layer", "proj")]], 0) : it,
    ]),
  );
}

function nibblesOf(codes) {
  const bytes = new Uint8Array(codes.length / 2);
  for (let i = 0; i < bytes.length; i++) bytes[i] = (codes[2 * i] & 15) | (codes[2 * i + 1] << 4);
  return bytes;
}

/**
 * A single file's tensors as quantised files hold them. Plain FP8 casts every tensor; the others, the blocks' matrices.
 */
export async function storedAs(format, tensors) {
  const stored = {};
  for (const [name, it] of Object.entries(tensors)) {
    stored[name] = format === "plain FP8" ? it.cast("float8_e4m3fn") : it;
    if (format === "plain FP8" || it.shape.length < 2 || !name.includes("_blocks.")) continue;
    const layer = name.slice(0, -"weight".length);
    const rotate = format === "scaled FP8" ? undefined : 64;
    const values = convRot(await it.toArray(), rotate);
    let most = 0;
    for (let i = 0; i < values.length; i++) most = Math.max(most, Math.abs(values[i]));
    const step = most / { "scaled FP8": 448, INT8: 127, INT4: 7 }[format];
    const codes = values.slice();
    for (let i = 0; i < codes.length; i++) codes[i] = rotate ? Math.round(codes[i] / step) : codes[i] / step;
    stored[name] =
      format === "INT4"
        ? cpu.fromBytes(nibblesOf(codes), [it.shape[0], it.shape[1] / 2], "int8")
        : cpu.tensor(codes, it.shape, rotate ? "int8" : "float8_e4m3fn");
    stored[`${layer}${rotate ? "weight_scale" : "scale_weight"}`] = cpu.tensor([step], [], "float32");
    const description = {
      format: format === "INT4" ? "convrot_w4a4" : "int8_tensorwise",
      convrot: true,
      convrot_groupsize: rotate,
    };
    const bytes = Buffer.from(JSON.stringify(description));
    if (rotate) stored[`${layer}comfy_quant`] = cpu.fromBytes(bytes, [bytes.length], "uint8");
  }
  return { ...stored, ...(format === "scaled FP8" && { scaled_fp8: cpu.zeros([0], "float8_e4m3fn") }) };
}
