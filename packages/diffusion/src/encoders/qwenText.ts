// Qwen2.5-VL's decoder, run once over a prompt for its last hidden states.
import type { Device } from "@warpfuse/core";
import { attentionRules, layerRules, normedBranch, swigluBranch, TensorRule } from "@warpfuse/layers";
import { addRmsNorm, type RopeTable } from "@warpfuse/ops";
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
  /** Rows that stand in for the tokens from `first` on. */
  readonly image?: { readonly first: number; readonly rows: Half } | undefined;
}

/** In the naming that the `stored` tensors show. */
export function qwenTextTable(config: QwenTextConfig, stored: readonly string[]) {
  const root = stored.some((it) => it.startsWith("model.language_model.")) ? "model.language_model." : "model.";
  return {
    first: new TensorRule(`${root}embed_tokens.weight`, [config.vocabulary, config.width]),
    layers: numbered(config.layers, (i) => `${root}layers.${i}.`).map((at) =>
      layerRules(at, attentionRules(`${at}self_attn.`, config.width, config), config),
    ),
    last: new TensorRule(`${root}norm.weight`, [config.width]),
  };
}

/** mRoPE has plain RoPE's frequencies, and gives each section of them another coordinate. */
function mropeTable(
  device: Device,
  { headSize, theta, sections }: QwenTextConfig,
  positions: QwenPrompt["positions"],
): RopeTable {
  const axes = sections.flatMap((length, axis) => numbered(length, () => axis));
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
  { ids, mask, positions, image }: QwenPrompt,
): PassOf<ReturnType<typeof qwenTextTable>, "cos" | "sin" | "keyRanges" | "keyMask"> {
  const { norm } = config;
  return {
    first(embeddings, device) {
      const x = embedded(embeddings, ids);
      if (image) x.narrow(0, image.first, image.rows.shape[0]).copyFrom(image.rows);
      const masks = { keyRanges: causalRanges(device, ids.length), keyMask: device.tensor(mask, [ids.length], "bool") };
      return { x, ...masks, ...mropeTable(device, config, positions) };
    },
    layer({ mixerNorm, mixer: { input, output }, ...mlp }, stream, shared) {
      const mixed = normedBranch(stream, mixerNorm, norm, input, (x) =>
        output.forward(attend(input.forward(x), config, shared)),
      );
      return swigluBranch(mixed, mlp, norm);
    },
    last: (weight, stream) => addRmsNorm({ ...stream, weight }, norm).data as Half,
  };
}
