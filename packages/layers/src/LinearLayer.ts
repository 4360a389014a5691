import { isDeepStrictEqual } from "node:util";
import { type FloatDType, scope, type Tensor, WarpfuseError } from "@warpfuse/core";
import {
  attempt,
  expectDims,
  expectKeys,
  expectMethodArguments,
  expectSameDType,
  expectTensor,
  FLOATS,
  oneOf,
  retain,
  rotateRule,
  roundUp,
  shapeError,
  unexpected,
} from "@warpfuse/core/kit";
import { geluCat } from "@warpfuse/gelu-cat";
import { gelu, type HalfDType, type OutputFormat, scaledAdd, swiglu } from "@warpfuse/ops";
import { split } from "./concat.ts";
import { float } from "./formats/float.ts";
import { givenMatrix } from "./formats/givenMatrix.ts";
import { withLowRank } from "./formats/lowRank.ts";
import { converted, joined, stackableRuns } from "./formats/matrices.ts";
import {
  encodingOfFloats,
  type FloatHandling,
  FORMATS,
  QUANTIZATIONS,
  type WeightQuantization,
} from "./formats/table.ts";
import type { Activations, Epilogue, Gemm, LowRank, Matrix, Weights } from "./formats/WeightFormat.ts";

export interface QuantizeOptions {
  /**
   * Quantises float weights as they load. `true` is `"int8"`. `"fp8"` has a scale for each 128 x 128 block where 128
   * divides the layer's width, else for each row. `"int4"` has one for the largest group of 128, 64 and 32 that divides
   * it, and leaves any other layer float.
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

/** Checks the options, and says what they ask for. */
export function quantizationOf({ quantize, rotate }: QuantizeOptions): Omit<FloatHandling, "dtype"> {
  const asked = oneOf<boolean | WeightQuantization>(false, true, ...QUANTIZATIONS)(quantize, "quantize");
  const name = asked === true ? "int8" : asked || undefined;
  const group = rotateRule(rotate, "rotate");
  if (group !== undefined && name !== "int8")
    throw new WarpfuseError("ERR_ARGUMENT", 'rotate needs quantize: true or "int8"');
  return { quantize: name, rotateGroups: group === undefined ? [] : [group] };
}

/** Up to here a GEMM is bound by reading its weights, and its epilogue does not quantise. */
const FEW_ROWS = 64;

/** The loader passes matrices, whose format it has found already. */
function matrixOf(weights: Weights | Matrix): Matrix {
  const isMatrix = FORMATS.some((it) => it === (weights as Matrix | undefined)?.format);
  return isMatrix ? (weights as Matrix) : givenMatrix(weights as Weights);
}

/** Codes stay as they are. Floats are quantised if that is asked for, and FP32 is otherwise cast to BF16. */
function readyToMultiply(matrix: Matrix, quantization: Omit<FloatHandling, "dtype">): Matrix {
  if (matrix.format !== float) return matrix;
  const dtype = matrix.tensors.weight.dtype === "float16" ? "float16" : "bfloat16";
  return converted(matrix, encodingOfFloats(matrix.shape[1], { ...quantization, dtype }));
}

/** The one form of input that serves every GEMM. Where two want different codes, each quantises floats itself. */
function sharedFormat(gemms: readonly Gemm[]): OutputFormat {
  const coded = gemms.map(({ inputFormat }) => inputFormat).filter(({ quantize }) => quantize);
  if (coded.length === 0 || !coded.every((it) => isDeepStrictEqual(it, coded[0]))) return {};
  return coded.length < gemms.length ? { ...coded[0], keepFloat: true } : coded[0];
}

/** Room for a result. Whole 16-byte vectors keep every row aligned, whatever the width. */
function resultFor({ data, scale, float }: Activations, columns: number, outDtype?: FloatDType): Tensor<FloatDType> {
  const dtype = outDtype ?? float?.dtype ?? (scale ? "bfloat16" : (data.dtype as FloatDType));
  return data.device.empty(data.shape.with(-1, roundUp(columns, 8)), dtype).narrow(-1, 0, columns);
}

function sumOf(x: Tensor<FloatDType> | undefined, y: Tensor<FloatDType> | undefined): Tensor<FloatDType> | undefined {
  if (!x || !y) return x ?? y;
  const row = (it: Tensor<FloatDType>): Tensor<"float32"> => it.cast("float32").reshape([1, 1, -1]);
  return scaledAdd({ x: row(x), y: row(y), scale: x.device.empty(x.shape, "float32").fill(1) }).reshape(x.shape);
}

/** What `updated` gives the constructor. */
class Update {
  readonly base: LinearLayer;
  readonly change: LowRank;
  readonly merges: boolean;

