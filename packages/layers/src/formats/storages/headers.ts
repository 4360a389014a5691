import { WarpfuseError } from "@warpfuse/core";
import { expectDims, formatError, listed, shapeError, show, showShape, type TensorSpec } from "@warpfuse/core/kit";
import type { LayerTensors } from "#checkpoint-kit";

/** Microscaled formats store their powers of two as plain bytes, or under the dtype's own name. */
export const E8M0: readonly string[] = ["uint8", "float8_e8m0fnu"];

/** Empty if the layer has no `weight_scale`. */
export function scaleDtypeOf({ names, headerOf }: LayerTensors): string {
  return names.includes("weight_scale") ? headerOf("weight_scale").dtype : "";
}

/** Checks a tensor that the layer must have, and gives its shape. */
export function expectHeader(
  layer: LayerTensors,
  name: string,
  dtypes: readonly string[],
  pattern?: readonly (number | string)[],
): readonly number[] {
  const subject = show(layer.nameOf(name));
  if (!layer.names.includes(name)) throw formatError(`the checkpoint lacks ${subject}`);
  const header = layer.headerOf(name);
  if (!dtypes.includes(header.dtype))
    throw new WarpfuseError("ERR_DTYPE", `${subject} must be ${listed(dtypes)}, but is ${header.dtype}`);
  if (pattern) expectDims(subject, header as TensorSpec, pattern);
  if (header.shape.includes(0)) throw shapeError(`${subject} is empty: it has the shape ${showShape(header.shape)}`);
  return header.shape;
}

/** The values of a small vector of indices or sizes. */
export async function readIntegers(layer: LayerTensors, name: string, length: number): Promise<Int32Array> {
  expectHeader(layer, name, ["int32", "int64"], [length]);
  const { buffer } = new Uint8Array(await layer.bytesOf(name));
  if (layer.headerOf(name).dtype === "int32") return new Int32Array(buffer);
  const wide = new BigInt64Array(buffer);
  const tooLarge = wide.find((it) => BigInt.asIntN(32, it) !== it);
  if (tooLarge === undefined) return Int32Array.from(wide, Number);
  throw formatError(`${show(layer.nameOf(name))} holds ${tooLarge}, which is no index or size`);
}
