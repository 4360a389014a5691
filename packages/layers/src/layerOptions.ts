// What the loaders of single layers have in common.
import type { FloatDType, Tensor } from "@warpfuse/core";
import { expectKeys, normEps, oneOf, shapeError, unexpected } from "@warpfuse/core/kit";
import type { Range } from "./formats/Range.ts";
import { type QuantizeOptions, quantizationOf } from "./LinearLayer.ts";

/** What a sharded layer needs of `@warpfuse/nccl`'s communicator. */
export interface Ranks {
  readonly rank: number;
  readonly size: number;
  allReduce<D extends FloatDType>(x: Tensor<D>): Tensor<D>;
}

export interface LayerOptions extends QuantizeOptions {
  /** Of the layer's norms. Default: 1e-6. */
  readonly eps?: number;
  /** What float linear layers are cast to. Default: FP16 if that is their only 16-bit dtype, else BF16. */
  readonly dtype?: "bfloat16" | "float16";
}

export interface ShardedOptions extends LayerOptions {
  /** Each rank keeps only its own heads, and one all-reduce follows the output projection. */
  readonly communicator?: Ranks;
}

export interface Layer extends Disposable {
  /** Frees the layer's own handles to its weights. */
  dispose(): void;
}

/** `more` names the options besides `LayerOptions`. */
export function checkLayerOptions(options: ShardedOptions, more: readonly string[]): void {
  expectKeys("options", options as unknown, ["quantize", "rotate", "eps", "dtype", ...more]);
  const { communicator } = options;
  quantizationOf(options);
  normEps(options.eps, "eps");
  oneOf(undefined, "bfloat16", "float16")(options.dtype, "dtype");
  if (communicator && typeof communicator.allReduce !== "function")
    throw unexpected("communicator", "a communicator", communicator);
}

/** This rank's share of `count` heads. */
export function ownHeads(what: string, count: number, ranks?: Ranks): Range {
  const { rank = 0, size = 1 } = ranks ?? {};
  if (!Number.isInteger(count) || count < 1) throw shapeError(`the weights' shapes give ${count} ${what}`);
  if (count % size !== 0) throw shapeError(`${size} ranks cannot share ${count} ${what} equally`);
  return [(rank * count) / size, count / size];
}

export function layerOwning(weights: Disposable): Layer {
  const dispose = (): void => weights[Symbol.dispose]();
  return { dispose, [Symbol.dispose]: dispose };
}
