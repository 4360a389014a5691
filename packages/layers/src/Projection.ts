import { isDeepStrictEqual } from "node:util";
import { type FloatDType, scope, type Tensor, WarpfuseError } from "@warpfuse/core";
import {
  attempt,
  broadcast,
  expectDims,
  expectKeys,
  expectTensor,
  FLOATS,
  limitArguments,
  listed,
  oneOf,
  roundUp,
  shapeError,
  unexpected,
} from "@warpfuse/core/kit";
import { geluCat } from "@warpfuse/gelu-cat";
import { ROTATE_GROUPS } from "@warpfuse/int8-gemm-bias";
import { gelu, type HalfDType, type OutputFormat, swiglu } from "@warpfuse/ops";
import { split } from "./concat.ts";
import { canStack, hasBlockScales, inputsOf, runsOf, stacked, type Weights } from "./linearWeights.ts";
import { type Activations, type Epilogue, type Product, productOf, type WeightQuantization } from "./products.ts";

export interface QuantizeOptions {
  /**
   * Quantises float weights as they load. `true` is `"int8"`. `"fp8"` has a scale for each 128 x 128 block where 128
   * divides the layer's width, else for each row.
   */
  readonly quantize?: boolean | WeightQuantization;
  /** With INT8: the ConvRot group, for the layers whose width it divides. */
  readonly rotate?: number;
}

export interface ForwardOptions<D extends FloatDType> {
  readonly outDtype?: D;
  readonly out?: Tensor<D>;
  /** `[outputs]`: multiplies the result. */
  readonly gate?: Tensor<FloatDType>;
  /** Added last. `out` may be this tensor. */
  readonly residual?: Tensor<D>;
}

/** Checks the options, and gives the format that they ask for. */
export function quantizationOf({ quantize, rotate }: QuantizeOptions): WeightQuantization | undefined {
  const asked = oneOf<boolean | WeightQuantization>(false, true, "int8", "fp8")(quantize, "quantize");
  const format = asked === true ? "int8" : asked || undefined;
  oneOf(undefined, ...ROTATE_GROUPS)(rotate, "rotate");
  if (rotate === undefined || format === "int8") return format;
  throw new WarpfuseError("ERR_ARGUMENT", 'rotate needs quantize: true or "int8"');
}

/** Up to here a product is bound by reading its weights, and its epilogue does not quantise. */
const FEW_ROWS = 64;

/** With an `Int8Linear`'s sizes, so that one serves as weights. */
const FIELDS = "weight weightScale bias weightFormat rotate name floatInFp8 weightOnly inFeatures outFeatures".split(
  " ",
);

/** The weights with any scale but a block's as `[N]`. Use it in a scope. */
function checked(weights: Weights): Weights {
  expectKeys("the weights", weights as unknown, FIELDS);
  const { weight, weightScale, bias, weightFormat, rotate } = weights;
  expectTensor("weight", weight);
  for (const [name, it] of Object.entries({ weightScale, bias })) if (it !== undefined) expectTensor(name, it);
  expectDims("weight", weight, ["N", "K"]);
  const [outputs] = weight.shape;
  expectDims("bias", bias, [outputs]);
  const dtypes: readonly string[] = weightScale ? ["float8_e4m3fn", "int8", "uint8"] : FLOATS;
  if (!dtypes.includes(weight.dtype)) {
    const rule = `${weightScale ? "with" : "without"} a weightScale, weight must be ${listed(dtypes)}`;
    throw new WarpfuseError("ERR_DTYPE", `${rule}, but is ${weight.dtype}`);
  }
  if ((weightFormat ?? rotate) !== undefined && !weight.dtype.includes("int8")) {
    throw new WarpfuseError("ERR_ARGUMENT", `weightFormat and rotate are for integers, but weight is ${weight.dtype}`);
  }
  if (oneOf(false, true)(weights.weightOnly, "weightOnly") && weight.dtype !== "float8_e4m3fn") {
    throw new WarpfuseError("ERR_ARGUMENT", `weightOnly is for FP8, but weight is ${weight.dtype}`);
  }
  if (!weightScale || hasBlockScales(weights)) return weights;
  if (weightScale.shape.some((it) => it !== 1)) {
    expectDims("a weightScale that is not of blocks", weightScale, [outputs, 1].slice(0, weightScale.shape.length));
  }
  return { ...weights, weightScale: broadcast(weightScale, outputs) };
}

