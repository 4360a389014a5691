import type { Tensor, TensorFile } from "@warpfuse/core";
import {
  formatError,
  type LayerTensors,
  linearFormat,
  show,
  tensorsUnder,
  unexpectedTensors,
} from "@warpfuse/core/kit";
import { type Int8Linear, loadInt8Linear } from "@warpfuse/int8-gemm-bias";

/** Stored RoPE frequencies, Transformer Engine's state, and the scales of a quantised KV cache, which none here is. */
const HARMLESS = /(^|\.)(inv_freq|_extra_state|(k|v|kv)_scale)$/;

/** Hands out a layer's tensors, and knows which of them nobody has asked for. */
export class LayerReader implements Disposable {
  readonly nameOf: LayerTensors["nameOf"];
  readonly #layer: LayerTensors;
  readonly #unused: Set<string>;
  readonly #quantized = new Map<string, Int8Linear>();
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
      if ((await linearFormat(linear)).weightFormat === "float") this.#floatDtypes.add(linear.headerOf("weight").dtype);
      else this.#quantized.set(name, await loadInt8Linear(file, nameOf(name)));
    }
  }

  /** The dtype to run float linear layers in: FP16 only where that is the one 16-bit dtype among them. */
  get dtype(): "bfloat16" | "float16" {
    return this.#floatDtypes.has("float16") && !this.#floatDtypes.has("bfloat16") ? "float16" : "bfloat16";
  }

  has(name: string): boolean {
    return this.#layer.names.includes(name);
  }

  /** Call it in a scope: FP64, which no kernel takes, is copied to FP32. */
  tensor(name: string): Tensor {
    const tensor = this.#layer.required(name);
    this.#unused.delete(name);
    return tensor.dtype === "float64" ? tensor.cast("float32") : tensor;
  }

  quantized(name: string): Int8Linear | undefined {
    const layer = this.#quantized.get(name);
    for (const it of layer ? this.#unused : []) if (it.startsWith(`${name}.`)) this.#unused.delete(it);
    return layer;
  }

  refuseUnused(): void {
    if (this.#unused.size > 0) throw unexpectedTensors([...this.#unused].map(this.nameOf));
  }

  [Symbol.dispose](): void {
    for (const layer of this.#quantized.values()) layer.dispose();
  }
}