  constructor(base: LinearLayer, change: LowRank, merges: boolean) {
    this.base = base;
    this.change = change;
    this.merges = merges;
  }
}

/**
 * A linear layer that picks its kernel by the weights' format. Of several that read the same input, the results come
 * side by side, and neighbours of one format run as one GEMM. It holds its own handles to the weights.
 */
export class LinearLayer implements Disposable {
  readonly inputs: number;
  readonly outputs: number;
  /** What to ask of the operation that makes the input, so that no pass is spent on quantising it. */
  readonly format: OutputFormat;
  readonly #gemms: Gemm[] = [];
  /** Each GEMM's number of outputs. */
  readonly #widths: number[] = [];
  readonly #held: Tensor[] = [];

  constructor(weights: Weights | readonly Weights[], options?: QuantizeOptions);
  /** @internal */
  constructor(matrices: readonly Matrix[] | Update);
  constructor(weights: Weights | readonly (Weights | Matrix)[] | Update, options: QuantizeOptions = {}) {
    expectKeys("options", options as unknown, ["quantize", "rotate"]);
    const quantization = quantizationOf(options);
    try {
      this.inputs = scope(() => {
        if (weights instanceof Update) return this.#addUpdated(weights);
        const parts = [weights].flat().map(matrixOf);
        if (parts.length === 0) throw unexpected("the weights", "those of at least one layer", weights);
        const widths = parts.map(({ shape, window }) => window?.[1] ?? shape[1]);
        if (widths.some((it) => it !== widths[0]))
          throw shapeError(`layers that read one input must be equally wide, but are ${widths.join(", ")}`);
        for (const run of stackableRuns(parts)) scope(() => this.#add(readyToMultiply(joined(run, 0), quantization)));
        return widths[0];
      });
    } catch (error) {
      this.dispose();
      throw error;
    }
    this.outputs = this.#widths.reduce((sum, it) => sum + it, 0);
    this.format = sharedFormat(this.#gemms);
  }

  #keep<T extends Tensor>(tensor: T): T {
    const handle = retain(tensor);
    this.#held.push(handle);
    return handle as T;
  }

  #add(matrix: Matrix): void {
    const bias = matrix.bias && this.#keep(matrix.bias.cast("float32"));
    this.#gemms.push(matrix.format.gemm({ ...matrix, bias }, (it) => this.#keep(it)));
    this.#widths.push(matrix.shape[0]);
  }

