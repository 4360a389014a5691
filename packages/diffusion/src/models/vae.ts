// Flux's autoencoder. Images are `[H, W, C]`, and a loaded filter is `[N, 3, 3, C]`.
import { scope, type Tensor } from "@warpfuse/core";
import { roundUp } from "@warpfuse/core/kit";
import { type Conv3x3Options, conv3x3, floatGemm } from "@warpfuse/float-gemm";
import { groupNorm, scaledAdd, softmax } from "@warpfuse/ops";
import type { Grid } from "../pipeline/Grid.ts";
import type { Autoencoder, Blueprint, Half, Latents } from "./networks.ts";
import { LATENT_CHANNELS, type VaeConfig } from "./vaeConfig.ts";
import { type VaeHalf, vaeTable } from "./vaeTable.ts";

interface Vae extends Record<"encoder" | "decoder", VaeHalf> {
  readonly config: VaeConfig;
}

type Layer = VaeHalf["norm"];
type Stage = (x: Half) => Half;

/** Attention takes as many queries at once as have this many scores. */
const MOST_SCORES = 2 ** 26;

function conv({ weight, bias }: Layer, x: Half, resample?: Conv3x3Options["resample"], residual?: Half): Half {
  return conv3x3({ x, weight: weight as Half, bias, residual }, { resample });
}

function linear({ weight, bias }: Layer, a: Half, residual?: Half): Half {
  return floatGemm({ a, weight: weight.reshape([weight.shape[0], -1]) as Half, bias, residual }) as Half;
}

function resnet({ norm1, conv1, norm2, conv2, shortcut }: VaeHalf["middle"]["resnets"][number], groups: number): Stage {
  const normed = (norm: Layer, x: Half): Half => groupNorm({ x, ...norm }, { groups, activation: "silu" });
  return (x) => {
    const hidden = scope(() =>
      normed(
        norm2,
        scope(() => conv(conv1, normed(norm1, x))),
      ),
    );
    return conv(conv2, hidden, "none", shortcut ? linear(shortcut, x) : x);
  };
}

/** One head as wide as the image. The weights of a row add up to 1, so the values' bias can come last. */
function attention({ norm, q, k, v, output }: VaeHalf["middle"]["attention"], groups: number): Stage {
  return (x) => {
    const rows = groupNorm({ x, ...norm }, { groups }).reshape([-1, x.shape[2]]);
    const [pixels, width] = rows.shape;
    const queries = linear(q, rows);
    const keys = linear(k, rows);
    const byChannel = floatGemm({ a: v.weight as Half, weight: rows });
    const attended = x.device.empty(rows.shape, "bfloat16");
    for (let first = 0, band = Math.ceil(MOST_SCORES / pixels); first < pixels; first += band) {
      scope(() => {
        const [a, out] = [queries, attended].map((it) => it.narrow(0, first, Math.min(band, pixels - first)));
        const scores = floatGemm({ a, weight: keys }, { outDtype: "float32" });
        floatGemm({ a: softmax({ x: scores }, { scale: width ** -0.5 }), weight: byChannel, bias: v.bias }, { out });
      });
    }
    return linear(output, attended.reshape(x.shape), x);
  };
}

/** Frees each stage's input as soon as it has run. */
function run(
  { input, middle, levels, norm, output }: VaeHalf,
  resample: "up" | "down",
  groups: number,
  image: Half,
): Half {
  const [before, after] = middle.resnets.map((it) => resnet(it, groups));
  const inner = [before, attention(middle.attention, groups), after];
  const outer = levels.flatMap(({ resnets, resampler }): Stage[] => [
    ...resnets.map((it) => resnet(it, groups)),
    ...(resampler ? [(x: Half) => conv(resampler, x, resample)] : []),
  ]);
  const last: Stage = (x) => conv(output, groupNorm({ x, ...norm }, { groups, activation: "silu" }));
  let x = conv(input, image);
  for (const stage of [...(resample === "up" ? [...inner, ...outer] : [...outer, ...inner]), last]) {
    using given = x;
    x = scope(() => stage(given));
  }
  return x;
}

/** `offset + x * factor` */
function affine(x: Tensor<"float32">, factor: number, offset: number): Tensor<"float32"> {
  const filled = (shape: readonly number[], value: number): Tensor<"float32"> =>
    x.device.empty(shape, "float32").fill(value);
  return scaledAdd({ x: filled(x.shape, offset), y: x, scale: filled(x.shape.slice(-1), factor) });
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

/** What `decode` gave, as RGB bytes. The cast clamps, and rounds down. */
function bytesOf(image: Half): Tensor<"uint8"> {
  return scope(() => affine(image.cast("float32").reshape([-1, 4]), 127.5, 128).cast("uint8"));
}

/** From RGB bytes `[H, W, 3]` to the packed mode of their latents. */
function encode({ encoder, config }: Vae, bytes: Tensor<"uint8">): Latents {
  return scope(() => {
    const image = bytes.device.zeros(bytes.shape.with(2, 8), "bfloat16");
    const values = affine(bytes.cast("float32").reshape([-1, 4]), 1 / 127.5, -1);
    image.narrow(2, 0, 3).copyFrom(values.cast("bfloat16").reshape(bytes.shape));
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

/** Filters come in BF16 with their channels last, padded to whole vectors. */
function withChannelsLast(filters: Tensor): Tensor | false {
  if (filters.shape.length !== 4) return false;
  const [outputs, channels, side] = filters.shape;
  const padded = filters.device.zeros([outputs, side, side, roundUp(channels, 8)], "bfloat16");
  padded.narrow(3, 0, channels).copyFrom(filters.permute(0, 2, 3, 1).cast("bfloat16"));
  return padded;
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
