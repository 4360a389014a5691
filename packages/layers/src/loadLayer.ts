import { type FloatDType, scope, type Tensor, type TensorFile, WarpfuseError } from "@warpfuse/core";
import {
  attributed,
  expectDims,
  expectKeys,
  FLOATS,
  listed,
  normEps,
  oneOf,
  retain,
  shapeError,
  show,
  unexpected,
} from "@warpfuse/core/kit";
import { LayerReader } from "./LayerReader.ts";
import { inputsOf, type Stretch, type Weights } from "./linearWeights.ts";
import { Projection, type QuantizeOptions, quantizationOf } from "./Projection.ts";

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

type Pattern = readonly (number | string)[];

/** A layer's tensors while it is being built. What `keep` and `project` give belongs to the layer. */
export interface Parts {
  has(name: string): boolean;
  tensor(name: string, pattern: Pattern): Tensor<FloatDType>;
  /** `pattern` is its outputs and its inputs. */
  linear(name: string, pattern: Pattern): Weights;
  keep<T extends Tensor>(tensor: T): T;
  project(parts: readonly Weights[]): Projection;
  /** This rank's share of `count` heads, as a stretch of `size` entries for each. */
  share(what: string, count: number): (size: number, offset?: number) => Stretch;
}

export interface Layer extends Disposable {
  /** Frees the layer's own handles to its weights. */
  dispose(): void;
}

export interface LayerRecipe<Methods> {
  readonly name: string;
  /** Every linear layer that a checkpoint may hold. */
  readonly linears: readonly string[];
  /** Those that the family's FP8 releases leave in float, as `quantize: "fp8"` then does. */
  readonly floatInFp8?: readonly string[];
  /** Options besides `LayerOptions`. */
  readonly options: readonly string[];
  /** Runs in a scope. */
  build(parts: Parts): Methods;
}

function expectFloat(name: string, tensor: Tensor): Tensor<FloatDType> {
  if (FLOATS.includes(tensor.dtype as FloatDType)) return tensor as Tensor<FloatDType>;
  throw new WarpfuseError("ERR_DTYPE", `${name} must be ${listed(FLOATS)}, but is ${tensor.dtype}`);
}

function checkOptions(options: ShardedOptions, more: readonly string[]): void {
  expectKeys("options", options as unknown, ["quantize", "rotate", "eps", "dtype", ...more]);
  const { communicator } = options;
  quantizationOf(options);
  normEps(options.eps, "eps");
  oneOf(undefined, "bfloat16", "float16")(options.dtype, "dtype");
  if (communicator && typeof communicator.allReduce !== "function")
    throw unexpected("communicator", "a communicator", communicator);
}

/** Reads a layer from a checkpoint, whose tensors must live until the promise settles. */
export async function loadLayer<Methods>(
  recipe: LayerRecipe<Methods>,
  file: TensorFile,
  prefix: string,
  options: ShardedOptions,
): Promise<Methods & Layer> {
  const owned: Disposable[] = [];
  const own = <T extends Disposable>(it: T): T => owned[owned.push(it) - 1] as T;
  const dispose = (): void => {
    for (const it of owned) it[Symbol.dispose]();
  };
  try {
    checkOptions(options, recipe.options);
    using reader = new LayerReader(file, prefix);
    await reader.readLinears(recipe.linears);
    const [{ nameOf }, { dtype = reader.dtype, quantize, rotate }] = [reader, options];
    const { rank = 0, size: ranks = 1 } = options.communicator ?? {};
    const parts: Parts = {
      has: (name) => reader.has(name),
      keep: (tensor) => own(retain(tensor)) as typeof tensor,
      project: (weights) => own(new Projection(weights, { quantize, rotate }, ranks > 1)),

      tensor(name, pattern) {
        const tensor = reader.tensor(name);
        expectDims(show(nameOf(name)), tensor, pattern);
        return expectFloat(show(nameOf(name)), tensor);
      },

      linear(name, pattern) {
        const codes = reader.quantized(name);
        const weight = codes?.weight ?? parts.tensor(`${name}.weight`, pattern);
        const [rows] = weight.shape;
        const bias = codes?.bias ?? (parts.has(`${name}.bias`) ? parts.tensor(`${name}.bias`, [rows]) : undefined);
        if (!codes) {
          const floatInFp8 = quantize === "fp8" && recipe.floatInFp8?.includes(name);
          const isReady = (quantize && !floatInFp8) || weight.dtype === dtype;
          return { weight: isReady ? weight : weight.cast(dtype), bias, floatInFp8 };
        }
        expectDims(show(nameOf(`${name}.weight`)), { dtype: weight.dtype, shape: [rows, inputsOf(codes)] }, pattern);
        if (bias) expectDims(show(nameOf(`${name}.bias`)), expectFloat(show(nameOf(`${name}.bias`)), bias), [rows]);
        return { ...codes, bias };
      },

      share(what, count) {
        if (!Number.isInteger(count) || count < 1) throw shapeError(`the weights' shapes give ${count} ${what}`);
        if (count % ranks !== 0) throw shapeError(`${ranks} ranks cannot share ${count} ${what} equally`);
        return (size, offset = 0) => [offset + ((rank * count) / ranks) * size, (count / ranks) * size];
      },
    };
    const methods = scope(() => recipe.build(parts));
    reader.refuseUnused();
    return { ...methods, dispose, [Symbol.dispose]: dispose };
  } catch (error) {
    dispose();
    throw attributed(recipe.name, error);
  }
}
