import { type FloatDType, scope, type Tensor, WarpfuseError } from "@warpfuse/core";
import {
  attempt,
  expectArguments,
  expectDims,
  expectKeys,
  expectMethodArguments,
  expectTensor,
  FLOATS,
  listed,
  retain,
  rotateRule,
  roundUp,
  shapeError,
} from "@warpfuse/core/kit";
import { checkProjection, type Int8GemmOptions } from "../gemm/contract.ts";
import { int8Gemm } from "../gemm/int8Gemm.ts";
import { quantizeInt8 } from "../quantizeInt8.ts";

export interface Int8Weights {
  readonly weight: Tensor<"int8" | "uint8">;
  readonly weightScale: Tensor<FloatDType>;
  readonly bias?: Tensor<FloatDType>;
  readonly weightFormat: "int8" | "int4";
  /** The ConvRot group that the weights were rotated by, if any. */
  readonly rotate?: number;
}

/** Without `outDtype`, the result has the dtype of `out`, else of the input. */
export type ForwardOptions<D extends FloatDType = FloatDType> = Omit<Int8GemmOptions<D>, "weightFormat" | "out"> & {
  readonly out?: Tensor<D>;
};

/** With the sizes, so that a layer serves as another's weights. */
const FIELDS = ["weight", "weightScale", "bias", "weightFormat", "rotate", "inFeatures", "outFeatures"];

/** An INT8 matrix whose rows are aligned, so that the product needs no copy of it. */
function alignedCodes({ device, shape }: Tensor): Tensor<"int8"> {
  const depth = shape.at(-1) ?? 1;
  return device.empty([...shape.slice(0, -1), roundUp(depth, 16)], "int8").narrow(-1, 0, depth);
}

/** A linear layer with INT8 or INT4 weights and INT8 activations. It holds its own handles to the weights. */
export class Int8Linear implements Int8Weights, Disposable {
  readonly weight: Tensor<"int8" | "uint8">;
  readonly weightScale: Tensor<FloatDType>;
  readonly bias?: Tensor<FloatDType>;
  readonly weightFormat: "int8" | "int4";
  readonly rotate?: number;
  readonly inFeatures: number;
  readonly outFeatures: number;

  /** From weights that are already quantised. `names` are those of the weight, its scale and the bias, for messages. */
  constructor(input: Int8Weights, names: readonly string[] = ["weight", "weightScale", "bias"]) {
    expectKeys("the weights", input as unknown, FIELDS);
    const { weight, weightScale, bias, weightFormat, rotate } = input;
    for (const [i, it] of [weight, weightScale, ...(bias === undefined ? [] : [bias])].entries())
      expectTensor(names[i], it);
    rotateRule(rotate, "rotate");
    checkProjection({ weight, scale: weightScale, bias }, names, weightFormat === "int4");
    for (const [i, it] of [weightScale, bias].entries()) {
      if (!it || FLOATS.includes(it.dtype)) continue;
      throw new WarpfuseError("ERR_DTYPE", `${names[i + 1]} must be ${listed(FLOATS)}, but is ${it.dtype}`);
    }
    this.outFeatures = weight.shape[0];
    this.inFeatures = weight.shape[1] * (weightFormat === "int4" ? 2 : 1);
    if (rotate && this.inFeatures % rotate !== 0) {
      throw shapeError(`${names[0]} has ${this.inFeatures} columns, which its rotation of ${rotate} does not divide`);
    }
    this.weight = retain(weight);
    this.weightScale = retain(weightScale);
    this.bias = bias && retain(bias);
    this.weightFormat = weightFormat;
    this.rotate = rotate;
  }

  /** Quantises `x`, `[..., inFeatures]`, and multiplies. */
  forward<X extends FloatDType, D extends FloatDType = X>(x: Tensor<X>, options: ForwardOptions<D> = {}): Tensor<D> {
    expectMethodArguments("forward", arguments, 2);
    const { weight, weightScale, bias, weightFormat, rotate } = this;
    return attempt("forward", () => {
      expectTensor("x", x);
      expectDims("x", x, [...x.shape.slice(0, -1), this.inFeatures]);
      expectKeys("options", options as unknown, ["outDtype", "activation", "out", "config"]);
      const outDtype = (options.outDtype ?? options.out?.dtype ?? x.dtype) as D;
      return scope(() => {
        const { data, scale } = quantizeInt8({ x }, { rotate, out: { data: alignedCodes(x) } });
        return int8Gemm({ a: data, aScale: scale, weight, weightScale, bias }, { ...options, outDtype, weightFormat });
      });
    });
  }

  dispose(): void {
    for (const tensor of [this.weight, this.weightScale, this.bias]) tensor?.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}

/** A layer from float weights `[N, K]`, with one scale for each output. */
export function quantizeLinear(
  floats: { readonly weight: Tensor; readonly bias?: Tensor },
  options: { readonly rotate?: number } = {},
): Int8Linear {
  expectArguments("quantizeLinear", arguments, 2);
  return attempt("quantizeLinear", () => {
    expectKeys("inputs", floats as unknown, ["weight", "bias"]);
    expectKeys("options", options as unknown, ["rotate"]);
    const { weight, bias } = floats;
    const { rotate } = options;
    expectTensor("weight", weight);
    expectDims("weight", weight, ["N", "K"]);
    return scope(() => {
      const { data, scale } = quantizeInt8(
        { x: weight as Tensor<FloatDType> },
        { rotate, out: { data: alignedCodes(weight) } },
      );
      return new Int8Linear({
        weight: data,
        weightScale: scale,
        bias: bias as Int8Weights["bias"],
        weightFormat: "int8",
        rotate,
      });
    });
  });
}
