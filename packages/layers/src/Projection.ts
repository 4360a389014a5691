import { type FloatDType, scope, type Tensor, WarpfuseError } from "@warpfuse/core";
import { retain, roundUp, shapeError } from "@warpfuse/core/kit";
import { Int8Linear, type Int8Weights, quantizeLinear } from "@warpfuse/int8-gemm-bias";
import { concat, split } from "./concat.ts";
import { linear } from "./ops/linear.ts";

type Float = Tensor<FloatDType>;

/** A linear layer's tensors, float or quantised. A quantised one has a scale for each row. */
export interface Weights extends Partial<Omit<Int8Weights, "weight">> {
  readonly weight: Tensor;
}

export type Stretch = readonly [first: number, length: number];

export interface QuantizeOptions {
  /** Quantises float weights to INT8 as they load. */
  readonly quantize?: boolean;
  /** With `quantize`: the ConvRot group, for the layers whose width it divides. */
  readonly rotate?: number;
}

export function inputsOf({ weight, weightFormat }: Weights): number {
  return weight.shape[1] * (weightFormat === "int4" ? 2 : 1);
}

/** Views of some of a layer's outputs. */
export function rowsOf({ weight, weightScale, bias, ...format }: Weights, [first, length]: Stretch): Weights {
  const cut = <T extends Tensor | undefined>(tensor: T): T => tensor?.narrow(0, first, length) as T;
  return { ...format, weight: cut(weight), weightScale: cut(weightScale), bias: cut(bias) };
}

/** Views of some of a layer's inputs. The stretch that starts at 0 keeps the bias, so that all results sum to the whole. */
export function columnsOf(weights: Weights, [first, length]: Stretch): Weights {
  const perByte = weights.weightFormat === "int4" ? 2 : 1;
  if (length % (weights.rotate ?? 1) !== 0) {
    throw shapeError(
      `a rank's ${length} columns of the output projection would split its rotation groups of ${weights.rotate}`,
    );
  }
  return {
    ...weights,
    weight: weights.weight.narrow(1, first / perByte, length / perByte),
    bias: first === 0 ? weights.bias : undefined,
  };
}

function kindOf({ weight, weightFormat, rotate, bias }: Weights): string {
  return [weight.dtype, weightFormat, rotate, Boolean(bias)].join();
}

/** Layers of one kind as one. A part of a larger tensor is copied, so that the rest can be freed. */
function stacked(parts: readonly Weights[], isCut: boolean): Weights {
  if (parts.length === 1 && !isCut) return parts[0];
  const [weight, weightScale, bias] = (["weight", "weightScale", "bias"] as const).map(
    (name) =>
      parts[0][name] &&
      concat(
        parts.map((it) => (name === "weight" ? it.weight : (it[name] as Tensor).cast("float32"))),
        0,
      ),
  );
  return { ...parts[0], weight, weightScale, bias } as Weights;
}

class FloatLinear {
  readonly outFeatures: number;
  readonly #weight: Float;
  readonly #bias: Float | undefined;

  constructor({ weight, bias }: Weights) {
    this.outFeatures = weight.shape[0];
    this.#weight = retain(weight as Float);
    this.#bias = bias && retain(bias.cast(this.#weight.dtype));
  }

  forward(x: Float, { out }: { out: Float }): Float {
    return linear({ x, weight: this.#weight, bias: this.#bias }, { out });
  }

  dispose(): void {
    this.#weight.dispose();
    this.#bias?.dispose();
  }
}

function layerOf(weights: Weights, { quantize, rotate }: QuantizeOptions): FloatLinear | Int8Linear {
  if (weights.weightScale) return new Int8Linear(weights as Int8Weights);
  if (!quantize) return new FloatLinear(weights);
  const fits = rotate !== undefined && inputsOf(weights) % rotate === 0;
  return quantizeLinear({ weight: weights.weight as Float, bias: weights.bias }, { rotate: fits ? rotate : undefined });
}

/** Linear layers that read the same input, with their results side by side. Neighbours of one kind run as one product. */
export class Projection implements Disposable {
  readonly inputs: number;
  readonly outputs: number;
  readonly #layers: readonly (FloatLinear | Int8Linear)[];

  constructor(parts: readonly Weights[], options: QuantizeOptions, isCut = false) {
    this.inputs = inputsOf(parts[0]);
    this.outputs = parts.reduce((sum, { weight }) => sum + weight.shape[0], 0);
    if (parts.some((it) => inputsOf(it) !== this.inputs)) {
      throw new WarpfuseError(
        "ERR_SHAPE",
        `projections of one input must be equally wide, but are ${parts.map(inputsOf).join(", ")}`,
      );
    }
    const runs: Weights[][] = [];
    for (const [i, part] of parts.entries()) {
      if (i > 0 && kindOf(part) === kindOf(parts[i - 1])) runs.at(-1)?.push(part);
      else runs.push([part]);
    }
    this.#layers = runs.map((run) => scope(() => layerOf(stacked(run, isCut), options)));
  }

  forward<D extends FloatDType>(x: Tensor<D>): Tensor<D> {
    return scope(() => {
      // Whole 16-byte vectors keep every row aligned, whatever the width.
      const out = x.device.empty(x.shape.with(-1, roundUp(this.outputs, 8)), x.dtype).narrow(-1, 0, this.outputs);
      const parts = split(
        out,
        -1,
        this.#layers.map(({ outFeatures }) => outFeatures),
      );
      for (const [i, layer] of this.#layers.entries()) layer.forward(x, { out: parts[i] });
      return out;
    });
  }

  [Symbol.dispose](): void {
    for (const layer of this.#layers) layer.dispose();
  }
}
