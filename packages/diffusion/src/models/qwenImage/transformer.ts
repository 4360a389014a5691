// Qwen-Image 2.1's transformer. The prompt's tokens see neither the time nor the noisy ones, so they pass through the
// blocks once, and each step runs the noisy tokens alone against their keys and values.
import { type Device, scope } from "@warpfuse/core";
import { concat, split } from "@warpfuse/layers";
import { adaLayerNorm, addRmsNorm, rope, silu, tanh } from "@warpfuse/ops";
import { jointAttention, sdpa } from "@warpfuse/sdpa-d192";
import type { Blueprint, Half, Latents, PromptContext, StepInputs, Transformer } from "../networks.ts";
import { timeFeatures } from "../timeFeatures.ts";
import { HEAD_SIZE } from "../transformerConfig.ts";
import { COMFY_EXTRAS, rootOf, withWideNorms } from "../transformerFiles.ts";
import { promptSegments, type Segment } from "./sequence.ts";
import { type Block, type QwenImageConfig, type QwenImageWeights, qwenImageTable } from "./transformerTable.ts";

interface Model extends QwenImageWeights {
  readonly config: QwenImageConfig;
  /** Of the steps' attention. */
  readonly precision: "float" | "fp8";
}

/** A row of `modulations`, which all blocks share. The model has no shift, so that chunk holds zeros. */
const CHUNKS = ["scale", "gate", "mlpScale", "mlpGate", "finalScale", "shift"] as const;
type Modulation = Record<(typeof CHUNKS)[number], Half>;

const chunksOf = (row: Half): Modulation =>
  Object.fromEntries(CHUNKS.map((name, i) => [name, row.select(0, i)])) as Modulation;

function modulations(model: Model, device: Device, sigmas: readonly number[]): Half {
  const { width } = model.config;
  return scope(() => {
    const hidden = silu({ x: model.time[0].forward(timeFeatures(device, sigmas)) });
    const condition = silu({ x: model.time[1].forward(hidden, { outDtype: "float32" }) }).cast("bfloat16");
    const all = device.zeros([sigmas.length, CHUNKS.length * width], "float32");
    const [ofBlocks, finalScale] = split(all, 1, [4 * width, width]);
    model.modulation.forward(condition, { out: ofBlocks });
    model.finalModulation.forward(condition, { out: finalScale });
    const gates = ofBlocks.reshape([sigmas.length, 2, 2, width]).select(2, 1);
    tanh({ x: gates }, { out: gates });
    return all.cast("bfloat16").reshape([sigmas.length, CHUNKS.length, width]);
  });
}

const inHeads = (x: Half): Half => x.reshape([1, x.shape[0], x.shape[1] / HEAD_SIZE, HEAD_SIZE]);

/** A block up to its attention: writes queries, keys and values side by side into `out`. */
function project({ qkv }: Block, x: Half, { scale, shift }: Modulation, eps: number, out: Half): void {
  qkv.forward(adaLayerNorm({ x, shift, scale }, { eps, ...qkv.format }), { out });
}

/** The rest of a block, which updates `x` in place. */
function finish({ output, gateUp, down }: Block, x: Half, attended: Half, modulation: Modulation, eps: number): void {
  const { gate, mlpScale, mlpGate, shift } = modulation;
  output.forward(attended.reshape(x.shape), { gate, residual: x, out: x });
  const normed = adaLayerNorm({ x, shift, scale: mlpScale }, { eps, ...gateUp.format });
  down.forward(gateUp.swiglu(normed, down.format), { gate: mlpGate, residual: x, out: x });
}

function embedPrompt(model: Model, embeddings: Half, segments: readonly Segment[]): Half {
  const { width, eps } = model.config;
  const [first, second] = model.text;
  const normed = addRmsNorm({ x: embeddings, weight: model.textNorm }, { eps, weightOffset: 1 });
  const text = second.forward(first.gelu(normed, embeddings.device.empty([embeddings.shape[0], width], "bfloat16")));
  const rowsOf = (it: Segment): Half =>
    "reference" in it
      ? model.image.forward(it.reference.latents.select(0, 0).cast("bfloat16"))
      : text.narrow(0, it.first, it.length);
  return concat(segments.map(rowsOf), 0);
}

/** Each token sees those before it, and a reference's tokens also see one another. */
function attendInOrder(q: Half, k: Half, v: Half, segments: readonly Segment[]): Half {
  const attended = q.device.empty(q.shape, "bfloat16");
  let first = 0;
  for (const segment of segments) {
    const [own, out] = [q, attended].map((it) => it.narrow(1, first, segment.length));
    first += segment.length;
    const mask = "reference" in segment ? {} : ({ causal: true, align: "bottom-right" } as const);
    sdpa({ q: own, k: k.narrow(1, 0, first), v: v.narrow(1, 0, first) }, { ...mask, out: { out } });
  }
  return attended;
}

