import { isDeepStrictEqual } from "node:util";
import { type FloatDType, scope, type Tensor, WarpfuseError } from "@warpfuse/core";
import { limitArguments, retain, roundUp, shapeError } from "@warpfuse/core/kit";
import { Int8Linear, type Int8Weights, int8Gemm, quantizeLinear } from "@warpfuse/int8-gemm-bias";
import { type OutputFormat, swiglu } from "@warpfuse/ops";
import { concat, split } from "./concat.ts";
import { linear } from "./ops/linear.ts";

type Float = Tensor<FloatDType>;

/** A linear layer's tensors, float or quantised. A quantised one has a scale for each row. */
export interface Weights extends Partial<Omit<Int8Weights, "weight">> {
  readonly weight: Tensor;
}

/** A product's input: floats, or codes in the product's `format` with their scales. */
export interface Activations {
  readonly data: Tensor;
  readonly scale?: Tensor<"float32">;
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

/** One matrix, and the kernel for its format. */
interface Product extends Disposable {
  readonly outputs: number;
  readonly format: OutputFormat;
  multiply(x: Activations, out: Float): void;
  /** `silu(gate) * up` in the product's epilogue, where the kernel has one. */
  swiglu?(x: Activations, out: Float): void;
}

function floatProduct(weights: Weights): Product {
  const weight = retain(weights.weight as Float);
  const bias = weights.bias && retain(weights.bias.cast(weight.dtype));
  return {
    outputs: weight.shape[0],
    format: {},
    multiply: ({ data }, out) => linear({ x: data as Float, weight, bias }, { out }),
    [Symbol.dispose]() {
      weight.dispose();
      bias?.dispose();
    },
  };
}

function int8Product(layer: Int8Linear): Product {
  const { weight, weightScale, bias, weightFormat, rotate } = layer;
  function multiply({ data, scale }: Activations, out: Float, activation?: "swiglu"): void {
    if (scale) {
      const inputs = { a: data as Tensor<"int8">, aScale: scale, weight, weightScale, bias };
      int8Gemm(inputs, { out, outDtype: out.dtype, activation, weightFormat });
    } else layer.forward(data as Float, { out, activation });
  }
  return {
    outputs: layer.outFeatures,
    format: { quantize: "int8", rotate },
    multiply,
    swiglu: (x, out) => multiply(x, out, "swiglu"),
    [Symbol.dispose]: () => layer.dispose(),
  };
}

function productOf(weights: Weights, { quantize, rotate }: QuantizeOptions): Product {
  if (weights.weightScale) return int8Product(new Int8Linear(weights as Int8Weights));
  if (!quantize) return floatProduct(weights);
  const fits = rotate !== undefined && inputsOf(weights) % rotate === 0;
  return int8Product(
    quantizeLinear({ weight: weights.weight, bias: weights.bias }, { rotate: fits ? rotate : undefined }),
  );
}

/** Room for a result. Whole 16-byte vectors keep every row aligned, whatever the width. */
function resultFor({ data, scale }: Activations, columns: number): Float {
  const dtype = scale ? "bfloat16" : (data.dtype as FloatDType);
  return data.device.empty(data.shape.with(-1, roundUp(columns, 8)), dtype).narrow(-1, 0, columns);
}

/** Linear layers that read the same input, with their results side by side. Neighbours of one kind run as one product. */
export class Projection implements Disposable {
  readonly inputs: number;
  readonly outputs: number;
  /** What to ask of the operation that makes the input, so that no pass is spent on quantising it. */
  readonly format: OutputFormat;
  readonly #products: readonly Product[];

  constructor(parts: readonly Weights[], options: QuantizeOptions = {}, isCut = false) {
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
    this.#products = runs.map((run) => scope(() => productOf(stacked(run, isCut), options)));
    const [first, ...others] = this.#products.map(({ format }) => format);
    this.format = others.every((it) => isDeepStrictEqual(it, first)) ? first : {};
  }

  /** The result has the dtype of a float input, and is BF16 for a quantised one. */
  forward<D extends FloatDType = "bfloat16">(input: Tensor<D> | Activations): Tensor<D> {
    const x = "data" in input ? input : { data: input };
    return scope(() => {
      const out = resultFor(x, this.outputs);
      const parts = split(
        out,
        -1,
        this.#products.map(({ outputs }) => outputs),
      );
      for (const [i, product] of this.#products.entries()) product.multiply(x, parts[i]);
      return out as Tensor<D>;
    });
  }

  /** `silu(gate) * up` of the outputs' two halves, as an input for the projection whose format is `next`. */
  swiglu(x: Activations, next: OutputFormat): Activations {
    const [[product, ...others], half] = [this.#products, this.outputs / 2];
    return scope(() => {
      if (product.swiglu && others.length === 0) {
        const data = resultFor(x, half);
        product.swiglu(x, data);
        return { data };
      }
      const [gate, up] = split(this.forward(x), -1, [half, half]);
      return swiglu({ gate, up }, { ...next });
    });
  }

  [Symbol.dispose](): void {
    for (const product of this.#products) product[Symbol.dispose]();
  }
}

limitArguments(Projection, { forward: 1, swiglu: 2 });
