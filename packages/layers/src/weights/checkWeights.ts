import { WarpfuseError } from "@warpfuse/core";
import {
  expectArguments,
  expectDims,
  foreignTensor,
  formatError,
  type LinearFormat,
  listed,
  product,
  STORED_FLOATS,
  show,
  type TensorSpec,
  unexpectedTensors,
} from "@warpfuse/core/kit";
import { beside, type StoredFormats, storedFormats } from "./storedFormats.ts";
import type { WeightHeader, WeightSource } from "./WeightSource.ts";
import { tensorsOf, type WeightTable } from "./WeightTable.ts";

function some(names: readonly string[]): string {
  return show(names[0]) + (names.length > 1 ? ` and ${names.length - 1} more` : "");
}

function expectStoredFloat(name: string, { dtype }: WeightHeader): void {
  if (!STORED_FLOATS.includes(dtype))
    throw new WarpfuseError("ERR_DTYPE", `${name} must be ${listed(STORED_FLOATS)}, but is ${dtype}`);
}

function checkCodes({ headers }: WeightSource, name: string, [rows, inputs]: readonly number[], format: LinearFormat) {
  const { weightFormat, scale } = format;
  expectDims(show(name), headers.get(name) as TensorSpec, [rows, weightFormat === "int4" ? inputs / 2 : inputs]);
  if (weightFormat === "fp8" || scale === undefined) return;
  const [whole, header] = [show(beside(name, scale)), headers.get(beside(name, scale)) as TensorSpec];
  expectStoredFloat(whole, header);
  if (product(header.shape) !== 1) expectDims(whole, header, header.shape.length === 1 ? [rows] : [rows, 1]);
}

/**
 * Refuses, by the headers alone, a source that holds anything but the table's tensors, what their formats need and
 * `harmless` ones. Gives the formats of the layers that are stored quantised.
 */
export async function checkWeights(
  table: WeightTable,
  source: WeightSource,
  harmless?: RegExp,
): Promise<StoredFormats> {
  expectArguments("checkWeights", arguments, 3);
  const [{ headers }, formats] = [source, await storedFormats(table, source)];
  const wanted = new Map(tensorsOf(table).map(({ name, shape }) => [name, shape]));
  // Finding a layer's format has accounted for every tensor under it but the bias.
  const isOfFormat = (name: string): boolean => !name.endsWith(".bias") && formats.has(name.replace(/\w+$/, "weight"));
  const unused = [...headers.keys()].filter((name) => !wanted.has(name) && !isOfFormat(name) && !harmless?.test(name));
  // A foreign format explains the odd dtypes and missing weights that come with it.
  if (unused.some(foreignTensor)) throw unexpectedTensors(unused);
  for (const [name, shape] of wanted) {
    const [header, format] = [headers.get(name), formats.get(name)];
    if (format) checkCodes(source, name, shape, format);
    else if (header) {
      expectStoredFloat(show(name), header);
      expectDims(show(name), header as TensorSpec, shape);
    }
  }
  const missing = [...wanted.keys()].filter((name) => !headers.has(name));
  if (missing.length > 0) {
    const kin = unused.find((it) => it.endsWith(`.${missing[0]}`) || missing[0].endsWith(`.${it}`));
    throw formatError(`the checkpoint lacks ${some(missing)}${kin ? `, but holds ${show(kin)}` : ""}`);
  }
  if (unused.length > 0) throw formatError(`the checkpoint holds ${some(unused)}, for which its config has no place`);
  return formats;
}