  /** Gives the number of inputs. */
  #addUpdated({ base, change, merges }: Update): number {
    const ups = split(change.up, 0, base.#widths);
    const biases = change.bias ? split(change.bias.cast("float32"), 0, base.#widths) : [];
    for (const [i, gemm] of base.#gemms.entries()) {
      const merged = merges && gemm.merged?.({ up: ups[i], down: change.down });
      if (merged) {
        this.#add({ ...merged, bias: sumOf(merged.bias, biases[i]) });
        continue;
      }
      const own = { up: this.#keep(ups[i]), down: this.#keep(change.down), bias: biases[i] && this.#keep(biases[i]) };
      this.#gemms.push(withLowRank(gemm, own));
      this.#widths.push(base.#widths[i]);
    }
    return base.inputs;
  }

  /**
   * A new layer with a LoRA's update. This one stays as it is, and must outlive the new one. With `merge`, float weights
   * and 8-bit ones with row scales are copied with the update in them, which then costs no time. Otherwise the update
   * takes two more products in each call.
   */
  updated(update: LowRank, options: { readonly merge?: boolean } = {}): LinearLayer {
    expectMethodArguments("updated", arguments, 2);
    return attempt("updated", () => {
      expectKeys("update", update as unknown, ["up", "down", "bias"]);
      expectKeys("options", options as unknown, ["merge"]);
      const { up, down, bias } = update;
      for (const [name, it] of Object.entries({ up, down, ...(bias !== undefined && { bias }) }))
        expectTensor(name, it);
      expectDims("down", down, ["rank", this.inputs]);
      expectDims("up", up, [this.outputs, down.shape[0]]);
      expectDims("bias", bias, [this.outputs]);
      expectSameDType({ up, down });
      if (this.inputs % 4 !== 0 || this.#widths.some((it) => it % 4 !== 0))
        throw shapeError(`a layer's sides must be multiples of 4, but it is ${this.outputs} x ${this.inputs}`);
      return new LinearLayer(new Update(this, update, oneOf(false, true)(options.merge, "merge")));
    });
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

  /** Fills `out`, with each GEMM's own columns of what the epilogue reads. Use it in a scope. */
  #multiply(x: Activations, out: Tensor<FloatDType>, { activation, gate, residual }: Epilogue): void {
    const [outs, gates, residuals] = [out, gate, residual].map((it) => (it ? split(it, -1, this.#widths) : []));
    for (const [i, it] of this.#gemms.entries())
      scope(() => it.multiply(x, outs[i], { activation, gate: gates[i], residual: residuals[i] }));
  }

  /** Without `outDtype` or `out`, the result has the dtype of the input's floats, and is BF16 for codes alone. */
  forward<X extends FloatDType = "bfloat16", D extends FloatDType = X>(
    input: Tensor<X> | Activations,
    options: ForwardOptions<D> = {},
  ): Tensor<NoInfer<D>> {
    expectMethodArguments("forward", arguments, 2);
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
   * @internal Where the last `count` outputs are a plain GEMM of their own: the other outputs, and that GEMM's operands,
   * which the caller multiplies. Use it in a scope.
   */
  forwardButLast(input: Tensor | Activations, count: number): { out: Tensor; a: Tensor; weight: Tensor } | undefined {
    const [first, last, ...others] = this.#gemms;
    const weight = last?.plainWeight;
    if (weight?.shape[0] !== count || others.length > 0) return undefined;
    const x = this.#activationsOf(input);
    const out = resultFor(x, this.outputs - count);
    scope(() => first.multiply(x, out, {}));
    return { out, a: x.float ?? x.data, weight };
  }

  /**
   * GELU of the outputs, as an input for the layer whose format is `next`. It goes in the last columns of `rows`,
   * `[T, columns]`, whose others are passed on as they are.
   */
  gelu(input: Tensor<FloatDType> | Activations, rows: Tensor<HalfDType>, next: OutputFormat = {}): Activations {
    expectMethodArguments("gelu", arguments, 3);
    const x = this.#activationsOf(input);
    const from = rows.shape[1] - this.outputs;
    return scope(() => {
      // A quantiser reads the rows anyway, and has the time for it; a GEMM's epilogue holds up the tensor cores.
      if (next.quantize && from % 8 === 0 && this.outputs % 8 === 0) {
        this.#multiply(x, rows.narrow(1, from, this.outputs), {});
        return gelu({ x: rows }, { from, ...next });
      }
      if (this.#gemms.every(({ hasGelu }) => hasGelu))
        this.#multiply(x, rows.narrow(1, from, this.outputs), { activation: "gelu" });
      else
        geluCat({ attention: rows.narrow(1, 0, from), mlp: this.forward(x, { outDtype: rows.dtype }) }, { out: rows });
      return { data: rows };
    });
  }

  /** `silu(gate) * up` of the outputs' two halves, as an input for the layer whose format is `next`. */
  swiglu(input: Tensor<FloatDType> | Activations, next: OutputFormat = {}): Activations {
    expectMethodArguments("swiglu", arguments, 2);
    const [gemm, ...others] = this.#gemms;
    const half = this.outputs / 2;
    if (!Number.isInteger(half)) throw shapeError(`swiglu needs an even number of outputs, not ${this.outputs}`);
    const x = this.#activationsOf(input);
    return scope(() => {
      const wantsBlocks = next.quantize === "fp8" && next.block && !next.keepFloat;
      if (gemm.swigluFp8 && others.length === 0 && wantsBlocks && x.data.shape[0] > FEW_ROWS) {
        return gemm.swigluFp8(x);
      }
      // Other FP8 codes cost a launch either way, and ops' swiglu makes them from the plain GEMM.
      if (gemm.hasSwiglu && others.length === 0 && next.quantize !== "fp8") {
        const data = resultFor(x, half);
        gemm.multiply(x, data, { activation: "swiglu" });
        return { data };
      }
      const [gate, up] = split(this.forward(x), -1, [half, half]);
      return swiglu({ gate, up }, { ...next });
    });
  }

  dispose(): void {
    for (const tensor of this.#held) tensor.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
