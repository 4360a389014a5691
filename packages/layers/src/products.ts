// The kernel for each format of weights.
import { type FloatDType, scope, type Tensor } from "@warpfuse/core";
import { retain, SCALE_BLOCK } from "@warpfuse/core/kit";
import { floatGemm, quantizeFp8, quantizeFp8Weight, type SwigluFp8Inputs, swigluFp8 } from "@warpfuse/float-gemm";
import { Int8Linear, type Int8Weights, int8Gemm, quantizeInt8, quantizeLinear } from "@warpfuse/int8-gemm-bias";
import type { HalfDType, OutputFormat } from "@warpfuse/ops";
import { fp8BlockFor, hasBlockScales, inputsOf, type Weights } from "./linearWeights.ts";

type Float = Tensor<FloatDType>;
type Fp8 = Tensor<"float8_e4m3fn">;

/** A product's input: floats, or codes in the product's `format` with their scales. */
export interface Activations {
  readonly data: Tensor;
  readonly scale?: Tensor<"float32">;
  /** Beside codes: the same values as floats, for a format with `keepFloat`. */
  readonly float?: Tensor<HalfDType>;
}

/** What float weights are quantised to. */
export type WeightQuantization = "int8" | "fp8";

/** What a product does to its sums: `activation`, or `residual + gate * y`. */
export interface Epilogue {
  readonly activation?: "swiglu" | "gelu";
  readonly gate?: Float;
  readonly residual?: Float;
}

/** One matrix, and the kernel for its format. */
export interface Product extends Disposable {
  readonly outputs: number;
  readonly format: OutputFormat;
  /** Whether the epilogue can give `silu(gate) * up` of the outputs' halves. */
  readonly hasSwiglu: boolean;
  readonly hasGelu: boolean;
  multiply(x: Activations, out: Float, epilogue?: Epilogue): void;
  /** Where the epilogue can also quantise that to FP8 in blocks. */
  swigluFp8?(x: Activations): Activations;
}

/** A handle of the product's own to `tensor` as `dtype`. */
function keptAs<D extends FloatDType>(tensor: Tensor, dtype: D): Tensor<D> {
  return retain(tensor.dtype === dtype ? (tensor as Tensor<D>) : tensor.cast(dtype));
}

function floatProduct(weights: Weights): Product {
  const weight = keptAs(weights.weight, weights.weight.dtype === "float16" ? "float16" : "bfloat16");
  const bias = weights.bias && keptAs(weights.bias, "float32");
  return {
    outputs: weight.shape[0],
    format: {},
    hasSwiglu: true,
    hasGelu: true,
    multiply({ data, float }, out, { activation, ...more } = {}) {
      floatGemm(
        { a: float ?? (data as Tensor<HalfDType>), weight, bias, ...more },
        { out, outDtype: out.dtype, activation },
      );
    },
    [Symbol.dispose]() {
      for (const it of [weight, bias]) it?.dispose();
    },
  };
}

function fp8Product(weights: Weights): Product {
  const block = hasBlockScales(weights) ? SCALE_BLOCK : undefined;
  const weight = retain(weights.weight as Fp8);
  const weightScale = keptAs(weights.weightScale as Tensor, "float32");
  const bias = weights.bias && keptAs(weights.bias, "float32");
  function operandOf(x: Activations): Activations {
    if (weights.weightOnly) return { data: x.float ?? x.data };
    return x.scale ? x : quantizeFp8({ x: x.data as Float }, { block });
  }
  function inputsFor(x: Activations): SwigluFp8Inputs {
    const { data, scale } = operandOf(x);
    return { a: data as Fp8, aScale: scale as Tensor<"float32">, weight, weightScale, bias };
  }
  const hasSwiglu = weight.shape[0] % (2 * (block ?? 1)) === 0;
  return {
    outputs: weight.shape[0],
    format: weights.weightOnly ? {} : { quantize: "fp8", block },
    hasSwiglu,
    hasGelu: true,
    multiply: (x, out, { activation, ...more } = {}) =>
      scope(() => void floatGemm({ ...inputsFor(x), ...more }, { out, outDtype: out.dtype, activation })),
    ...(hasSwiglu && block && !weights.weightOnly && { swigluFp8: (x) => scope(() => swigluFp8(inputsFor(x))) }),
    [Symbol.dispose]() {
      for (const it of [weight, weightScale, bias]) it?.dispose();
    },
  };
}

function int8Product(layer: Int8Linear): Product {
  const { weight, weightScale, bias, weightFormat, rotate } = layer;
  return {
    outputs: layer.outFeatures,
    format: { quantize: "int8", rotate },
    hasSwiglu: true,
    hasGelu: false,
    multiply: (x, out, { activation, ...more } = {}) =>
      scope(() => {
        const { data, scale } = x.scale ? x : quantizeInt8({ x: x.data as Float }, { rotate });
        const inputs = {
          a: data as Tensor<"int8">,
          aScale: scale as Tensor<"float32">,
          weight,
          weightScale,
          bias,
          ...more,
        };
        int8Gemm(inputs, { out, outDtype: out.dtype, activation: activation as "swiglu" | undefined, weightFormat });
      }),
    [Symbol.dispose]: () => layer.dispose(),
  };
}

/** Use it in a scope. The product holds its own handles. */
export function productOf(weights: Weights, quantize?: WeightQuantization, group?: number): Product {
  const { weight, weightScale, bias, weightFormat, rotate } = weights;
  if (weight.dtype === "float8_e4m3fn") return fp8Product(weights);
  if (weightScale)
    return int8Product(new Int8Linear({ weight, weightScale, bias, weightFormat, rotate } as Int8Weights));
  if (quantize === "int8") {
    const fits = group !== undefined && inputsOf(weights) % group === 0;
    return int8Product(quantizeLinear({ weight, bias }, { rotate: fits ? group : undefined }));
  }
  if (!quantize || weights.floatInFp8) return floatProduct(weights);
  return fp8Product({ ...quantizeFp8Weight(weight as Float, { block: fp8BlockFor(inputsOf(weights)) }), bias });
}
