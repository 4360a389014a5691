// What the autoencoders share. Images are `[H, W, C]`, and a loaded filter is `[N, 3, 3, C]`.
import { type FloatDType, scope, type Tensor } from "@warpfuse/core";
import { roundUp } from "@warpfuse/core/kit";
import { type Conv3x3Options, conv3x3, floatGemm } from "@warpfuse/float-gemm";
import { TensorRule } from "@warpfuse/layers";
import { scaledAdd, softmax } from "@warpfuse/ops";
import type { Half } from "./networks.ts";

export type Layer = Readonly<Record<"weight" | "bias", Tensor<FloatDType>>>;
export type Stage = (x: Half) => Half;

/** A weight of that shape, and a bias for each of its rows. */
export function layerRule(name: string, ...shape: number[]): Record<"weight" | "bias", TensorRule> {
  return { weight: new TensorRule(`${name}.weight`, shape), bias: new TensorRule(`${name}.bias`, [shape[0]]) };
}

export function convRule(name: string, inputs: number, outputs: number, side = 3): ReturnType<typeof layerRule> {
  return layerRule(name, outputs, inputs, side, side);
}

/** Filters come in BF16 with their channels last, padded to whole vectors. */
export function withChannelsLast(filters: Tensor): Tensor | false {
  if (filters.shape.length !== 4) return false;
  const [outputs, channels, side] = filters.shape;
  const padded = filters.device.zeros([outputs, side, side, roundUp(channels, 8)], "bfloat16");
  padded.narrow(3, 0, channels).copyFrom(filters.permute(0, 2, 3, 1).cast("bfloat16"));
  return padded;
}

export function conv({ weight, bias }: Layer, x: Half, resample?: Conv3x3Options["resample"], residual?: Half): Half {
  return conv3x3({ x, weight: weight as Half, bias, residual }, { resample });
}

const matrixOf = ({ weight }: Layer): Half => weight.reshape([weight.shape[0], -1]) as Half;

export function linear(layer: Layer, a: Half, residual?: Half): Half {
  return floatGemm({ a, weight: matrixOf(layer), bias: layer.bias, residual }) as Half;
}

type Resnet<Norm> = Record<"norm1" | "norm2", Norm> & Record<"conv1" | "conv2", Layer> & { shortcut?: Layer };

/** `activated` is a norm and then SiLU. */
export function resnet<Norm>(
  { norm1, conv1, norm2, conv2, shortcut }: Resnet<Norm>,
  activated: (norm: Norm, x: Half) => Half,
): Stage {
  return (x) => {
    const hidden = scope(() => {
      const convolved = scope(() => conv(conv1, activated(norm1, x)));
      return activated(norm2, convolved);
    });
    return conv(conv2, hidden, "none", shortcut ? linear(shortcut, x) : x);
  };
}

/** Attention takes as many queries at once as have this many scores. */
const MOST_SCORES = 2 ** 26;

/** One head as wide as the image. The weights of a row add up to 1, so the values' bias can come last. */
export function attention({ q, k, v, output }: Record<"q" | "k" | "v" | "output", Layer>, normed: Half, x: Half): Half {
  const rows = normed.reshape([-1, x.shape[2]]);
  const [pixels, width] = rows.shape;
  const queries = linear(q, rows);
  const keys = linear(k, rows);
  const byChannel = floatGemm({ a: matrixOf(v), weight: rows });
  const attended = x.device.empty(rows.shape, "bfloat16");
  for (let first = 0, band = Math.ceil(MOST_SCORES / pixels); first < pixels; first += band) {
    scope(() => {
      const [a, out] = [queries, attended].map((it) => it.narrow(0, first, Math.min(band, pixels - first)));
      const scores = floatGemm({ a, weight: keys }, { outDtype: "float32" });
      floatGemm({ a: softmax({ x: scores }, { scale: width ** -0.5 }), weight: byChannel, bias: v.bias }, { out });
    });
  }
  return linear(output, attended.reshape(x.shape), x);
}

/** Frees what each stage gave as soon as the next has run. Use it in a scope. */
export function inTurn([first, ...others]: readonly Stage[], image: Half): Half {
  let x = scope(() => first(image));
  for (const stage of others) {
    using given = x;
    x = scope(() => stage(given));
  }
  return x;
}

/** `offset + x * factor` */
export function affine(x: Tensor<"float32">, factor: number, offset: number): Tensor<"float32"> {
  const filled = (shape: readonly number[], value: number): Tensor<"float32"> =>
    x.device.empty(shape, "float32").fill(value);
  return scaledAdd({ x: filled(x.shape, offset), y: x, scale: filled(x.shape.slice(-1), factor) });
}

/** From values between -1 and 1 to bytes. The cast clamps, and rounds down. */
export function bytesOf(image: Half): Tensor<"uint8"> {
  return scope(() => affine(image.cast("float32").reshape([-1, 4]), 127.5, 128).cast("uint8"));
}

/** From bytes `[H, W, channels]` to values between -1 and 1, padded to eight channels. Use it in a scope. */
export function imageOf(bytes: Tensor<"uint8">): Half {
  const image = bytes.device.zeros(bytes.shape.with(2, 8), "bfloat16");
  const values = affine(bytes.cast("float32").reshape([-1, 4]), 1 / 127.5, -1);
  image.narrow(2, 0, bytes.shape[2]).copyFrom(values.cast("bfloat16").reshape(bytes.shape));
  return image;
}