/** The one form of input that serves every product. Where two want different codes, each quantises floats itself. */
function sharedFormat(products: readonly Product[]): OutputFormat {
  const coded = products.map(({ format }) => format).filter(({ quantize }) => quantize);
  if (coded.length === 0 || !coded.every((it) => isDeepStrictEqual(it, coded[0]))) return {};
  return coded.length < products.length ? { ...coded[0], keepFloat: true } : coded[0];
}

/** Room for a result. Whole 16-byte vectors keep every row aligned, whatever the width. */
function resultFor({ data, scale, float }: Activations, columns: number, outDtype?: FloatDType): Tensor<FloatDType> {
  const dtype = outDtype ?? float?.dtype ?? (scale ? "bfloat16" : (data.dtype as FloatDType));
  return data.device.empty(data.shape.with(-1, roundUp(columns, 8)), dtype).narrow(-1, 0, columns);
}

/**
 * A linear layer that picks its kernel by the weights' format. Of several that read the same input, the results come
 * side by side, and neighbours of one format run as one product. It holds its own handles to the weights.
 */
export class Projection implements Disposable {
  readonly inputs: number;
  readonly outputs: number;
  /** What to ask of the operation that makes the input, so that no pass is spent on quantising it. */
  readonly format: OutputFormat;
  readonly #products: Product[] = [];

  /** `isCut` says that the weights are views of larger tensors. They are then copied, so that the rest can be freed. */
  constructor(weights: Weights | readonly Weights[], options: QuantizeOptions = {}, isCut = false) {
    expectKeys("options", options as unknown, ["quantize", "rotate"]);
    const [given, quantize] = [[weights].flat(), quantizationOf(options)];
    if (given.length === 0) throw unexpected("the weights", "those of at least one layer", weights);
    const joins = (upper: Weights, lower: Weights): boolean =>
      canStack(upper, lower) && (quantize !== "fp8" || !upper.floatInFp8 === !lower.floatInFp8);
    try {
      scope(() => {
        const parts = given.map(checked);
        if (parts.some((it) => inputsOf(it) !== inputsOf(parts[0]))) {
          throw shapeError(`projections of one input must be equally wide, but are ${parts.map(inputsOf).join(", ")}`);
        }
        for (const run of runsOf(parts, joins)) {
          this.#products.push(
            scope(() => productOf(run.length > 1 || isCut ? stacked(run) : run[0], quantize, options.rotate)),
          );
        }
      });
    } catch (error) {
      this.dispose();
      throw error;
    }
    this.inputs = inputsOf(given[0]);
    this.outputs = this.#products.reduce((sum, { outputs }) => sum + outputs, 0);
    this.format = sharedFormat(this.#products);
  }