/** `[blocks, tokens, 2 * width]`: the keys, before their norm and RoPE, and the values. */
function cachePrompt(model: Model, embeddings: Half, { references, ...angles }: PromptContext): Half {
  const { device } = embeddings;
  const { width, eps } = model.config;
  return scope(() => {
    const segments = promptSegments(embeddings.shape[0], references);
    const x = scope(() => embedPrompt(model, embeddings, segments));
    const [tokens] = x.shape;
    const [cos, sin] = [angles.cos, angles.sin].map((it) => it.narrow(0, 0, tokens));
    const modulation = chunksOf(modulations(model, device, [0]).select(0, 0));
    const cache = device.empty([model.blocks.length, tokens, 2 * width], "bfloat16");
    const projected = device.empty([tokens, 3 * width], "bfloat16");
    const [q, k, v] = split(projected, 1, [width, width, width]).map(inHeads);
    for (const [i, block] of model.blocks.entries()) {
      scope(() => {
        project(block, x, modulation, eps, projected);
        cache.select(0, i).copyFrom(projected.narrow(1, width, 2 * width));
        if (i === model.blocks.length - 1) return;
        rope({ x: q, cos, sin, weight: block.qNorm }, { eps, out: q });
        rope({ x: k, cos, sin, weight: block.kNorm }, { eps, out: k });
        finish(block, x, attendInOrder(q, k, v, segments), modulation, eps);
      });
    }
    return cache;
  });
}

function velocity(model: Model, { text: cache, image, modulation: row, cos, sin }: StepInputs): Latents {
  const { config, precision } = model;
  const { width, eps } = config;
  const [, cached] = cache.shape;
  const [noisy] = image.shape;
  return scope(() => {
    const modulation = chunksOf(row);
    const x = model.image.forward(image);
    const projected = x.device.empty([cached + noisy, 3 * width], "bfloat16");
    const [ofPrompt, ofNoisy] = split(projected, 0, [cached, noisy]);
    const q = inHeads(ofNoisy.narrow(1, 0, width));
    const [, k, v] = split(projected, 1, [width, width, width]).map(inHeads);
    for (const [i, block] of model.blocks.entries()) {
      scope(() => {
        const { qNorm, kNorm } = block;
        ofPrompt.narrow(1, width, 2 * width).copyFrom(cache.select(0, i));
        project(block, x, modulation, eps, ofNoisy);
        const attended = jointAttention({ q, k, v, cos, sin, qNorm, kNorm }, { firstQuery: cached, precision, eps });
        finish(block, x, attended, modulation, eps);
      });
    }
    const normed = adaLayerNorm({ x, shift: modulation.shift, scale: modulation.finalScale }, { eps });
    return model.output.forward(normed, { outDtype: "float32" });
  });
}

/** What memory is set aside for. */
const TEXT_TOKENS = 1024;

function stepBytes(
  { width, mlpWidth, blocks }: QwenImageConfig,
  noisy: number,
  references: number,
  prompts: number,
): number {
  const cached = references + TEXT_TOKENS;
  // A block holds up to eight rows of the width for each token, and in FP8 nearly three of its MLP's.
  const activations = (8 * width + 3 * mlpWidth) * Math.max(noisy, cached) + 4 * width * Math.min(noisy, cached);
  return 2 * (activations + prompts * cached * blocks * 2 * width);
}

/** In the naming that the `stored` tensors show. Only the blocks are quantised. */
export function qwenImageTransformer(config: QwenImageConfig, stored: readonly string[]): Blueprint<Transformer> {
  const isJoined = stored.some((it) => it.includes(".img_mlp.gate_up."));
  const { blocks, floats } = qwenImageTable(config, { root: rootOf(stored), isJoined });
  return {
    groups: [{ table: blocks, isQuantizable: true, prepare: withWideNorms }, { table: floats }],
    namings: [false, true].map((it) => Object.values(qwenImageTable(config, { root: "", isJoined: it }))),
    unread: COMFY_EXTRAS,
    assemble(loaded, { attention }) {
      const model: Model = { ...loaded(floats), blocks: loaded(blocks), config, precision: attention ?? "float" };
      return {
        ropeAxes: config.ropeAxes,
        cachesPrompt: true,
        embedText: (embeddings, context) => cachePrompt(model, embeddings, context),
        modulations: (device, sigmas) => modulations(model, device, sigmas),
        velocity: (inputs) => velocity(model, inputs),
        stepBytes: (...tokens) => stepBytes(config, ...tokens),
      };
    },
  };
}
