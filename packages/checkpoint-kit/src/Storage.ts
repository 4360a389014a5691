import { WarpfuseError } from "@warpfuse/core";
import { listed, shapeError, show, showShape } from "@warpfuse/core/kit";
import type { Description } from "./descriptions.ts";
import { unexpectedTensors } from "./foreignTensors.ts";
import type { Quantization } from "./quantizationConfig.ts";
import type { LayerTensors } from "./tensorsUnder.ts";

/** How one linear layer is stored. Any further members are its format's settings, such as `rotate`. */
export interface LinearFormat {
  /** The format's tag. */
  readonly weightFormat: string;
  /** `[outputs, inputs]`, however the codes are packed. */
  readonly shape: readonly number[];
  /** What to read besides the bias: each tensor's name under the layer, by its role in the format. */
  readonly tensors: Readonly<Record<string, string>>;
}

/** How a weight format is recognised in a checkpoint. */
export interface Storage<Format extends LinearFormat = LinearFormat> {
  /** The `format` that ComfyUI's description of such a layer has, if ComfyUI knows it. */
  readonly describedAs?: string;
  /** Whether a layer is meant to be in this format. It is asked unless a description names the format. */
  claims(layer: LayerTensors, description: Description | undefined): boolean;
  /** Every tensor under the layer and every field of its description is applied, known to be harmless, or refused. */
  read(layer: LayerTensors, description: Description | undefined): Format | Promise<Format>;
  /** Whether a `quantization_config` promises this format. A variant of it that would not load is refused. */
  isDeclaredBy?(quantization: Quantization): boolean;
}

/** ModelOpt keeps the scales of a KV cache under `k_proj` and `v_proj`. */
const HARMLESS_TENSORS = ["comfy_quant", "_extra_state", "k_scale", "v_scale"];

/** Refuses by name every tensor under the layer but its bias and the `known` ones. */
export function refuseOtherTensors({ names, nameOf }: LayerTensors, known: readonly string[]): void {
  const others = names.filter((it) => !["bias", ...known, ...HARMLESS_TENSORS].includes(it));
  if (others.length > 0) throw unexpectedTensors(others.map(nameOf));
}

/** Packed formats may have no tensor named `weight`. */
export function weightDtypeOf({ names, headerOf }: LayerTensors): string | undefined {
  return names.includes("weight") ? headerOf("weight").dtype : undefined;
}

/** The error for a `weight` that has none of `dtypes`. It names what called for them. */
export function weightDtypeError(
  { names, nameOf, headerOf }: LayerTensors,
  dtypes: readonly string[],
  description: Description | undefined,
): WarpfuseError {
  const signs = names.filter((it) => !["weight", "bias"].includes(it)).map((it) => show(nameOf(it)));
  const evidence = description?.where ?? listed(signs.slice(0, 3), "and");
  const problem = `must be ${listed(dtypes)}, but is ${headerOf("weight").dtype}${evidence && ` (beside ${evidence})`}`;
  return new WarpfuseError("ERR_DTYPE", `${show(nameOf("weight"))} ${problem}`);
}

/** Checks that `weight` is a matrix of one of `dtypes`, and gives its shape. */
export function expectCodes(
  layer: LayerTensors,
  dtypes: readonly string[],
  description: Description | undefined,
): readonly number[] {
  const { dtype, shape } = layer.headerOf("weight");
  if (!dtypes.includes(dtype)) throw weightDtypeError(layer, dtypes, description);
  if (shape.length === 2) return shape;
  throw shapeError(`${show(layer.nameOf("weight"))} must have two axes, but has ${showShape(shape)}`);
}
