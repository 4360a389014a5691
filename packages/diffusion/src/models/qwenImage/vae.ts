// Qwen-Image 2.1's autoencoder: a design for video, on one frame. Each level has a shortcut without weights around it.
import { type FloatDType, scope, type Tensor } from "@warpfuse/core";
import { split } from "@warpfuse/layers";
import { pixelNorm, scaledAdd } from "@warpfuse/ops";
import type { Autoencoder, Blueprint, Half, Latents } from "../networks.ts";
import { CHANNELS } from "../transformerConfig.ts";
import {
  attention,
  bytesOf,
  conv,
  imageOf,
  inTurn,
  linear,
  resnet,
  type Stage,
  withChannelsLast,
} from "../vaeParts.ts";
import { type QwenImageVaeConfig, qwenImageVaeTable, type VaeHalf } from "./vaeTable.ts";

interface Vae extends Record<"encoder" | "decoder", VaeHalf> {
  readonly config: QwenImageVaeConfig;
}

/** It only keeps a pixel of zeros finite. */
const eps = 1e-24;

const activated = (weight: Tensor<FloatDType>, x: Half): Half => pixelNorm({ x, weight }, { eps, activation: "silu" });

function middle({ resnets, norm, qkv, output }: VaeHalf["middle"]): Stage[] {
  const [before, after] = resnets.map((it) => resnet(it, activated));
  const attend: Stage = (x) => {
    const [weights, biases] = [qkv.weight, qkv.bias].map((it) => split(it, 0, Array(3).fill(x.shape[2])));
    const [q, k, v] = weights.map((weight, i) => ({ weight, bias: biases[i] }));
    return attention({ q, k, v, output }, pixelNorm({ x, weight: norm }, { eps }), x);
  };
  return [before, attend, after];
}

/** `target += factor * source` */
function addTo(target: Half, source: Half, factor = 1): void {
  const scale = target.device.empty(target.shape.slice(-1), "float32").fill(factor);
  scaledAdd({ x: target, y: source, scale }, { out: target });
}

/**
 * Pairs each pixel of every 2 x 2 in `large` with the channels of `small` that stand for it. A channel of `large` has
 * as many of them as `small` is wider. They share out the pixels of all `frames` in order, and the picture is the last
 * frame.
 */
function pairsOf(large: Half, small: Half, frames: number): Record<"ofLarge" | "ofSmall", Half>[] {
  const [rows, columns] = small.shape;
  const [, , channels] = large.shape;
  const inFours = large.reshape([rows, 2, columns, 2, channels]);
  const inGroups = small.reshape([rows, columns, channels, -1]);
  return [0, 1, 2, 3].map((place) => ({
    ofLarge: inFours.select(3, place % 2).select(1, place >> 1),
    ofSmall: inGroups.select(3, Math.floor(((4 * (frames - 1) + place) * inGroups.shape[3]) / (4 * frames))),
  }));
}

/** The shortcut averages, and the frames before the picture count as zeros. */
function levelDown({ resnets, resampler }: VaeHalf["levels"][number], frames: number): Stage {
  const stages = resnets.map((it) => resnet(it, activated));
  return (x) => {
    const y = inTurn(resampler ? [...stages, (it) => conv(resampler, it, "down")] : stages, x);
    const share = y.shape[2] / x.shape[2] / (4 * frames);
    if (resampler) for (const { ofLarge, ofSmall } of pairsOf(x, y, frames)) addTo(ofSmall, ofLarge, share);
    else addTo(y, x);
    return y;
  };
}

/** The shortcut repeats. The last level has none. */
function levelUp({ resnets, resampler }: VaeHalf["levels"][number], frames: number): Stage[] {
  const stages = resnets.map((it) => resnet(it, activated));
  if (!resampler) return stages;
  const level: Stage = (x) => {
    const y = inTurn([...stages, (it) => conv(resampler, it, "up")], x);
    for (const { ofLarge, ofSmall } of pairsOf(y, x, frames)) addTo(ofLarge, ofSmall);
    return y;
  };
  return [level];
}

function ends({ input, norm, output }: VaeHalf, between: readonly Stage[]): Stage[] {
  return [(x) => conv(input, x), ...between, (x) => conv(output, activated(norm, x))];
}

/** `offsets + x * factors`, by channel, on `[tokens, CHANNELS]`. */
function byChannel(x: Latents, factors: readonly number[], offsets: readonly number[]): Latents {
  const repeated = new Float32Array(x.shape[0] * CHANNELS);
  for (let first = 0; first < repeated.length; first += CHANNELS) repeated.set(offsets, first);
  const scale = x.device.tensor(factors, [CHANNELS], "float32");
  return scaledAdd({ x: x.device.fromBytes(repeated, x.shape, "float32"), y: x, scale });
}

function encode({ encoder, config: { frames, means, deviations } }: Vae, bytes: Tensor<"uint8">): Latents {
  const levels = encoder.levels.map((it, i) => levelDown(it, frames[i]));
  const moments = linear(encoder.mixer, inTurn(ends(encoder, [...levels, ...middle(encoder.middle)]), imageOf(bytes)));
  const mode = moments.reshape([-1, 2 * CHANNELS]).narrow(1, 0, CHANNELS);
  const factors = deviations.map((it) => 1 / it);
  const offsets = means.map((it, i) => -it * factors[i]);
  return byChannel(mode.cast("float32"), factors, offsets).reshape([1, -1, CHANNELS]);
}

function decode({ decoder, config: { frames, means, deviations } }: Vae, latents: Latents, rows: number): Half {
  const levels = decoder.levels.flatMap((it, i) => levelUp(it, frames.toReversed()[i]));
  const values = byChannel(latents.select(0, 0), deviations, means).cast("bfloat16");
  const image = linear(decoder.mixer, values.reshape([rows, -1, CHANNELS]));
  return inTurn(ends(decoder, [...middle(decoder.middle), ...levels]), image);
}

/** A norm's weight is stored as `[C, 1, 1]` or `[C, 1, 1, 1]`. */
const prepare = (it: Tensor): Tensor | false => (it.shape[1] === 1 ? it.reshape([-1]) : withChannelsLast(it));

export function qwenImageVae(config: QwenImageVaeConfig): Blueprint<Autoencoder> {
  const table = qwenImageVaeTable(config);
  const [wide, narrow] = config.channels.decoder.slice(-2);
  return {
    groups: [{ table, prepare }],
    // Only a video's later frames pass through these.
    unread: /\.time_conv\./,
    assemble(loaded) {
      const vae = { config, ...loaded(table) };
      return {
        encode: (bytes) => scope(() => encode(vae, bytes)),
        decode: (latents, { rows }) => scope(() => bytesOf(decode(vae, latents, rows))),
        // The last level's first resnet holds the most: its input, that normed, and a result.
        decodingBytes: (pixels) => 2 * pixels * (2 * wide + narrow),
      };
    },
  };
}
