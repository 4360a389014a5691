// Flux's autoencoder.
import { scope, type Tensor } from "@warpfuse/core";
import { groupNorm } from "@warpfuse/ops";
import type { Grid } from "../pipeline/Grid.ts";
import type { Autoencoder, Blueprint, Half, Latents } from "./networks.ts";
import { LATENT_CHANNELS, type VaeConfig } from "./vaeConfig.ts";
import {
  affine,
  attention,
  bytesOf,
  conv,
  imageOf,
  inTurn,
  type Layer,
  resnet,
  type Stage,
  withChannelsLast,
} from "./vaeParts.ts";
import { type VaeHalf, vaeTable } from "./vaeTable.ts";

interface Vae extends Record<"encoder" | "decoder", VaeHalf> {
  readonly config: VaeConfig;
}

function run(
  { input, middle, levels, norm, output }: VaeHalf,
  resample: "up" | "down",
  groups: number,
  image: Half,
): Half {
  const activated = (it: Layer, x: Half): Half => groupNorm({ x, ...it }, { groups, activation: "silu" });
  const [before, after] = middle.resnets.map((it) => resnet(it, activated));
  const attend: Stage = (x) => attention(middle.attention, groupNorm({ x, ...middle.attention.norm }, { groups }), x);
  const inner = [before, attend, after];
  const outer = levels.flatMap(({ resnets, resampler }): Stage[] => [
    ...resnets.map((it) => resnet(it, activated)),
    ...(resampler ? [(x: Half) => conv(resampler, x, resample)] : []),
  ]);
  const between = resample === "up" ? [...inner, ...outer] : [...outer, ...inner];
  return inTurn([(x) => conv(input, x), ...between, (x) => conv(output, activated(norm, x))], image);
}

/** From packed latents `[1, rows * columns, 64]` to `[H, W, 3]`, from -1 to 1. */
function decode({ decoder, config }: Vae, latents: Latents, rows: number): Half {
  return scope(() => {
    const patches = affine(latents, 1 / config.scale, config.shift).reshape([rows, -1, LATENT_CHANNELS, 2, 2]);
    const image = patches
      .permute(0, 3, 1, 4, 2)
      .cast("bfloat16")
      .contiguous()
      .reshape([2 * rows, -1, LATENT_CHANNELS]);
    return run(decoder, "up", config.groups, image);
  });
}

/** From RGB bytes `[H, W, 3]` to the packed mode of their latents. */
function encode({ encoder, config }: Vae, bytes: Tensor<"uint8">): Latents {
  return scope(() => {
    const image = imageOf(bytes);
    const means = run(encoder, "down", config.groups, image).narrow(2, 0, LATENT_CHANNELS).cast("float32").contiguous();
    const patches = means
      .reshape([means.shape[0] / 2, 2, -1, 2, LATENT_CHANNELS])
      .permute(0, 2, 4, 1, 3)
      .contiguous();
    return affine(patches.reshape([1, -1, 4 * LATENT_CHANNELS]), config.scale, -config.shift * config.scale);
  });
}

/** A token is 2 x 2 latent pixels, each of 8 x 8 pixels, and its values go by channel first. */
function packPixels({ rows, columns }: Grid, valueAt: (x: number, y: number) => number): Float32Array {
  const width = 4 * LATENT_CHANNELS;
  return new Float32Array(rows * columns * width).map((_, i) => {
    const token = Math.floor(i / width);
    return valueAt(16 * (token % columns) + 8 * (i & 1), 16 * Math.floor(token / columns) + 8 * ((i >> 1) & 1));
  });
}

export function fluxVae(config: VaeConfig): Blueprint<Autoencoder> {
  const { channels } = config;
  const table = vaeTable(config);
  return {
    groups: [{ table, prepare: withChannelsLast }],
    assemble(loaded) {
      const vae = { config, ...loaded(table) };
      return {
        encode: (bytes) => encode(vae, bytes),
        decode: (latents, { rows }) => scope(() => bytesOf(decode(vae, latents, rows))),
        packPixels,
        // The last level's first resnet holds the most: its input, that normed, and a result.
        decodingBytes: (pixels) => 2 * pixels * (2 * channels[1] + channels[0]),
      };
    },
  };
}
