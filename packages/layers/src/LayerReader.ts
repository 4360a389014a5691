import { scope, type Tensor, type TensorFile } from "@warpfuse/core";
import {
  formatError,
  type LayerTensors,
  type LinearFormat,
  linearFormat,
  show,
  tensorsUnder,
  unexpectedTensors,
} from "@warpfuse/core/kit";
import { loadInt8Linear } from "@warpfuse/int8-gemm-bias";
import type { Weights } from "./linearWeights.ts";
import { storedWeights } from "./storedWeights.ts";

/** RoPE's frequencies, Transformer Engine's state, ComfyUI's mark, and scales for a KV cache, which is float here. */
const HARMLESS = /(^|\.)(inv_freq|_extra_state|scaled_fp8|(k|v|kv)_scale)$/;

/** No kernel takes these as floats. A file that is a plain cast to FP8 holds its biases and norms in FP8 too. */
const CAST_TO_FP32: readonly string[] = ["float64", "float8_e4m3fn"];

const forKernels = (tensor: Tensor): Tensor => (CAST_TO_FP32.includes(tensor.dtype) ? tensor.cast("float32") : tensor);

/** Hands out a layer's tensors, and knows which of them nobody has asked for. */
export class LayerReader implements Disposable {
  readonly nameOf: LayerTensors["nameOf"];
  readonly #layer: LayerTensors;
  readonly #unused: Set<string>;
  readonly #quantized = new Map<string, Weights>();
  readonly #held: (Tensor | undefined)[] = [];
  readonly #floatDtypes = new Set<string>();

  constructor(file: TensorFile, prefix: string) {
    this.#layer = tensorsUnder(file, prefix);
    this.nameOf = this.#layer.nameOf;
    // A file of one bare layer may hold its inputs too.
    this.#unused = new Set(this.#layer.names.filter((it) => !HARMLESS.test(it) && (prefix || it.includes("."))));
  }

  /** Finds the format of each of these linear layers that is there, and loads the quantised ones. */
  async readLinears(linears: readonly string[]): Promise<void> {
    const { file, prefix, names, nameOf, nearestPrefix } = this.#layer;
    const present = linears.filter((linear) => names.some((it) => it.startsWith(`${linear}.`)));
    const near = present.length > 0 ? undefined : nearestPrefix(linears.map((it) => `${it}.weight`));
    if (near !== undefined || names.length === 0) {
      const hint = near === undefined ? "" : `, but there is one under ${show(near)}`;
      throw formatError(`there is no such layer under ${show(prefix)}${hint}`);
    }
    for (const name of present) {
      const linear = tensorsUnder(file, nameOf(name));
      const format = await linearFormat(linear);
      if (format.weightFormat === "float") this.#floatDtypes.add(linear.headerOf("weight").dtype);
      else this.#quantized.set(name, await this.#readCodes(linear, format));
    }
  }

  async #readCodes(linear: LayerTensors, format: LinearFormat): Promise<Weights> {
    const hold = <T extends Tensor | undefined>(tensor: T): T => this.#held[this.#held.push(tensor) - 1] as T;
    const fetch = async (name?: string) =>
      name && linear.names.includes(name) ? hold(await linear.fetch(name)) : undefined;
    let parts: (Tensor | undefined)[];
    if (format.weightFormat === "fp8") parts = [await fetch("weight"), await fetch(format.scale), await fetch("bias")];
    else {
      const { weight, weightScale, bias } = await loadInt8Linear(linear.file, linear.prefix);
      parts = [weight, weightScale, bias].map(hold);
    }
    const [weight, scale, bias] = parts;
    const weights = scope(() => ({
      ...storedWeights(weight as Tensor, scale, format),
      bias: bias && (forKernels(bias) as Weights["bias"]),
    }));
    for (const it of [weights.weightScale, weights.bias]) hold(it);
    return { ...weights, name: linear.nameOf("weight") };
  }

  /** The dtype to run float linear layers in: FP16 only where that is the one 16-bit dtype among them. */
  get dtype(): "bfloat16" | "float16" {
    return this.#floatDtypes.has("float16") && !this.#floatDtypes.has("bfloat16") ? "float16" : "bfloat16";
  }

  has(name: string): boolean {
    return this.#layer.names.includes(name);
  }

  /** Call it in a scope: it may be a copy in FP32. */
  tensor(name: string): Tensor {
    const tensor = this.#layer.required(name);
    this.#unused.delete(name);
    return forKernels(tensor);
  }

  quantized(name: string): Weights | undefined {
    const layer = this.#quantized.get(name);
    for (const it of layer ? this.#unused : []) if (it.startsWith(`${name}.`)) this.#unused.delete(it);
    return layer;
  }

  refuseUnused(): void {
    if (this.#unused.size > 0) throw unexpectedTensors([...this.#unused].map(this.nameOf));
  }

  [Symbol.dispose](): void {
    for (const tensor of this.#held) tensor?.dispose();
  }
}