  #activationsOf(input: Tensor | Activations): Activations {
    const x = typeof input === "object" && input !== null && "data" in input ? input : { data: input };
    expectTensor("x", x.data);
    expectDims("x", x.data, [...x.data.shape.slice(0, -1), this.inputs]);
    if (x.scale && !(this.format.quantize && (x.float || !this.format.keepFloat))) {
      throw new WarpfuseError("ERR_ARGUMENT", `x must be floats, or in the format ${JSON.stringify(this.format)}`);
    }
    return x;
  }

  /** Fills `out`, with each product's own columns of what the epilogue reads. Use it in a scope. */
  #multiply(x: Activations, out: Tensor<FloatDType>, { activation, gate, residual }: Epilogue): void {
    const sizes = this.#products.map(({ outputs }) => outputs);
    const [outs, gates, residuals] = [out, gate, residual].map((it) => (it ? split(it, -1, sizes) : []));
    for (const [i, it] of this.#products.entries())
      it.multiply(x, outs[i], { activation, gate: gates[i], residual: residuals[i] });
  }

  /** Without `outDtype` or `out`, the result has the dtype of the input's floats, and is BF16 for codes alone. */
  forward<X extends FloatDType = "bfloat16", D extends FloatDType = X>(
    input: Tensor<X> | Activations,
    options: ForwardOptions<D> = {},
  ): Tensor<NoInfer<D>> {
    return attempt("forward", () => {
      expectKeys("options", options as unknown, ["outDtype", "out", "gate", "residual"]);
      const { outDtype: asked, ...tensors } = options;
      const outDtype = oneOf(undefined, ...FLOATS)(asked, "outDtype");
      const x = this.#activationsOf(input);
      for (const [name, it] of Object.entries(tensors).filter(([, it]) => it !== undefined)) {
        expectTensor(name, it);
        expectDims(name, it, name === "gate" ? [this.outputs] : x.data.shape.with(-1, this.outputs));
      }
      if (tensors.out && outDtype && outDtype !== tensors.out.dtype)
        throw unexpected("outDtype", "that of out", outDtype);
      return scope(() => {
        const out = tensors.out ?? resultFor(x, this.outputs, outDtype);
        this.#multiply(x, out, tensors);
        return out as Tensor<D>;
      });
    });
  }

  /**
   * GELU of the outputs, as an input for the projection whose format is `next`. It goes in the last columns of `rows`,
   * `[T, columns]`, whose others are passed on as they are.
   */
  gelu(input: Tensor<FloatDType> | Activations, rows: Tensor<HalfDType>, next: OutputFormat = {}): Activations {
    const x = this.#activationsOf(input);
    const from = rows.shape[1] - this.outputs;
    return scope(() => {
      // A quantiser reads the rows anyway, and has the time for it; a product's epilogue holds up the tensor cores.
      if (next.quantize && from % 8 === 0 && this.outputs % 8 === 0) {
        this.#multiply(x, rows.narrow(1, from, this.outputs), {});
        return gelu({ x: rows }, { from, ...next });
      }
      if (this.#products.every(({ hasGelu }) => hasGelu))
        this.#multiply(x, rows.narrow(1, from, this.outputs), { activation: "gelu" });
      else
        geluCat({ attention: rows.narrow(1, 0, from), mlp: this.forward(x, { outDtype: rows.dtype }) }, { out: rows });
      return { data: rows };
    });
  }

  /** `silu(gate) * up` of the outputs' two halves, as an input for the projection whose format is `next`. */
  swiglu(input: Tensor<FloatDType> | Activations, next: OutputFormat = {}): Activations {
    const [[product, ...others], half] = [this.#products, this.outputs / 2];
    if (!Number.isInteger(half)) throw shapeError(`swiglu needs an even number of outputs, not ${this.outputs}`);
    const x = this.#activationsOf(input);
    return scope(() => {
      const wantsBlocks = next.quantize === "fp8" && next.block && !next.keepFloat;
      if (product.swigluFp8 && others.length === 0 && wantsBlocks && x.data.shape[0] > FEW_ROWS) {
        return product.swigluFp8(x);
      }
      // Other FP8 codes cost a launch either way, and ops' swiglu makes them from the plain product.
      if (product.hasSwiglu && others.length === 0 && next.quantize !== "fp8") {
        const data = resultFor(x, half);
        product.multiply(x, data, { activation: "swiglu" });
        return { data };
      }
      const [gate, up] = split(this.forward(x), -1, [half, half]);
      return swiglu({ gate, up }, { ...next });
    });
  }

  dispose(): void {
    for (const product of this.#products) product[Symbol.dispose]();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}

limitArguments(Projection, { forward: 2, gelu: 3, swiglu: 2 });
