// The decoder of Qwen2.5-VL and Qwen3-VL, run once over a prompt for its last hidden states.
import type { Device, FloatDType, Tensor } from "@warpfuse/core";
import { attentionRules, layerRules, normedBranch, split, swigluBranch, TensorRule } from "@warpfuse/layers";
import { addRmsNorm, type RopeTable, rmsNorm, scaledAdd } from "@warpfuse/ops";
import type { Half } from "../models/networks.ts";
import type { PassOf } from "./EncoderMemory.ts";
import { attend, causalRanges, embedded, numbered } from "./parts.ts";
import type { QwenTextConfig } from "./qwenConfig.ts";

export interface QwenPrompt {
  readonly ids: readonly number[];
  /** 0 for padding. */
  readonly mask: readonly number[];
  /** Each token's time, row and column. */
  readonly positions: readonly (readonly number[])[];
  /**
   * `features` are `[planes, tokens, width]`, for the tokens from `first` on. The first plane stands in for their
   * embeddings, and each later one is added to their states after one more layer (DeepStack).
   */
  readonly images: readonly { readonly first: number; readonly features: Half }[];
}

/** In the naming that the `stored` tensors show. */
export function qwenTextTable(config: QwenTextConfig, stored: readonly string[]) {
  const root = stored.some((it) => it.startsWith("model.language_model.")) ? "model.language_model." : "model.";
  return {
    first: new TensorRule(`${root}embed_tokens.weight`, [config.vocabulary, config.width]),
    layers: numbered(config.layers, (i) => `${root}layers.${i}.`).map((at) => ({
      ...layerRules(at, attentionRules(`${at}self_attn.`, config.width, config), config),
      headNorms: config.normedHeads.map((it) => new TensorRule(`${at}self_attn.${it}_norm.weight`, [config.headSize])),
    })),
    last: new TensorRule(`${root}norm.weight`, [config.width]),
  };
}

/** mRoPE has plain RoPE's frequencies, and gives each one of three coordinates. */
function mropeTable(
  device: Device,
  { headSize, theta, axes }: QwenTextConfig,
  positions: QwenPrompt["positions"],
): RopeTable {
  const frequencies = axes.map((_, i) => theta ** ((-2 * i) / headSize));
  const [cos, sin] = [Math.cos, Math.sin].map((turn) => {
    const values = new Float32Array(positions.length * axes.length);
    for (const [token, position] of positions.entries()) {
      for (let i = 0; i < axes.length; i++) values[token * axes.length + i] = turn(position[axes[i]] * frequencies[i]);
    }
    return device.fromBytes(values, [positions.length, axes.length], "float32");
  });
  return { cos, sin };
}

/** Gives `[T, width]`. */
export function qwenTextPass(
  config: QwenTextConfig,
  { ids, mask, positions, images }: QwenPrompt,
): PassOf<ReturnType<typeof qwenTextTable>, "cos" | "sin" | "keyRanges" | "keyMask"> {
  const { norm, heads, kvHeads, headSize } = config;

  function normHeads(projected: Half, weights: readonly Tensor<FloatDType>[]): Half {
    const parts = split(projected.reshape([ids.length, -1, headSize]), 1, [heads, kvHeads, kvHeads]);
    for (const [i, weight] of weights.entries()) rmsNorm({ x: parts[i], weight }, { ...norm, out: parts[i] });
    return projected;
  }

  function addFeatures(x: Half, plane: number): void {
    for (const { first, features } of images.filter((it) => plane < it.features.shape[0])) {
      const rows = x.narrow(0, first, features.shape[1]);
      const scale = x.device.empty([config.width], "float32").fill(1);
      scaledAdd({ x: rows, y: features.select(0, plane), scale }, { out: rows });
    }
  }

  return {
    first(embeddings, device) {
      const x = embedded(embeddings, ids);
      for (const { first, features } of images) x.narrow(0, first, features.shape[1]).copyFrom(features.select(0, 0));
      const masks = { keyRanges: causalRanges(device, ids.length), keyMask: device.tensor(mask, [ids.length], "bool") };
      return { x, ...masks, ...mropeTable(device, config, positions) };
    },
    layer({ mixerNorm, mixer: { input, output }, headNorms, ...mlp }, stream, shared, index) {
      const mixed = normedBranch(stream, mixerNorm, norm, input, (x) =>
        output.forward(attend(normHeads(input.forward(x), headNorms), config, shared)),
      );
      const next = swigluBranch(mixed, mlp, norm);
      addFeatures(next.x, index + 1);
      return next;
    },
    last(weight, stream) {
      const { data, sum = stream.x.contiguous() } = addRmsNorm({ ...stream, weight }, norm);
      return (config.givesNormedStates ? data : sum) as Half;
    },
  };
}
