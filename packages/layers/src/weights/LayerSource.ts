import type { Device, Tensor, TensorFile } from "@warpfuse/core";
import { expectDims, formatError, STORED_FLOATS, show, type TensorSpec } from "@warpfuse/core/kit";
import { type LayerTensors, type LinearFormat, tensorsUnder, unexpectedTensors } from "#checkpoint-kit";
import { findFormat } from "../formats/table.ts";
import { quantizationOf } from "../LinearLayer.ts";
import type { LayerOptions } from "../layerOptions.ts";
import { matchTable } from "./checkWeights.ts";
import { type LoadedTable, loadTable } from "./loadTable.ts";
import { layerOf } from "./storedFormats.ts";
import type { WeightHeader, WeightSource } from "./WeightSource.ts";
import { linearsOf, type WeightTable } from "./WeightTable.ts";

/** RoPE's frequencies, Transformer Engine's state, ComfyUI's mark, and scales for a KV cache, which is float here. */
const HARMLESS = /(^|\.)(inv_freq|_extra_state|scaled_fp8|(k|v|kv)_scale)$/;

/** A file of one bare layer may hold its inputs too. */
const WITHOUT_DOTS = /^[^.]*$/;

type Pattern = readonly (number | string)[];

/** Attention wants its norms in FP32, and a file that is a plain cast to FP8 holds its biases and filters in FP8 too. */
function isReadAsFp32({ dtype, shape }: WeightHeader): boolean {
  return dtype === "float8_e4m3fn" ? shape.length !== 2 : shape.length === 1 && STORED_FLOATS.includes(dtype);
}

/** One layer among the tensors that `loadTensors` gave. They must live until `load` settles. */
export class LayerSource implements WeightSource {
  readonly headers = new Map<string, WeightHeader>();
  /** The start of its tensors' names. */
  readonly at: string;
  readonly #layer: LayerTensors;
  readonly #formats = new Map<string, LinearFormat>();

  /** `linears` are all the linear layers that such a layer may hold. */
  constructor(file: TensorFile, prefix: string, linears: readonly string[]) {
    const layer = tensorsUnder(file, prefix);
    this.#layer = layer;
    this.at = layer.nameOf("");
    const near = linears.some((it) => this.holdsLinear(it))
      ? undefined
      : layer.nearestPrefix(linears.map((it) => `${it}.weight`));
    if (near !== undefined || layer.names.length === 0) {
      const hint = near === undefined ? "" : `, but there is one under ${show(near)}`;
      throw formatError(`there is no such layer under ${show(prefix)}${hint}`);
    }
    for (const name of layer.names.filter((it) => !HARMLESS.test(it))) {
      const header = layer.headerOf(name);
      this.headers.set(this.at + name, { dtype: isReadAsFp32(header) ? "float32" : header.dtype, shape: header.shape });
    }
  }

  holds(name: string): boolean {
    return this.#layer.names.includes(name);
  }

  holdsLinear(name: string): boolean {
    return this.#layer.names.some((it) => it.startsWith(`${name}.`));
  }

  /** The linear layers that have a bias, as a rule's `hasBias` takes them. */
  get biased(): string[] {
    return this.#layer.names.filter((it) => it.endsWith(".bias")).map(layerOf);
  }

  /** Of a tensor, for the sizes that follow from it. */
  shapeOf(name: string, pattern: Pattern): readonly number[] {
    const header = this.#layer.headerOf(name);
    expectDims(show(this.at + name), header as TensorSpec, pattern);
    return header.shape;
  }

  /** A linear layer's outputs and inputs, in whatever format it is. */
  async linearShapeOf(name: string, pattern: Pattern): Promise<readonly number[]> {
    const { shape } = await this.formatOf(this.at + name);
    expectDims(show(`${this.at}${name}.weight`), { shape } as TensorSpec, pattern);
    return shape;
  }

  async formatOf(linear: string): Promise<LinearFormat> {
    const format = this.#formats.get(linear) ?? (await findFormat(tensorsUnder(this.#layer.file, linear)));
    this.#formats.set(linear, format);
    return format;
  }

  /** A caller who loads a quantised layer's weight need not know what else belongs to it, so that is read here. */
  async read(name: string): Promise<Tensor> {
    const own = name.slice(this.at.length);
    const { weightFormat = "float" } = this.#formats.get(layerOf(name)) ?? {};
    if (weightFormat === "float") this.#layer.required(own);
    using stored = await this.#layer.fetch(own);
    return isReadAsFp32(stored) ? stored.cast("float32") : stored.contiguous();
  }

  /** Refuses any tensor under the layer that the table would not apply, and loads the table. */
  async load<Table extends WeightTable>(table: Table, options: LayerOptions): Promise<LoadedTable<Table>> {
    const { stored, unused } = await matchTable(table, this, this.at ? undefined : WITHOUT_DOTS);
    if (unused.length > 0) throw unexpectedTensors(unused);
    const dtypes = linearsOf(table).map(({ weight }) => this.headers.get(weight.name)?.dtype);
    const { dtype = dtypes.includes("float16") && !dtypes.includes("bfloat16") ? "float16" : "bfloat16" } = options;
    const { names, optional, required } = this.#layer;
    const device = required(names.find(optional) ?? names[0]).device as Device;
    return loadTable(table, this, { stored, floats: { ...quantizationOf(options), dtype } }, { device });
  }
}
